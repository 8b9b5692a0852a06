// Turns mmap records into the mappings of a process, and works out what the kernel leaves unsaid: where the heap
// begins, which anonymous memory is a binary's .bss or a copy of its code, and what has been unmapped.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/host/address_space.h"
#include "daemon/host/catalog.h"
#include "decoders/perf/side_band.h"

namespace memd {

// A process's mappings, and what it takes to understand its next mmap record.
struct ProcessMemory {
  AddressSpace space;
  // Where its JIT code begins. Null if it has none, as most have not.
  std::unique_ptr<std::vector<uint64_t>> jit_starts;
  // The first file that it mapped after its exec, and where that ends in memory.
  uint64_t program_end = 0;
  ObjectId program = kNoObject;
  bool awaits_heap = false;  // From an exec until the heap has begun.
  // Whether all its mappings of data are known, so that an address in none of them must have been moved there.
  bool is_complete = false;
  bool has_growable_file = false;  // Whether what it moves may be a file.
  bool has_new_file = false;       // Since the last Maps. It may have unmapped that again.
};

// Belongs to the thread that applies side band.
class Mapper {
 public:
  // `catalog` must outlive it.
  explicit Mapper(Catalog& catalog);

  void MapKernel(uint64_t time_ns, const perf::Mmap& mmap, AddressSpace& space);
  void Map(uint64_t time_ns, const perf::Mmap& mmap, ProcessMemory& memory);
  void Fork(ProcessMemory& parent, uint32_t child_pid, ProcessMemory& child);
  void Skip(uint64_t time_ns, const perf::SkippedMmaps& skipped, ProcessMemory& memory);
  // Corrects `memory` where it differs from /proc and has not changed since. Processes with the same `command` that
  // become known this way share what they have in common.
  void Reconcile(const perf::Maps& maps, ObjectId command, ProcessMemory& memory);
  void SetComplete(bool is_complete, ProcessMemory& memory) const;

  // The stamp goes to the process's mappings of that file, until it is forgotten.
  void NoteStamp(uint64_t time_ns, const perf::StampedFile& stamped);
  void Forget(uint64_t before_ns);

  // Whether offsets within the object can have names.
  bool IsBinary(ObjectId object) const { return object < is_binary_.size() && is_binary_[object]; }
  ObjectId anonymous() const { return anonymous_; }
  // For when the catalog has freed the ids that are not `in_use`.
  void Sweep(const std::vector<bool>& in_use);

  // About how much memory its calls have added since ResetAddedBytes().
  size_t added_bytes() const { return added_bytes_; }
  void ResetAddedBytes() { added_bytes_ = 0; }
  static size_t BytesOf(const Object& object);

 private:
  using StampKey = std::pair<uint32_t, uint64_t>;  // A pid and an inode.
  struct Stamp {
    uint64_t value;
    uint64_t since_ns;
  };

  ObjectId Intern(Object object);
  ObjectId ObjectOf(const perf::Mmap& mmap, uint64_t stamp);
  uint64_t StampOf(const perf::Mmap& mmap, const Mapping& before) const;
  void MarkBinary(ObjectId object);
  // Null unless it maps a file, or a binary's .bss.
  const MappedFile* FileOf(ObjectId object) const;
  bool AreOfOneFile(ObjectId a, ObjectId b) const;
  bool IsDataFile(const Mapping& mapping) const;
  void Add(const Mapping& mapping, AddressSpace& space);

  bool IsCopyOfCode(const Mapping& mapping, const Mapping& before, const ProcessMemory& memory) const;
  void FollowProgram(const Mapping& mapping, bool is_file, bool is_heap, ProcessMemory& memory) const;
  void ExtendBinary(const AddressSpace& space, Mapping& mapping);
  void CountFromFirstPage(const Mapping& next_segment, AddressSpace& space);
  void UnmapOverlappedFiles(const Mapping& mapping, AddressSpace& space);
  bool Agrees(const perf::Mmap& mmap, const Mapping& part, uint32_t pid);
  size_t CountDifferences(const perf::Maps& maps, const AddressSpace& space);

  Catalog& catalog_;
  const ObjectId anonymous_;
  std::vector<bool> is_binary_;  // By id.
  size_t added_bytes_ = 0;

  // The objects of recent records, by what tells them apart. It spares most records the making of an Object.
  absl::flat_hash_map<std::string, ObjectId> recent_;
  std::string key_;
  // By command: the mappings of the last process that was read from /proc and was like no other.
  absl::flat_hash_map<ObjectId, AddressSpace> patterns_;
  absl::flat_hash_map<StampKey, Stamp> stamps_;
};

}  // namespace memd

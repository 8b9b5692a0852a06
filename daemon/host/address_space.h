// What a process has mapped, and what it had mapped a little while ago.

#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "daemon/host/catalog.h"
#include "daemon/host/timeline.h"

namespace memd {

struct Mapping {
  Interval addresses;
  ObjectId object = kNoObject;  // kNoObject for a gap.
  bool executable = false;
  uint64_t offset = 0;  // Of its first address, within the object; or kUnknown.
  uint64_t since_ns = 0;
  bool shared = false;
  bool writable = false;

  // The part of it that lies in `range`, which it overlaps.
  Mapping Within(Interval range) const;
};

// The kernel does not report munmap, so a mapping lasts until another replaces it.
//
// Forked processes share what they had at the fork. A space is a stack of layers, of which only the top one is its own,
// so a worker that maps one buffer takes the memory of one mapping however many it has inherited.
class AddressSpace {
 public:
  // Twice the kernel's default limit. Beyond it, most must be gone, and the older data mappings are dropped.
  static constexpr size_t kMaxMappings = 131072;
  // What one takes in a B-tree whose nodes are three quarters full.
  static constexpr size_t kMappingBytes = 80;

  struct Found {
    // Its addresses are those around the one asked for that have the same answer. For a gap, the object is kNoObject.
    Mapping mapping;
    Interval valid;
  };

  // What a forked child starts with. `copied` grows by the mappings that this adds to memory.
  AddressSpace Inherit(size_t& copied);

  // Mappings come in time order. One of kNoObject unmaps its addresses.
  void Map(const Mapping& mapping);
  void Forget(uint64_t before_ns);
  // Drops half of what it holds, also for those that share it. Code goes last, and before it what is large or new.
  void Halve();
  // Takes the mappings of `other`, which nothing has been mapped in since Inherit() returned it.
  void Reset(const AddressSpace& other);

  Found Find(uint64_t address, uint64_t time_ns) const;
  // The same for an address that was accessed as data. The kernel does not report mremap either, so a gap among the
  // mappings holds memory that was moved or grown, and that is answered with the object given to PresumeInGaps().
  Found FindData(uint64_t address, uint64_t time_ns) const;
  // The mapping or gap that is at `address` now.
  Mapping Current(uint64_t address) const;
  // Each mapping or gap within `range`, cut to it. `visit` may change the part that it is given.
  void ForEachIn(Interval range, absl::FunctionRef<void(const Mapping&)> visit) const;

  // kNoObject presumes nothing.
  void PresumeInGaps(ObjectId object);
  // Whether FindData() has met a gap since the last call.
  bool TakeGapAccess() { return std::exchange(has_gap_access_, false); }

  // Where it now has `offset` of a shared object mapped, among its first few thousand mappings.
  std::vector<uint64_t> AddressesOf(ObjectId object, uint64_t offset) const;

  // Rises whenever an answer may have changed.
  uint64_t version() const { return version_; }
  bool empty() const { return own_.empty() && shared_ == nullptr; }

  // Once for each mapping. `seen` is for the calls on all spaces, so that what they share is visited once.
  void ForEachObject(absl::flat_hash_set<const void*>& seen, absl::FunctionRef<void(ObjectId)> visit) const;

 private:
  struct Replaced {
    Mapping mapping;
    uint64_t until_ns;
  };
  using Mappings = absl::btree_map<uint64_t, Mapping>;  // By their end.
  // Shows where no layer above it has a mapping. Each has over twice the mappings of the one above, so there are few.
  struct Layer {
    Mappings mappings;
    std::shared_ptr<Layer> below;
    bool is_halved = false;
  };

  static Mapping Search(const Mappings& top, const Layer* below, uint64_t address);
  static void Overlay(const Mapping& mapping, bool is_lowest, Mappings& mappings);
  static void Halve(Mappings& mappings, const Layer* below);
  static void Halve(Layer* layer);
  void HalveReplaced();
  bool HasLostMappings() const;

  Mappings own_;
  std::shared_ptr<Layer> shared_;
  std::vector<Replaced> replaced_;  // In order of `until_ns`.
  uint64_t version_ = 0;
  ObjectId presumed_ = kNoObject;
  bool is_halved_ = false;
  // Workers set it during a round, through an atomic_ref. The end of the round orders that before TakeGapAccess().
  mutable bool has_gap_access_ = false;
};

}  // namespace memd

// Which code each process has mapped, for the AccessResolver.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/kernel/inspector.h"
#include "daemon/kernel/opener.h"
#include "daemon/sources/code/process_code.h"
#include "decoders/perf/side_band.h"
#include "decoders/resolved_sample.h"

namespace memd {

// It follows the timers' own records, so it knows a short-lived process after that has gone, and reads /proc for the
// older ones. Nothing here comes from the process that listens, which with made-up code could have any register
// reported as an address.
class CodeMap final : public ProcessCode {
 public:
  CodeMap(Opener& opener, Inspector& inspector) : opener_(opener), inspector_(inspector) {}

  // In time order.
  void OnFork(uint32_t pid, uint32_t parent);
  void OnExec(uint32_t pid);
  void OnMmap(const perf::Mmap& mmap);
  void Forget(uint32_t pid) { processes_.erase(pid); }
  // For when records were lost. Returns the processes that it knew.
  std::vector<uint32_t> ForgetAll();

  bool Knows(uint32_t pid) const;
  // Whether it holds so much that it should start over.
  bool IsFull() const;
  // The calls that follow are on behalf of this sample. If its process `has_ended`, the opener is not asked about it.
  void SetSample(const ResolvedSample& sample, bool has_ended = false) {
    sample_ = sample;
    has_ended_ = has_ended;
  }

  std::vector<CodeMapping> Mappings(uint32_t pid) override;
  absl::StatusOr<Fd> OpenFile(uint32_t pid, const CodeMapping& mapping) override;
  bool Read(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) override;
  std::optional<uint64_t> ThreadPointer(uint32_t pid, uint32_t tid) override;

 private:
  struct Mapping {
    CodeMapping code;
    std::string path;
    perf::FileId file;
  };
  using MappingList = std::vector<Mapping>;
  struct Process {
    // A forked child shares its parent's until one of them maps code. Null until they are known.
    std::shared_ptr<MappingList> mappings;
    uint32_t parent = 0;
  };

  void Add(const perf::Mmap& mmap, MappingList& mappings);
  static const Mapping* Find(const Process& process, uint64_t address);
  void ReadFromProc(uint32_t pid, Process& process);

  Opener& opener_;
  Inspector& inspector_;
  absl::flat_hash_map<uint32_t, Process> processes_;
  size_t added_bytes_ = 0;  // At least what the mappings take.
  ResolvedSample sample_;
  bool has_ended_ = false;
};

}  // namespace memd

// The CPU time that timer samples have lately found on each cache line. Lines with much of it are suspected of being
// shared, and the source is asked to find their writers.

#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/host/model.h"
#include "daemon/sources/feedback.h"

namespace memd {

class LineWaits {
 public:
  // An address space and an address in it, or the complement of a shared object's id and an offset in that.
  struct Place {
    uint64_t space;
    uint64_t offset;
    bool is_shared;
  };

  // For a worker's own. The first is for every sample, and the second for those with an address.
  void NoteProcess(uint32_t pid);
  // Returns whether the line has had a sample lately.
  bool Note(Place place, uint32_t pid, uint64_t address, uint64_t cpu_ns);

  // For the pipeline's. Takes the time that a worker has noted since the last call.
  void TakeAll(LineWaits& worker);
  // Lets older time fade. `now_ns` is by the source's clock.
  std::vector<Feedback::SuspectLine> Suspects(uint64_t now_ns, const HostModel& model);

 private:
  struct Line {
    double cpu_ns = 0;
    double samples = 0;
    bool is_shared = false;
    // Of the last sample.
    uint32_t pid = 0;
    uint64_t address = 0;
  };
  using Key = std::pair<uint64_t, uint64_t>;

  void AddOtherProcesses(const Key& key, const Feedback::SuspectLine& line, uint64_t now_ns, const HostModel& model,
                         std::vector<Feedback::SuspectLine>& suspects) const;

  absl::flat_hash_map<Key, Line> lines_;
  // Hashes of the lines of recent samples. Most lines have one sample and no more, and get no entry above.
  std::vector<uint64_t> seen_once_;
  absl::flat_hash_map<uint32_t, double> samples_by_pid_;
  uint64_t faded_at_ns_ = 0;
};

}  // namespace memd

// The kernel reports neither munmap nor mremap. So when a process unmaps a file of data and realloc moves a buffer to
// its place, the records still say that the file is there. This finds such memory in /proc before its samples are
// counted.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "daemon/sources/source.h"

namespace memd {

// Belongs to the sampling thread.
class MovedMemory {
 public:
  // Gives the mappings that these processes have now. It may leave any out.
  using MapsReader = absl::FunctionRef<std::vector<perf::Maps>(std::span<const uint32_t> pids)>;

  // Follows the round's side band, and adds to it the mmap record that each move would have had.
  void Correct(Round& round, MapsReader read_maps);
  // For when a round's own samples are too many to look through.
  void NoteSampled(std::span<const uint32_t> pids) { sampled_before_.assign(pids.begin(), pids.end()); }

 private:
  struct File {
    uint64_t start;
    uint64_t end;
    uint64_t inode;
    uint64_t seen_ns;  // When it was last known to be there.
  };
  // One that has a file of data mapped.
  struct Process {
    std::vector<File> files;
    std::vector<uint64_t> binaries;  // The inodes of files that have turned out to hold code.
    bool is_new = true;              // It has mapped a file in this round.
  };

  void Follow(const perf::SideBand& record);
  void Follow(uint64_t time_ns, const perf::Mmap& mmap);
  std::vector<uint32_t> TakeDue(const Round& round);
  static void Compare(const perf::Maps& maps, Process& process, Round& round);

  absl::flat_hash_map<uint32_t, Process> processes_;
  std::vector<uint32_t> sampled_before_;
};

}  // namespace memd

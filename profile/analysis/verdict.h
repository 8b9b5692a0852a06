// Tells false sharing from true, by which threads write and read which bytes of a cache line.

#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace memd {

// Kept samples of one thread at one offset.
struct LineUse {
  uint64_t loads = 0;
  uint64_t stores = 0;
  uint64_t contended_loads = 0;
};

// By offset, and then by thread.
using LineUses = std::map<uint32_t, std::map<uint64_t, LineUse>>;

struct SharingVerdict {
  std::string verdict;
  std::string advice;
};

// Whether a thread has contended loads on the line while another has stores there.
bool WaitsForAnotherThread(const LineUses& uses);

SharingVerdict JudgeLine(const LineUses& uses, bool has_other_chip_loads);

}  // namespace memd

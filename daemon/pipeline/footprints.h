// A timer cannot tell a miss from a hit, but the size of the data that an instruction ranges over can. This estimates
// it from how often the instruction's samples come back to the same place: with N places, one pair of samples in N
// does.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "decoders/access.h"
#include "decoders/sample_batch.h"

namespace memd {

// Serves one thread.
class Footprints {
 public:
  // Gives each load and store of `batch` that has an address the footprint of its instruction so far.
  void Fill(SampleBatch& batch);

 private:
  // Places are cache lines, pages and larger blocks. The small ones are more telling, and the large ones repeat sooner.
  static constexpr std::array<int, 5> kPlaceBits = {6, 12, 18, 24, 30};

  struct Instruction {
    Footprint Add(uint64_t address);

    uint64_t id = 0;
    uint32_t samples = 0;
    std::array<uint64_t, 32> recent{};  // A ring of addresses.
    // The pairs of samples that were compared, and those that had each size of place in common. Old ones fade.
    float pairs = 0;
    std::array<float, kPlaceBits.size()> matches{};
  };

  Instruction& Find(uint64_t id);

  std::vector<Instruction> instructions_;  // A cache, made when it is first needed.
};

}  // namespace memd

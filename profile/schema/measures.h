// The sums that a row holds. `v1::Measures` says what each means.

#pragma once

#include <cstdint>

namespace memd {

struct Measures {
  uint64_t samples = 0;
  uint64_t weight = 0;
  uint64_t timed_samples = 0;
  uint64_t accesses = 0;
  uint64_t scaled_weight = 0;
  uint64_t issue_cycles = 0;
  uint64_t translation_cycles = 0;
  uint64_t retire_cycles = 0;

  // What decides which rows are kept. Samples count too, because some have no latency.
  uint64_t cost() const { return weight + samples; }

  // One of the sums of cycles, scaled by the mean period.
  double Scaled(uint64_t cycles) const {
    return samples == 0 ? 0
                        : static_cast<double>(cycles) * static_cast<double>(accesses) / static_cast<double>(samples);
  }

  Measures& operator+=(const Measures& other) {
    samples += other.samples;
    weight += other.weight;
    timed_samples += other.timed_samples;
    accesses += other.accesses;
    scaled_weight += other.scaled_weight;
    issue_cycles += other.issue_cycles;
    translation_cycles += other.translation_cycles;
    retire_cycles += other.retire_cycles;
    return *this;
  }
  bool operator==(const Measures&) const = default;
};

}  // namespace memd

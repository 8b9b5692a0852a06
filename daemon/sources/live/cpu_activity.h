// Decides when a CPU's events are visited. Each read, stop or start of an event interrupts its CPU, so an idle CPU is
// visited only after it has run something.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/time/time.h"

namespace memd {

// For one CPU. A tick comes once a second.
class CpuActivity {
 public:
  // Samples from a CPU that had seemed idle can be this many seconds late.
  static constexpr int kTicksPerReview = 4;

  struct Visit {
    bool samplers = false;  // Flush them, and read their counts.
    bool listener = false;  // Check that it is alive.
  };

  void NoteSamples(uint64_t samples);
  void NoteSideBand() { had_side_band_ = true; }
  // Makes the next tick a whole visit, as after a pause.
  void Wake();

  // Whether its samples leave open if it is idle, so that Review() needs its busy time.
  bool is_quiet() const { return samples_since_review_ < kSamplesOfBusyCpu; }
  // Before every fourth tick. `busy_since_boot` is absent if it was not needed, or cannot be read.
  void Review(std::optional<absl::Duration> busy_since_boot);
  Visit Tick();

  bool is_idle() const { return is_idle_; }
  // How long it ran between the last two reviews, if that is known; else zero.
  absl::Duration recent_busy_time() const { return recent_busy_time_; }

 private:
  // Between two reviews. Interrupts alone give an idle CPU a few samples.
  static constexpr uint64_t kSamplesOfBusyCpu = 100;

  bool is_idle_ = false;
  bool has_baseline_ = false;  // Whether it has been reviewed since it last woke.
  bool is_reviewed_ = false;   // Just before the coming tick.
  bool has_run_ = false;       // Since the last visit.
  bool had_side_band_ = false;
  bool expects_samples_ = false;  // It gave some before the last tick.
  uint64_t samples_since_tick_ = 0;
  uint64_t samples_since_review_ = 0;
  int ticks_since_visit_ = 0;
  std::optional<absl::Duration> busy_since_boot_;
  absl::Duration recent_busy_time_;
};

}  // namespace memd

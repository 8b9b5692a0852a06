// Relates the perf clock to the wall clock. SPE and batched PEBS rule out asking the kernel for another clock, so the
// daemon causes a record of its own between two looks at the wall clock, and sees what time the kernel gives it.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

#include "daemon/kernel/clock.h"
#include "daemon/kernel/event_io.h"
#include "daemon/sources/source.h"

namespace memd {

class PerfClock {
 public:
  void Probe(const Clock& clock, EventIo& io) {
    const int64_t before_ns = absl::ToUnixNanos(clock.Now());
    const uint32_t tid = io.CauseComm();
    probe_ = {tid, before_ns, std::max(before_ns, absl::ToUnixNanos(clock.Now()))};
  }

  // Takes every record of the side band.
  void Observe(const perf::SideBand& record) {
    const auto* comm = std::get_if<perf::Comm>(&record.what);
    if (!probe_ || comm == nullptr || comm->task.tid != probe_->tid) return;
    // The offset moves only as far as it must, so that a probe that was interrupted does no harm.
    const auto time_ns = static_cast<int64_t>(record.time_ns);
    const std::optional<int64_t> before_ns = offset_ns_;
    offset_ns_ = std::clamp(offset_ns_.value_or(probe_->before_ns - time_ns), probe_->before_ns - time_ns,
                            probe_->after_ns - time_ns);
    probe_.reset();
    jumped_ |= before_ns && std::abs(*offset_ns_ - *before_ns) >= kLeastJumpNs;
  }

  // Whether the wall clock has jumped since the last call.
  bool TakeJump() { return std::exchange(jumped_, false); }

  bool is_set() const { return offset_ns_.has_value(); }
  uint64_t PerfNanos(absl::Time time) const { return absl::ToUnixNanos(time) - offset_ns_.value_or(0); }
  WallClock wall_clock() const { return {.wall_ns = offset_ns_.value_or(0)}; }

 private:
  // A leap second counts. Anything less only makes one window longer or shorter.
  static constexpr int64_t kLeastJumpNs = 990'000'000;

  struct Probing {
    uint32_t tid;
    int64_t before_ns;
    int64_t after_ns;
  };

  std::optional<Probing> probe_;
  std::optional<int64_t> offset_ns_;
  bool jumped_ = false;
};

}  // namespace memd

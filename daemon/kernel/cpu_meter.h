// Adds up the CPU time of the threads that sample, apart from those that answer queries.

#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <utility>

#include "absl/time/time.h"

namespace memd {

inline absl::Duration CpuTime(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return absl::DurationFromTimespec(time);
}

inline absl::Duration CpuTimeOfProcess(pid_t pid) {
  clockid_t clock = 0;
  return clock_getcpuclockid(pid, &clock) == 0 ? CpuTime(clock) : absl::ZeroDuration();
}

class CpuMeter {
 public:
  // Adds what the calling thread has used since it last called this, on any meter.
  void ChargeThisThread() {
    thread_local absl::Duration charged;
    const absl::Duration used = CpuTime(CLOCK_THREAD_CPUTIME_ID);
    total_ns_.fetch_add(absl::ToInt64Nanoseconds(used - std::exchange(charged, used)), std::memory_order_relaxed);
  }

  absl::Duration total() const { return absl::Nanoseconds(total_ns_.load(std::memory_order_relaxed)); }

 private:
  std::atomic<int64_t> total_ns_ = 0;  // A gauge that orders nothing.
};

}  // namespace memd

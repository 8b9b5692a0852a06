// The timers of all CPUs: opens them, slows them on idle CPUs, and opens them again when they die.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <random>

#include "absl/time/time.h"
#include "daemon/sources/timer/cpu_timer.h"
#include "daemon/sources/timer/protocol.h"

namespace memd {

// Times are by Clock::Uptime().
class TimerSet {
 public:
  TimerSet(Kernel kernel, bool for_command);

  // Opens what is missing, and closes what is no longer wanted after draining it.
  void Follow(const ResolverRequest& request, absl::Duration now, TimerRecords& records);

  void Drain(absl::Duration now, TimerRecords& records);
  void Release();
  // After Drain(), changes the periods that are due for it.
  void Steer(absl::Duration now, TimerRecords& records);

  // How often to call Drain() and Steer(). Infinite while nothing is open.
  absl::Duration PollInterval() const;
  void Describe(ResolverState& state) const;

 private:
  struct Cpu {
    std::unique_ptr<CpuTimer> timer = nullptr;
    absl::Status error = {};
    uint64_t nominal_ns = 0;  // The period that the timer's own was drawn around.
    absl::Duration period_set_at = {};
    bool is_idle = false;
    // The CPU time that was sampled since the CPU was last judged.
    uint64_t busy_ns = 0;
    absl::Duration judged_at = {};
    absl::Duration known_alive_at = {};
  };

  absl::Status Open(uint32_t id, Cpu& cpu, absl::Duration now);
  absl::Status SteerCpu(Cpu& cpu, absl::Duration now);
  static void Close(Cpu& cpu, TimerRecords& records);
  uint64_t Draw(uint64_t nominal_ns);

  const Kernel kernel_;
  TimerOptions options_;
  EventPlan event_;
  uint64_t period_ns_ = 0;
  bool is_fixed_ = false;
  size_t ring_bytes_ = 0;
  size_t least_ring_bytes_ = 0;  // Of the rings that it has really got.
  std::map<uint32_t, Cpu> cpus_;
  std::minstd_rand random_;
};

}  // namespace memd

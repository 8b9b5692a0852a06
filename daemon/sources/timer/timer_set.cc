#include "daemon/sources/timer/timer_set.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/status_macros.h"

namespace memd {
namespace {

// Short enough that a JIT's code is still what ran. It is no round number, so that memd keeps step with nothing.
constexpr absl::Duration kPollInterval = absl::Microseconds(107'300);
// A command's processes may be short-lived, and its watchpoints have to start soon.
constexpr absl::Duration kCommandPollInterval = absl::Milliseconds(20);
// At the default rate these hold over ten seconds of samples without stacks, and one second of those with them.
constexpr size_t kMostRingBytes = 1 << 20, kMostRingBytesWithStacks = 4 << 20;
// A ring is read when samples may have filled one part in this many.
constexpr uint64_t kRingParts = 3;
constexpr uint64_t kLargestSampleBytes = 368;  // POWER's, without a stack.

// The kernel takes room in the ring for a whole copy, however little stack there is. So copies are smaller where a ring
// would not last this long.
constexpr uint64_t kLeastRingNs = 120'000'000;
constexpr uint64_t kLeastStackBytes = 2 << 10, kMostStackBytes = 16 << 10;

// The kernel's timer wakes an idle CPU even though it takes no sample there, so there it runs at this period. The first
// sample ends that at the next poll, which is on average one such period later. So the sample's share of time is over
// by then, and the switch neither adds CPU time nor drops any.
constexpr uint64_t kIdlePeriodNs = 53'650'000;
// A CPU is idle if it was busy for less than this share of that time.
constexpr double kIdleBelow = 0.02;
constexpr absl::Duration kJudgedOver = absl::Seconds(1);

// A period that divided a program's own would always stop it at the same places. So each CPU draws its period from
// within this share of the nominal one, and again after that time.
constexpr double kJitter = 0.05;
constexpr absl::Duration kRedrawAfter = absl::Seconds(5);
// A timer that has been silent this long is checked, which wakes its CPU.
constexpr absl::Duration kCheckAfter = absl::Seconds(4);

}  // namespace

TimerSet::TimerSet(Kernel kernel, bool for_command)
    : kernel_(kernel), options_{.for_command = for_command}, random_(std::random_device()()) {}

void TimerSet::Follow(const ResolverRequest& request, absl::Duration now, TimerRecords& records) {
  period_ns_ = request.period_ns == 0 ? 0 : std::clamp(request.period_ns, kLeastTimerPeriodNs, kMostTimerPeriodNs);
  is_fixed_ = (request.flags & ResolverRequest::kFixedPeriod) != 0;
  const bool has_stacks = (request.flags & ResolverRequest::kStacks) != 0;
  ring_bytes_ = std::bit_floor(std::clamp<uint64_t>(request.ring_bytes, EventRing::kLeastBytes,
                                                    has_stacks ? kMostRingBytesWithStacks : kMostRingBytes));
  if (cpus_.empty()) least_ring_bytes_ = ring_bytes_;
  if (event_.name.empty() && period_ns_ != 0) {
    const uint64_t room = std::bit_floor(ring_bytes_ * period_ns_ / kLeastRingNs);
    options_.stack_bytes = has_stacks ? std::clamp(room, kLeastStackBytes, kMostStackBytes) : 0;
    options_.samples_faults = (request.flags & ResolverRequest::kFaults) != 0;
    event_ = TimerEvent(options_);
  }
  for (auto each = cpus_.begin(); each != cpus_.end();) {
    const bool is_wanted = period_ns_ != 0 && request.cpus[each->first];
    if (!is_wanted) Close(each->second, records);
    each = is_wanted ? std::next(each) : cpus_.erase(each);
  }
  for (size_t id = 0, left = period_ns_ == 0 ? 0 : request.cpus.count(); left > 0; ++id) {
    if (!request.cpus[id]) continue;
    --left;
    const auto [entry, is_new] = cpus_.try_emplace(id);
    Cpu& cpu = entry->second;
    // A command's events have to be there before it starts.
    if (cpu.timer == nullptr && (is_new || !options_.for_command)) cpu.error = Open(id, cpu, now);
  }
}

absl::Status TimerSet::Open(uint32_t id, Cpu& cpu, absl::Duration now) {
  const uint64_t period_ns = Draw(period_ns_);
  if (!event_.fallbacks.empty()) {
    std::vector<std::string> losses;
    event_.attr.period = PeriodOrFrequency(event_.attr, period_ns);
    RETURN_IF_ERROR(Negotiate(kernel_.opener, id, event_, losses));
  }
  cpu = {.nominal_ns = period_ns_, .period_set_at = now, .judged_at = now, .known_alive_at = now};
  ASSIGN_OR_RETURN(cpu.timer, CpuTimer::Open(kernel_, event_, id, period_ns, ring_bytes_));
  // Linux 4.0 and older do not tell a ring's size.
  least_ring_bytes_ = std::min(least_ring_bytes_, cpu.timer->ring_bytes() == 0 ? ring_bytes_ : cpu.timer->ring_bytes());
  return absl::OkStatus();
}

void TimerSet::Close(Cpu& cpu, TimerRecords& records) {
  if (cpu.timer == nullptr) return;
  cpu.timer->ReadCounts().IgnoreError();
  cpu.timer->Drain(records);
  for (RegisterSample& sample : records.samples) sample.Detach();
  cpu.timer = nullptr;
}

uint64_t TimerSet::Draw(uint64_t nominal_ns) {
  if (is_fixed_) return nominal_ns;
  return static_cast<uint64_t>(static_cast<double>(nominal_ns) *
                               std::uniform_real_distribution(1 - kJitter, 1 + kJitter)(random_));
}

void TimerSet::Drain(absl::Duration now, TimerRecords& records) {
  for (auto& [id, cpu] : cpus_) {
    const uint64_t busy_ns = cpu.timer == nullptr ? 0 : cpu.timer->Drain(records);
    cpu.busy_ns += busy_ns;
    if (busy_ns > 0) cpu.known_alive_at = now;
  }
}

void TimerSet::Release() {
  for (auto& [id, cpu] : cpus_) {
    if (cpu.timer != nullptr) cpu.timer->Release();
  }
}

void TimerSet::Steer(absl::Duration now, TimerRecords& records) {
  if (options_.for_command) return;  // A new period would not reach the events that its threads have inherited.
  for (auto& [id, cpu] : cpus_) {
    if (cpu.timer == nullptr) continue;
    cpu.error = SteerCpu(cpu, now);
    if (!cpu.error.ok()) Close(cpu, records);
  }
}

absl::Status TimerSet::SteerCpu(Cpu& cpu, absl::Duration now) {
  if (now - cpu.known_alive_at >= kCheckAfter) {
    cpu.known_alive_at = now;
    RETURN_IF_ERROR(cpu.timer->CheckAlive());
  }
  const absl::Duration length = now - cpu.judged_at;
  // kIdlePeriodNs is right only if idleness ends at the usual pace, even where small rings are read more often.
  const absl::Duration poll = PollInterval();
  const absl::Duration idle_for_at_least = poll < kPollInterval ? kPollInterval - poll / 2 : absl::ZeroDuration();
  if (length >= (cpu.is_idle ? idle_for_at_least : kJudgedOver)) {
    const absl::Duration busy = absl::Nanoseconds(std::exchange(cpu.busy_ns, 0));
    cpu.is_idle = !is_fixed_ && (cpu.is_idle ? busy == absl::ZeroDuration() : busy < length * kIdleBelow);
    cpu.judged_at = now;
  }
  const uint64_t nominal_ns = cpu.is_idle ? std::max(period_ns_, kIdlePeriodNs) : period_ns_;
  const bool is_stale = !is_fixed_ && !cpu.is_idle && now - cpu.period_set_at >= kRedrawAfter;
  if (nominal_ns == cpu.nominal_ns && !is_stale) return absl::OkStatus();
  cpu.nominal_ns = nominal_ns;
  cpu.period_set_at = now;
  return cpu.timer->SetPeriod(Draw(nominal_ns));
}

absl::Duration TimerSet::PollInterval() const {
  if (cpus_.empty()) return absl::InfiniteDuration();
  const uint64_t samples = std::max<uint64_t>(least_ring_bytes_ / (kLargestSampleBytes + options_.stack_bytes), 1);
  return std::min(options_.for_command ? kCommandPollInterval : kPollInterval,
                  absl::Nanoseconds(samples * period_ns_ / kRingParts));
}

void TimerSet::Describe(ResolverState& state) const {
  for (const auto& [id, cpu] : cpus_) {
    if (cpu.timer != nullptr) {
      ++state.sampled_cpus;
    } else if (state.error == 0) {
      state.error = ErrnoOf(cpu.error);
      if (absl::StartsWith(cpu.error.message(), kMappingRing)) state.lacks |= ResolverState::kNoRingMemory;
    }
  }
}

}  // namespace memd

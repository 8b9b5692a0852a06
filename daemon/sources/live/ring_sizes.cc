#include "daemon/sources/live/ring_sizes.h"

#include <algorithm>
#include <bit>

#include "daemon/kernel/privileges.h"
#include "daemon/sources/pmu/event_ring.h"

namespace memd {
namespace {

constexpr uint64_t kMostSideBandBytes = 1 << 20, kMostSampleBytes = 4 << 20;  // More only delays a round.
// Beside each event's control page: those of the side band and of the ExecListener, and SPE's page of notices.
constexpr uint64_t kOtherPages = 3;
constexpr uint64_t kClockPages = 2;
// The least that one CPU needs for SPE to work well: the pages above, SPE's control page and trace, and a page of
// records each for the side band and the ExecListener.
constexpr uint64_t kLeastSoundPages = kOtherPages + kClockPages + 1 + RingSizes::kSoundTracePages + 2;
constexpr uint64_t kSideBandParts = 3;      // It gets one part in this many of a CPU's share.
constexpr uint64_t kKernelKibPerCpu = 516;  // The default of perf_event_mlock_kb.
constexpr uint64_t kLeastBudgetBytes = 16 << 20;

}  // namespace

RingSizes RingSizes::Within(uint64_t budget_bytes, size_t cpus, size_t events, size_t page_bytes) {
  const auto minus = [](uint64_t a, uint64_t b) { return a - std::min(a, b); };
  const uint64_t least = std::max(page_bytes, EventRing::kLeastBytes);  // Also the size of the ExecListener's ring.
  const uint64_t per_cpu = budget_bytes / std::max<size_t>(cpus, 1);
  const bool has_room_for_clock = per_cpu >= kLeastSoundPages * page_bytes;
  const uint64_t share =
      minus(per_cpu, (kOtherPages + (has_room_for_clock ? kClockPages : 0) + events) * page_bytes + least);
  const uint64_t for_side_band = std::min(share / kSideBandParts, minus(share, kSoundTracePages * page_bytes));
  const uint64_t side_band = std::clamp(std::bit_floor(for_side_band), least, std::max(least, kMostSideBandBytes));
  const uint64_t samples = std::bit_floor(minus(share, side_band) / events);
  return {side_band, std::clamp(samples, least, std::max(least, kMostSampleBytes)), has_room_for_clock};
}

uint64_t DefaultRingBudget(size_t cpus, size_t page_bytes) {
  return std::max(kLeastBudgetBytes, cpus * std::max(kKernelKibPerCpu << 10, kLeastSoundPages * page_bytes));
}

uint64_t RingAllowance(const Machine& machine, uint64_t memlock_limit_bytes) {
  constexpr uint64_t kUnlimited = uint64_t{1} << 50;
  if (machine.ReadNumber("/proc/sys/kernel/perf_event_paranoid") == -1) return kUnlimited;
  const uint64_t per_cpu = machine.ReadNumber("/proc/sys/kernel/perf_event_mlock_kb").value_or(kKernelKibPerCpu) << 10;
  return per_cpu * machine.OnlineCpus().size() + std::min(memlock_limit_bytes, kUnlimited);
}

uint64_t ClaimRingBudget(const Machine& machine, uint64_t wanted_bytes) {
  if (wanted_bytes == 0) wanted_bytes = DefaultRingBudget(machine.OnlineCpus().size());
  return std::min(wanted_bytes, RingAllowance(machine, RaiseLimits(wanted_bytes)));
}

}  // namespace memd

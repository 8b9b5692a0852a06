#include "daemon/sources/live/cpu_clock.h"

#include <utility>

#include "base/status_macros.h"
#include "daemon/kernel/perf_abi.h"

namespace memd {
namespace {

// The timer also wakes an idle CPU, so it fires only about once a second. Slowing it only while the CPU is idle would
// miss the start of each burst of work. The period is no round number, and differs among CPUs, so that it keeps step
// with no program.
constexpr uint64_t kLeastPeriodNs = 937'100'000, kPeriodStepNs = 3'700'000, kDistinctPeriods = 32;

}  // namespace

absl::StatusOr<std::unique_ptr<CpuClock>> CpuClock::Open(Kernel kernel, const SamplingPlan& plan, uint32_t cpu) {
  EventPlan event{"cpu-clock",
                  {.type = perf::kSoftwarePmu,
                   .config = perf::software::kCpuClock,
                   .period = kLeastPeriodNs + cpu % kDistinctPeriods * kPeriodStepNs,
                   .sample_type = perf::sample::kTid | perf::sample::kTime,
                   .flags = perf::flag::kExcludeIdle}};
  plan.ShareClock(event.attr);
  ASSIGN_OR_RETURN(OpenEvent fds, memd::Open(kernel.opener, event, cpu));
  ASSIGN_OR_RETURN(std::unique_ptr<EventRing> ring, EventRing::Map(kernel.io, std::move(fds), kernel.io.page_bytes()));
  RETURN_IF_ERROR(kernel.io.SetEnabled(ring->fds().event, true));
  return std::unique_ptr<CpuClock>(new CpuClock(std::move(ring), event.attr.period));
}

void CpuClock::Drain(std::vector<Round::CpuTick>& ticks) {
  ring_->ForEachRecord([&](const perf::Record& record) {
    ByteReader in(record.body, std::endian::native);
    const perf::TaskId task{in.U32(), in.U32()};
    const uint64_t time_ns = in.U64();
    if (record.type == perf::RecordType::kSample && in.ok()) ticks.push_back({time_ns, task, period_ns_});
  });
  ring_->records().Release();
}

}  // namespace memd

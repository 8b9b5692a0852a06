#include "daemon/sources/timer/cpu_timer.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/status_macros.h"
#include "daemon/kernel/perf_abi.h"

namespace memd {

uint64_t PeriodOrFrequency(const perf::Attr& attr, uint64_t period_ns) {
  constexpr uint64_t kNanosPerSecond = 1'000'000'000;
  return attr.Has(perf::flag::kFrequency) ? std::max<uint64_t>(kNanosPerSecond / period_ns, 1) : period_ns;
}

absl::StatusOr<std::unique_ptr<CpuTimer>> CpuTimer::Open(Kernel kernel, EventPlan event, uint32_t cpu,
                                                         uint64_t period_ns, size_t ring_bytes) {
  event.attr.period = PeriodOrFrequency(event.attr, period_ns);
  ASSIGN_OR_RETURN(std::unique_ptr<EventRing> ring,
                   EventRing::Open(kernel, event, cpu, ring_bytes, /*is_trace=*/false));
  if (!event.attr.Has(perf::flag::kEnableOnExec)) RETURN_IF_ERROR(kernel.io.SetEnabled(ring->fds().event, true));
  return std::unique_ptr<CpuTimer>(new CpuTimer(kernel.io, event.attr, std::move(ring)));
}

CpuTimer::CpuTimer(EventIo& io, const perf::Attr& attr, std::unique_ptr<EventRing> ring)
    : io_(io), attr_(attr), ring_(std::move(ring)), period_ns_(attr.period), previous_period_ns_(attr.period) {
  events_.Add(attr_, {});
}

uint64_t CpuTimer::PeriodOf(const RegisterSample& sample) const {
  if (attr_.Samples(perf::sample::kPeriod)) return std::max<uint64_t>(sample.sample.period, 1);
  if (!attr_.Samples(perf::sample::kRead)) return period_ns_;
  if (sample.count <= restarted_at_ns_) return previous_period_ns_;
  const uint64_t first_share_ns = period_ns_ + period_ns_ / 2;
  return sample.count - restarted_at_ns_ < first_share_ns ? first_share_ns : period_ns_;
}

uint64_t CpuTimer::Drain(TimerRecords& records) {
  v1::Ledger& ledger = records.ledger;
  uint64_t busy_ns = 0;
  ring_->ForEachRecord([&](const perf::Record& record) {
    if (record.type == perf::RecordType::kSample) {
      std::optional<RegisterSample> parsed = RegisterSample::Parse(record, attr_);
      if (!parsed) {
        ledger.set_lost(ledger.lost() + 1);
        return;
      }
      parsed->sample.period = PeriodOf(*parsed);
      busy_ns += parsed->sample.period;
      records.samples.push_back(*std::move(parsed));
    } else if (records.backlog.Add(record, events_)) {
      return;
    } else if (std::optional<perf::SideBand> notice = perf::ParseSideBand(record, events_)) {
      if (const auto* loss = std::get_if<perf::Loss>(&notice->what)) losses_.Add(*loss, ledger);
      records.side_band.push_back(*std::move(notice));
    }
  });
  ledger.set_lost(ledger.lost() + losses_.Take());
  return busy_ns;
}

absl::Status CpuTimer::SetPeriod(uint64_t period_ns) {
  RETURN_IF_ERROR(io_.SetPeriod(ring_->fds().event, period_ns));
  ASSIGN_OR_RETURN(const EventCounts counts, ReadCounts());
  previous_period_ns_ = std::exchange(period_ns_, period_ns);
  restarted_at_ns_ = counts.value;
  return absl::OkStatus();
}

absl::Status CpuTimer::CheckAlive() {
  ASSIGN_OR_RETURN(const EventCounts first, ReadCounts());
  ASSIGN_OR_RETURN(const EventCounts second, ReadCounts());
  return first.enabled_ns == second.enabled_ns ? ErrnoStatus(ENODEV, "the CPU was offline") : absl::OkStatus();
}

absl::StatusOr<EventCounts> CpuTimer::ReadCounts() {
  ASSIGN_OR_RETURN(const EventCounts counts, io_.Read(ring_->fds().event));
  losses_.AddFromCounter(counts.lost - std::exchange(lost_by_counter_, counts.lost));
  return counts;
}

}  // namespace memd

#include "daemon/sources/live/health_monitor.h"

#include "absl/strings/str_cat.h"
#include "daemon/sources/pmu/diagnosis.h"

namespace memd {
namespace {

constexpr absl::Duration kMemory = absl::Seconds(10);

}  // namespace

HealthMonitor::HealthMonitor(const Machine& machine, bool expects_samples, absl::Duration now)
    : machine_(machine), expects_samples_(expects_samples), silent_since_(now) {}

void HealthMonitor::Note(absl::Duration now, bool sampling, bool had_samples, const v1::Ledger& ledger) {
  if (had_samples || !sampling) {
    silent_since_ = now;
    watched_since_.reset();
    busy_in_silence_ = false;
  }
  const std::pair<uint64_t, const char*> losses[] = {
      {ledger.lost_side_band(), "records of forks and mappings were lost; raise --ring-budget"},
      {ledger.throttles(), "the kernel is throttling samples; lower --rate or raise --period"},
      {ledger.lost() + ledger.truncations(), "rings overflowed; raise --ring-budget or --period"}};
  for (const auto& [count, text] : losses) {
    if (count == 0) continue;
    last_loss_ = now;
    loss_ = text;
  }
}

// Whether half a core or more was in use, over some stretch of the silence.
bool HealthMonitor::HasBeenBusy(absl::Duration now, size_t cpus) {
  if (!watched_since_) watched_since_ = {now, machine_.IdleTime()};
  const auto [since, idle_then] = *watched_since_;
  if (now - since >= kMemory / 2) {
    watched_since_ = {now, machine_.IdleTime()};
    const absl::Duration busy = (now - since) * static_cast<int64_t>(cpus) - (watched_since_->second - idle_then);
    busy_in_silence_ |= idle_then != absl::InfiniteDuration() && busy >= (now - since) / 2;
  }
  return busy_in_silence_;
}

std::pair<v1::Status::State, std::string> HealthMonitor::Judge(absl::Duration now, const CpuSet::Coverage& coverage) {
  if (coverage.sampled < coverage.online || coverage.online == 0) {
    const std::string why = coverage.error.ok() ? "other programs' pinned events leave no counter free; stop them"
                                                : ExplainRefusal(coverage.error, machine_).Text();
    if (coverage.sampled == 0) return {v1::Status::STATE_BLIND, why};
    return {v1::Status::STATE_DEGRADED,
            absl::StrCat(coverage.online - coverage.sampled, " of ", coverage.online, " CPUs are not sampled: ", why)};
  }
  if (now - last_loss_ < kMemory) return {v1::Status::STATE_DEGRADED, loss_};
  const absl::Duration silence = now - silent_since_;
  const bool is_wrong = expects_samples_ && silence >= kMemory / 2 && HasBeenBusy(now, coverage.online);
  if (silence < kMemory) return {v1::Status::STATE_SAMPLING, ""};
  if (!is_wrong) return {v1::Status::STATE_IDLE, "the host has done nothing to sample for a while"};
  return {v1::Status::STATE_BROKEN, "the host is busy but the PMU gives no samples; run `memctl doctor --self-test`"};
}

}  // namespace memd

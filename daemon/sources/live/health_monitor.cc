#include "daemon/sources/live/health_monitor.h"

#include "absl/strings/str_cat.h"
#include "daemon/sources/pmu/diagnosis.h"

namespace memd {
namespace {

// How long a loss keeps the state degraded, and how long a silence takes to change it.
constexpr absl::Duration kMemory = absl::Seconds(10);
constexpr double kBusyCores = 0.5;  // So much work must give samples.

}  // namespace

HealthMonitor::HealthMonitor(const Machine& machine, bool expects_samples, absl::Duration now)
    : machine_(machine), expects_samples_(expects_samples), silent_since_(now) {}

void HealthMonitor::Note(absl::Duration now, bool sampling, bool had_samples, const v1::Ledger& ledger) {
  if (had_samples || !sampling) {
    silent_since_ = now;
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

std::pair<v1::Status::State, std::string> HealthMonitor::Judge(absl::Duration now, const CpuSet::Coverage& coverage) {
  if (coverage.sampled < coverage.wanted || coverage.wanted == 0) {
    const std::string why = coverage.error.ok() ? "other programs' pinned events leave no counter free; stop them"
                                                : ExplainRefusal(coverage.error, machine_).Text();
    if (coverage.sampled == 0) return {v1::Status::STATE_BLIND, why};
    return {v1::Status::STATE_DEGRADED,
            absl::StrCat(coverage.wanted - coverage.sampled, " of ", coverage.wanted, " CPUs are not sampled: ", why)};
  }
  if (now - last_loss_ < kMemory) return {v1::Status::STATE_DEGRADED, loss_};
  const absl::Duration silence = now - silent_since_;
  // `busy_cores` covers a few seconds, which may have ended a few seconds ago. By now they lie within the silence.
  busy_in_silence_ |= silence >= kMemory && coverage.busy_cores >= kBusyCores;
  if (silence < kMemory) return {v1::Status::STATE_SAMPLING, ""};
  if (!expects_samples_ || !busy_in_silence_)
    return {v1::Status::STATE_IDLE, "the host has done nothing to sample for a while"};
  return {v1::Status::STATE_BROKEN, "the host is busy but the PMU gives no samples; run `memctl doctor --self-test`"};
}

}  // namespace memd

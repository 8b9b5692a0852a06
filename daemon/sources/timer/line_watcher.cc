#include "daemon/sources/timer/line_watcher.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <utility>

#include "daemon/kernel/cpu_meter.h"
#include "daemon/sources/feedback.h"

namespace memd {
namespace {

using Outcome = WatchSchedule::Outcome;

constexpr uint32_t kWords = Feedback::SuspectLine::kBytes / kWatchedBytes;
// This catches a word that is written a thousand times a second; a slower writer costs its readers next to nothing.
// It is no longer because an armed watchpoint makes each context switch of its thread slower.
constexpr absl::Duration kBurst = absl::Milliseconds(4);
// If the thread hardly ran in a burst, the same words are watched again, for up to this long in all: on a crowded CPU a
// thread waits for several time slices. While none of the threads runs, each burst is twice as long as the last.
constexpr uint64_t kLeastRunningNs = 200'000;
constexpr absl::Duration kLongestWait = absl::Milliseconds(120);
constexpr size_t kMostVisitsAtOnce = 8;
// What this thread's clock does not see: the opener's share of opening a watchpoint, and going to sleep and waking.
constexpr absl::Duration kOpenerCost = absl::Microseconds(60), kWakingCost = absl::Microseconds(25);
// A lack of watchpoints is looked into again, and a refusal is no longer reported, after this long.
constexpr absl::Duration kRetryAfter = absl::Seconds(30);

}  // namespace

LineWatcher::LineWatcher(Inspector& inspector, EventIo& io, WatchSchedule& schedule, HitSink on_hit)
    : inspector_(inspector), io_(io), schedule_(schedule), on_hit_(std::move(on_hit)) {}

void LineWatcher::Probe(absl::Duration now) {
  if (support_.slots > 0 || now - probed_at_ < kRetryAfter) return;
  probed_at_ = now;
  support_ = WatchpointSupport::Probe(inspector_, io_);
}

absl::Duration LineWatcher::Work(absl::Duration now) {
  if (support_.slots == 0) return absl::InfiniteDuration();
  if (!active_.empty() && now < bursts_end_at_) return bursts_end_at_;
  const bool was_active = !active_.empty();
  if (!was_active) {
    for (const Visit& visit : schedule_.Due(kMostVisitsAtOnce, now)) active_.push_back({visit});
    if (active_.empty()) return absl::InfiniteDuration();
  }
  const absl::Duration cpu_before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  has_any_run_ = !was_active;
  std::erase_if(active_, [&](ActiveVisit& active) {
    std::optional<Outcome> outcome = was_active ? EndBurst(active) : std::nullopt;
    if (!outcome) outcome = Arm(active, now);
    // An interrupt from another CPU costs a thread about as much as a hit.
    if (outcome)
      schedule_.Finish(active.visit, *outcome, absl::Nanoseconds(active.interruptions * support_.hit_ns), now);
    return outcome.has_value();
  });
  schedule_.Charge(
      CpuTime(CLOCK_THREAD_CPUTIME_ID) - cpu_before + kWakingCost + std::exchange(opened_, 0) * kOpenerCost, now);
  burst_length_ = has_any_run_ ? kBurst : 2 * burst_length_;
  bursts_end_at_ = now + burst_length_;
  return active_.empty() ? now : bursts_end_at_;
}

std::optional<Outcome> LineWatcher::Arm(ActiveVisit& active, absl::Duration now) {
  const auto address = [&](size_t slot) { return active.visit.line + (active.first_word + slot) * kWatchedBytes; };
  const size_t wanted = std::min(support_.slots, kWords - active.first_word);
  std::vector<Watchpoint> armed;
  for (Watchpoint& used : active.watchpoints) {
    if (armed.size() < wanted && used.Rearm(address(armed.size())).ok()) armed.push_back(std::move(used));
  }
  active.watchpoints = std::move(armed);  // Closes the others, whose slots are needed.
  absl::Status status;
  while (status.ok() && active.watchpoints.size() < wanted) {
    absl::StatusOr<Watchpoint> opened =
        Watchpoint::Open(inspector_, io_, active.visit.tid, address(active.watchpoints.size()));
    status = opened.status();
    if (opened.ok()) active.watchpoints.push_back(*std::move(opened));
    ++opened_;
    active.interruptions += 2;  // To add it to the thread, and to remove it.
  }
  if (!active.watchpoints.empty()) return std::nullopt;
  // The thread may simply have exited, and an address that cannot be watched says nothing about watchpoints.
  if (ErrnoOf(status) != ESRCH && ErrnoOf(status) != EINVAL) refused_at_ = now;
  return Outcome::kDidNotWrite;
}

std::optional<Outcome> LineWatcher::EndBurst(ActiveVisit& active) {
  std::vector<Burst> bursts;
  size_t hits = 0;
  for (Watchpoint& watchpoint : active.watchpoints)
    hits += bursts.emplace_back(watchpoint.Disarm().value_or(Burst())).hits.size();
  const bool has_run = hits > 0 || bursts.front().running_ns > 0;
  if (has_run) active.interruptions += hits + 2 * bursts.size();  // To arm and to disarm each.
  has_any_run_ |= has_run;
  active.watched_for += burst_length_;
  active.wrote |= hits > 0;
  active.running_ns += bursts.front().running_ns;
  if (hits == 0 && active.running_ns < kLeastRunningNs && active.watched_for < kLongestWait) return std::nullopt;
  if (hits == 0 && active.running_ns == 0) return active.wrote ? Outcome::kWrote : Outcome::kDidNotRun;

  ReportHits(active, bursts);
  active.first_word += bursts.size();
  active.watched_for = absl::ZeroDuration();
  active.running_ns = 0;
  if (active.first_word < kWords) return std::nullopt;
  return active.wrote ? Outcome::kWrote : Outcome::kDidNotWrite;
}

void LineWatcher::ReportHits(const ActiveVisit& active, std::vector<Burst>& bursts) {
  for (size_t slot = 0; slot < bursts.size(); ++slot) {
    Burst& burst = bursts[slot];
    if (burst.hits.empty()) continue;
    const double writes = WriteRate(burst, bursts, support_.hit_ns) * static_cast<double>(active.visit.cpu_ns);
    const int64_t writes_per_hit = std::llround(writes / static_cast<double>(burst.hits.size()));
    for (RegisterSample& hit : burst.hits) {
      hit.sample.period = std::max<int64_t>(writes_per_hit, 1);
      on_hit_(hit, active.visit.line + (active.first_word + slot) * kWatchedBytes);
    }
  }
}

void LineWatcher::Describe(absl::Duration now, ResolverState& state) const {
  if (support_.slots == 0 && probed_at_ != -absl::InfiniteDuration()) state.lacks |= ResolverState::kNoWatchpoints;
  if (now - refused_at_ < kRetryAfter) state.lacks |= ResolverState::kSlotsTaken;
}

}  // namespace memd

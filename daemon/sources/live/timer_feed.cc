#include "daemon/sources/live/timer_feed.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "daemon/kernel/event_io.h"
#include "profile/schema/ledger.h"

namespace memd {
namespace {

// For the first reply, before which the resolver loads Capstone and opens every CPU's event.
constexpr absl::Duration kOpeningPatience = absl::Seconds(10);
constexpr absl::Duration kStuckAfter = absl::Seconds(10);
// Twice what the resolver keeps. The rest of an endless reply waits for the next round.
constexpr size_t kMaxReceived = 256 << 10;
constexpr size_t kSamplesPerChunk = 4096;  // So that several workers can share a large round.
// A sample's time is held within this much of its round's, as the pipeline keeps tables for each second that it sees.
constexpr uint64_t kMostSkewNs = 60'000'000'000;
// A watchpoint's hit stands for less than a write in each nanosecond of a minute, and a timer sample for far less.
constexpr uint64_t kMostPeriod = 60'000'000'000;

constexpr std::pair<ResolverState::Lack, const char*> kWarnings[] = {
    {ResolverState::kNoDecoder,
     "Capstone is not installed, so samples count by function alone, with no loads, stores or addresses; install "
     "libcapstone4 or libcapstone5"},
    {ResolverState::kNoPosition,
     "where timer samples land could not be measured here, so each is taken for the instruction that runs next"},
    {ResolverState::kNoWatchpoints,
     "no hardware watchpoints are free, so `sharing` knows only the writers that the timer catches"},
    {ResolverState::kSlotsTaken,
     "a thread could not be watched, as when a debugger has all its watchpoints, so `sharing` may miss a writer"},
    {ResolverState::kUnconfined, "seccomp does not work here, so the process that sees registers is not confined"},
    {ResolverState::kNoPhysical, "physical addresses take CAP_SYS_ADMIN, so data_node is unknown"},
};

}  // namespace

bool IsWellFormed(const ResolvedSample& sample) {
  return sample.op <= Op::kWatch && sample.op != Op::kFault && sample.locked <= Locked::kYes &&
         sample.mode <= Mode::kGuest && sample.cpu < kMaxCpus && sample.period > 0 && sample.period <= kMostPeriod &&
         (sample.page_bytes == kUnknown || std::has_single_bit(sample.page_bytes));
}

TimerFeed::TimerFeed(ResolverLink& link, const Clock& clock, Options options)
    : link_(link), clock_(clock), patience_(options.patience) {
  if (options.is_period_fixed) request_.flags |= ResolverRequest::kFixedPeriod;
  if (options.physical_addresses) request_.flags |= ResolverRequest::kPhysical;
}

void TimerFeed::Open(const std::vector<uint32_t>& cpus, uint64_t period_ns, uint64_t ring_bytes) {
  request_.ring_bytes = ring_bytes;
  request_.cpus.reset();
  for (const uint32_t cpu : cpus) request_.cpus[cpu] = true;
  if (request_.period_ns != 0) return;
  request_.period_ns = period_ns;
  Exchange(kOpeningPatience);
}

void TimerFeed::Watch(std::span<const Feedback::SuspectLine> lines, double cores) {
  const auto before = request_.lines;
  const uint32_t count_before = std::exchange(request_.line_count, std::min(lines.size(), request_.lines.size()));
  request_.watch_cores = cores;
  bool has_new_line = false;
  for (size_t i = 0; i < request_.line_count; ++i) {
    const Feedback::SuspectLine& line = lines[i];
    request_.lines[i] = {line.pid, line.shared ? 1U : 0U, line.address, line.cores};
    has_new_line |= std::ranges::none_of(std::span(before).first(count_before), [&](const LineToWatch& old) {
      return old.pid == line.pid && old.address == line.address;
    });
  }
  // The next Collect() tells it anyway, so only a new line is worth waking it for.
  if (has_new_line && !asked_at_ && request_.period_ns != 0) link_.Send(request_).IgnoreError();
}

void TimerFeed::Collect(uint64_t period_ns, uint64_t now_ns, Round& round) {
  const bool stays_stopped = period_ns == 0 && request_.period_ns == 0 && state_.sampled_cpus == 0 && !asked_at_;
  request_.period_ns = period_ns;
  if (!stays_stopped) Exchange(patience_);

  round.ledger += std::exchange(ledger_, {});
  in_round_.swap(received_);
  received_.clear();
  for (ResolvedSample& sample : in_round_)
    sample.time_ns = std::clamp(sample.time_ns, now_ns - std::min(now_ns, kMostSkewNs), now_ns + kMostSkewNs);
  for (size_t first = 0; first < in_round_.size(); first += kSamplesPerChunk) {
    round.chunks.push_back({.stream = static_cast<uint32_t>(first / kSamplesPerChunk),
                            .format = ResolvedSamples(),
                            .memory = reinterpret_cast<const uint8_t*>(&in_round_[first]),
                            .size = std::min(kSamplesPerChunk, in_round_.size() - first) * sizeof(ResolvedSample),
                            .time_ns = now_ns});
  }
}

void TimerFeed::Exchange(absl::Duration patience) {
  const absl::Duration deadline = clock_.Uptime() + patience;
  if (asked_at_ && !AwaitReply(deadline)) return;
  ResolverRequest request = request_;
  request.flags |= ResolverRequest::kCollect;
  if (!link_.Send(request).ok()) {
    failure_ = absl::UnavailableError("the resolver takes no requests; restart memd");
    return;
  }
  asked_at_ = clock_.Uptime();
  AwaitReply(deadline);
}

bool TimerFeed::AwaitReply(absl::Duration deadline) {
  ResolverReply reply;
  while (reply.is_last == 0) {
    if (received_.size() >= kMaxReceived) return false;
    if (const absl::Status status = link_.Receive(deadline - clock_.Uptime(), reply); !status.ok()) {
      if (ErrnoOf(status) != EAGAIN || clock_.Uptime() - asked_at_.value_or(deadline) > kStuckAfter) {
        failure_ = absl::UnavailableError(
            "the resolver does not answer; it may be waiting for the disk that a running program is on");
      }
      return false;
    }
    for (const ResolvedSample& sample :
         std::span(reply.samples).first(std::min<size_t>(reply.sample_count, reply.samples.size()))) {
      IsWellFormed(sample) ? received_.push_back(sample) : ledger_.set_malformed(ledger_.malformed() + 1);
    }
  }
  asked_at_.reset();
  failure_ = absl::OkStatus();
  state_ = reply.state;
  state_.sampled_cpus = std::min<uint32_t>(state_.sampled_cpus, request_.cpus.count());
  ledger_.set_lost(ledger_.lost() + state_.lost);
  ledger_.set_throttles(ledger_.throttles() + state_.throttles);
  return true;
}

absl::Status TimerFeed::error() const {
  if (!failure_.ok()) return failure_;
  if (state_.error <= 0) return absl::UnavailableError("the resolver has not opened the timers yet");
  return ErrnoStatus(state_.error, (state_.lacks & ResolverState::kNoRingMemory) != 0 ? kMappingRing : "the timer");
}

std::vector<std::string> TimerFeed::Warnings() const {
  std::vector<std::string> warnings;
  for (const auto& [lack, text] : kWarnings) {
    if ((state_.lacks & lack) != 0) warnings.emplace_back(text);
  }
  return warnings;
}

}  // namespace memd

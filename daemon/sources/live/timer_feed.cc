#include "daemon/sources/live/timer_feed.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/kernel/event_io.h"
#include "profile/schema/ledger.h"

namespace memd {
namespace {

// For the first reply, before which the resolver loads Capstone and opens every CPU's event.
constexpr absl::Duration kOpeningPatience = absl::Seconds(10);
constexpr absl::Duration kStuckAfter = absl::Seconds(10);
// Twice what the resolver keeps. The rest of an endless reply waits for the next round.
constexpr size_t kMaxReceived = 256 << 10, kMaxReceivedCallers = 2 << 20;
constexpr size_t kSamplesPerChunk = 4096;  // So that several workers can share a large round.
// A sample's time is held within this much of its round's, as the pipeline keeps tables for each second that it sees.
constexpr uint64_t kMostSkewNs = 60'000'000'000;
// A watchpoint's hit stands for less than a write in each nanosecond of a minute, and a timer sample for far less.
constexpr uint64_t kMostPeriod = 60'000'000'000;

// All CPUs together take the stacks of this many page faults a second at most, and each a number between the other two.
constexpr uint64_t kFaultStacksPerSecond = 2000, kLeastFaultStacks = 10, kMostFaultStacks = 1000;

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
  return sample.op <= Op::kWatch && sample.stack_end <= StackEnd::kUnverified && sample.caller_count <= kMaxCallers &&
         uint64_t{sample.first_caller} + sample.caller_count <= ResolverReply::kMaxAllCallers &&
         sample.locked <= Locked::kYes && sample.mode <= Mode::kGuest && sample.cpu < kMaxCpus && sample.period > 0 &&
         sample.period <= kMostPeriod && (sample.page_bytes == kUnknown || std::has_single_bit(sample.page_bytes));
}

TimerFeed::TimerFeed(ResolverLink& link, const Clock& clock, Options options)
    : link_(link), clock_(clock), options_(options) {
  if (options.stacks) request_.flags |= ResolverRequest::kStacks;
  if (options.is_for_faults) request_.flags |= ResolverRequest::kFaults;
  if (options.is_period_fixed) request_.flags |= ResolverRequest::kFixedPeriod;
  if (options.physical_addresses) request_.flags |= ResolverRequest::kPhysical;
}

uint64_t TimerFeed::ResolverPeriod(uint64_t period) const {
  if (!options_.is_for_faults || period == 0) return period;
  const uint64_t each = kFaultStacksPerSecond / std::max<size_t>(request_.cpus.count(), 1);
  return absl::ToInt64Nanoseconds(absl::Seconds(1)) / std::clamp(each, kLeastFaultStacks, kMostFaultStacks);
}

void TimerFeed::Open(const std::vector<uint32_t>& cpus, uint64_t period_ns, uint64_t ring_bytes) {
  request_.ring_bytes = ring_bytes;
  request_.cpus.reset();
  for (const uint32_t cpu : cpus) request_.cpus[cpu] = true;
  if (request_.period_ns != 0) return;
  request_.period_ns = ResolverPeriod(period_ns);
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
  request_.period_ns = ResolverPeriod(period_ns);
  if (period_ns != 0) fault_period_ = period_ns;
  if (!stays_stopped) Exchange(options_.patience);

  // The ledger is about the faults that are counted, which these are not.
  if (const v1::Ledger ledger = std::exchange(ledger_, {}); !options_.is_for_faults) round.ledger += ledger;
  in_round_.swap(received_);
  received_.clear();
  callers_in_round_.swap(received_callers_);
  received_callers_.clear();
  for (ResolvedSample& sample : in_round_)
    sample.time_ns = std::clamp(sample.time_ns, now_ns - std::min(now_ns, kMostSkewNs), now_ns + kMostSkewNs);
  for (size_t first = 0; first < in_round_.size(); first += kSamplesPerChunk) {
    round.chunks.push_back(
        {.stream = static_cast<uint32_t>(first / kSamplesPerChunk),
         .format = ResolvedSamples{callers_in_round_.data(), options_.stacks, options_.is_for_faults},
         .memory = reinterpret_cast<const uint8_t*>(&in_round_[first]),
         .size = std::min(kSamplesPerChunk, in_round_.size() - first) * sizeof(ResolvedSample),
         .time_ns = now_ns,
         .period = options_.is_for_faults ? fault_period_ : 0});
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
    if (received_.size() >= kMaxReceived || received_callers_.size() >= kMaxReceivedCallers) return false;
    if (const absl::Status status = link_.Receive(deadline - clock_.Uptime(), reply); !status.ok()) {
      if (ErrnoOf(status) != EAGAIN || clock_.Uptime() - asked_at_.value_or(deadline) > kStuckAfter) {
        failure_ = absl::UnavailableError(
            "the resolver does not answer; it may be waiting for the disk that a running program is on");
      }
      return false;
    }
    Receive(reply);
  }
  asked_at_.reset();
  failure_ = absl::OkStatus();
  state_ = reply.state;
  state_.sampled_cpus = std::min<uint32_t>(state_.sampled_cpus, request_.cpus.count());
  ledger_.set_lost(ledger_.lost() + state_.lost);
  ledger_.set_throttles(ledger_.throttles() + state_.throttles);
  return true;
}

void TimerFeed::Receive(const ResolverReply& reply) {
  for (ResolvedSample sample :
       std::span(reply.samples).first(std::min<size_t>(reply.sample_count, reply.samples.size()))) {
    if (!IsWellFormed(sample) || (sample.op == Op::kFault) != options_.is_for_faults) {
      ledger_.set_malformed(ledger_.malformed() + 1);
      continue;
    }
    const auto callers = std::span(reply.callers).subspan(sample.first_caller, sample.caller_count);
    sample.first_caller = static_cast<uint32_t>(received_callers_.size());
    received_callers_.insert(received_callers_.end(), callers.begin(), callers.end());
    received_.push_back(sample);
  }
}

absl::Status TimerFeed::error() const {
  if (!failure_.ok()) return failure_;
  if (state_.error <= 0) return absl::UnavailableError("the resolver has not opened the timers yet");
  return ErrnoStatus(state_.error, (state_.lacks & ResolverState::kNoRingMemory) != 0 ? kMappingRing : "the timer");
}

std::vector<std::string> TimerFeed::Warnings() const {
  std::vector<std::string> warnings;
  const uint32_t lacks = state_.lacks & (options_.is_for_faults ? ResolverState::kUnconfined : ~uint32_t{0});
  for (const auto& [lack, text] : kWarnings) {
    if ((lacks & lack) != 0) warnings.emplace_back(text);
  }
  if (options_.is_for_faults && (state_.lacks & ResolverState::kNoDecoder) != 0)
    warnings.emplace_back("Capstone is not installed, so stacks have no callers; install libcapstone4 or libcapstone5");
  if (options_.is_for_faults && request_.period_ns != 0 && sampled_cpus() < request_.cpus.count())
    warnings.push_back(absl::StrCat("page faults on some CPUs have no stacks: ", error().message()));
  return warnings;
}

}  // namespace memd

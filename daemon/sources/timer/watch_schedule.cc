#include "daemon/sources/timer/watch_schedule.h"

#include <algorithm>
#include <cmath>

#include "daemon/sources/feedback.h"

namespace memd {
namespace {

constexpr uint64_t kLineBytes = Feedback::SuspectLine::kBytes;
// A thread is a candidate for this long after its last sample, and is forgotten, like a line, after the longer time.
constexpr absl::Duration kCandidateFor = absl::Seconds(3);
constexpr absl::Duration kForgetAfter = absl::Seconds(30);
constexpr size_t kMaxLines = 1024;
constexpr size_t kMaxThreads = 65536;
// The interval doubles with each visit that finds no sharing, this many times.
constexpr int kMostDoublings = 4;
// A line that has become this many times costlier is looked at afresh.
constexpr double kCostlier = 2;
// Spending may run ahead of a budget by this long, so that a new suspect is covered at once.
constexpr absl::Duration kCredit = absl::Seconds(3);
// The last part of that is kept for first looks at lines that cost at least this share of what the costliest does.
constexpr absl::Duration kReserve = absl::Seconds(2);
constexpr double kCostlyShare = 0.5;
// How many times more urgent a first visit is, and a visit to a thread that is known to use the line.
constexpr double kFirstVisitUrgency = 4, kPartyUrgency = 4;

// When `spent` will have been paid off at `share` of a core, on top of what was owed.
absl::Duration PaidOffAt(absl::Duration owed_until, absl::Duration spent, double share, absl::Duration now) {
  return std::max(owed_until, now) + spent / share;
}

}  // namespace

void WatchSchedule::SetLines(std::span<const LineToWatch> lines, double cores, absl::Duration now) {
  cores_ = cores > 0 ? std::min(cores, 1.0) : 0;
  absl::erase_if(threads_, [&](const auto& entry) { return now - entry.second.seen_at > kForgetAfter; });
  for (auto& [key, line] : lines_) {
    line.cores = 0;
    absl::erase_if(line.threads, [&](const auto& entry) { return !threads_.contains(entry.first); });
    line.parties =
        static_cast<int>(std::ranges::count_if(line.threads, [](const auto& entry) { return entry.second.is_party; }));
  }
  for (const LineToWatch& listed : lines) {
    if (!(listed.cores > 0)) continue;
    const auto [entry, is_new] = lines_.try_emplace({listed.pid, listed.address - listed.address % kLineBytes});
    Line& line = entry->second;
    if (is_new) line.first_listed_at = now;
    line.listed_at = now;
    line.is_shared = listed.is_shared != 0;
    line.cores = listed.cores;
  }
  const absl::Duration kept_for = lines_.size() > kMaxLines ? absl::ZeroDuration() : kForgetAfter;
  absl::erase_if(lines_, [&](const auto& entry) { return now - entry.second.listed_at > kept_for; });
}

void WatchSchedule::NoteSample(const ResolvedSample& sample, absl::Duration now) {
  if (threads_.size() >= kMaxThreads && !threads_.contains(sample.tid)) return;
  Thread& thread = threads_[sample.tid];
  thread.pid = sample.pid;
  thread.cpu_ns += sample.period;
  thread.seen_at = now;
  const auto line = lines_.find({sample.pid, sample.address - sample.address % kLineBytes});
  if (line != lines_.end()) AddParty(line->second, line->second.threads[sample.tid]);
}

void WatchSchedule::AddParty(Line& line, History& history) {
  if (!std::exchange(history.is_party, true)) ++line.parties;
}

void WatchSchedule::ForgetProcess(uint32_t pid) {
  threads_.erase(pid);
  absl::erase_if(lines_, [&](const auto& entry) { return entry.first.first == pid; });
}

double WatchSchedule::Urgency(const Line& line, const History& history, absl::Duration now) const {
  // The root lets cheap lines have their turn before the costliest one has had many.
  const double weight = std::sqrt(line.cores) * (history.is_party ? kPartyUrgency : 1);
  if (history.visited_at == -absl::InfiniteDuration())
    return weight * (kFirstVisitUrgency + absl::FDivDuration(now - line.first_listed_at, options_.interval));
  const bool shares = history.has_written && (line.is_shared || line.parties > 1);
  const int fruitless = shares ? history.visits_since_write : history.visits;
  const int doublings = line.cores > kCostlier * history.cores_then ? 0 : std::min(fruitless, kMostDoublings);
  const double overdue = absl::FDivDuration(now - history.visited_at, options_.interval * (1 << doublings));
  return overdue < 1 ? 0 : weight * overdue;
}

WatchSchedule::Candidate WatchSchedule::CandidateFor(uint32_t tid, const Thread& thread, uint64_t address,
                                                     const Line& line, double most_cores, absl::Duration now) const {
  const auto known = line.threads.find(tid);
  const History history = known == line.threads.end() ? History() : known->second;
  const bool may_use_reserve = line.cores >= kCostlyShare * most_cores && line.cores > kCostlier * history.cores_then;
  const absl::Duration credit = may_use_reserve ? kCredit : kCredit - kReserve;
  if (std::max(thread.paid_off_at, paid_off_at_) - now > credit) return {};
  // A first visit stands for one interval, and a later one for no more than the longest.
  const absl::Duration longest = options_.interval * (history.visits == 0 ? 1 : 1 << kMostDoublings);
  const uint64_t cpu_ns = thread.cpu_ns - std::min(history.cpu_ns_then, thread.cpu_ns);
  return {Urgency(line, history, now),
          may_use_reserve,
          {thread.pid, tid, address, std::min<uint64_t>(cpu_ns, absl::ToInt64Nanoseconds(longest))}};
}

std::vector<WatchSchedule::Candidate> WatchSchedule::Candidates(absl::Duration now) const {
  struct Process {
    std::vector<std::pair<uint64_t, const Line*>> lines;
    int candidates = 0;

    bool may_share(const Line& line) const { return line.is_shared || candidates > 1; }
  };
  absl::flat_hash_map<uint32_t, Process> processes;
  for (const auto& [key, line] : lines_) {
    if (line.cores > 0) processes[key.first].lines.emplace_back(key.second, &line);
  }
  std::vector<std::pair<uint32_t, const Thread*>> candidates;
  for (const auto& [tid, thread] : threads_) {
    const auto process = processes.find(thread.pid);
    if (process == processes.end() || now - thread.seen_at > kCandidateFor) continue;
    ++process->second.candidates;
    candidates.emplace_back(tid, &thread);
  }

  double most_cores = 0;  // Of the lines that may be shared.
  for (const auto& [pid, process] : processes) {
    for (const auto& [address, line] : process.lines) {
      if (process.may_share(*line)) most_cores = std::max(most_cores, line->cores);
    }
  }
  std::vector<Candidate> due;
  for (const auto& [tid, thread] : candidates) {
    const Process& process = processes[thread->pid];
    Candidate best;
    for (const auto& [address, line] : process.lines) {
      if (!process.may_share(*line)) continue;
      const Candidate candidate = CandidateFor(tid, *thread, address, *line, most_cores, now);
      if (candidate.urgency > best.urgency) best = candidate;
    }
    if (best.urgency > 0) due.push_back(best);
  }
  return due;
}

std::vector<Visit> WatchSchedule::Due(size_t most, absl::Duration now) {
  if (cores_ == 0 || lines_.empty() || paid_off_at_ - now > kCredit) return {};
  std::vector<Candidate> due = Candidates(now);
  std::ranges::sort(due, std::greater(), &Candidate::urgency);
  // Each is expected to cost what the last ones did.
  const absl::Duration visit_cost = spent_ / std::max<int64_t>(visits_given_, 1);
  absl::Duration paid_off_at = paid_off_at_;
  std::vector<Visit> visits;
  for (const Candidate& candidate : due) {
    if (visits.size() == most) break;
    if (paid_off_at - now > (candidate.may_use_reserve ? kCredit : kCredit - kReserve)) continue;
    paid_off_at = PaidOffAt(paid_off_at, visit_cost, cores_, now);
    visits.push_back(candidate.visit);
  }
  if (visits.empty()) return visits;
  spent_ = absl::ZeroDuration();
  visits_given_ = std::ssize(visits);
  return visits;
}

void WatchSchedule::Finish(const Visit& visit, Outcome outcome, absl::Duration delay, absl::Duration now) {
  const auto thread = threads_.find(visit.tid);
  if (thread == threads_.end()) return;
  thread->second.paid_off_at = PaidOffAt(thread->second.paid_off_at, delay, options_.thread_share, now);
  const auto entry = lines_.find({visit.pid, visit.line});
  if (entry == lines_.end()) return;
  Line& line = entry->second;
  History& history = line.threads[visit.tid];
  history.visited_at = now;
  history.cores_then = line.cores;
  if (outcome == Outcome::kDidNotRun) return;
  history.cpu_ns_then = thread->second.cpu_ns;
  history.visits = std::min(history.visits + 1, kMostDoublings);
  history.visits_since_write =
      outcome == Outcome::kWrote ? 0 : std::min(history.visits_since_write + 1, kMostDoublings);
  if (outcome != Outcome::kWrote) return;
  history.has_written = true;
  AddParty(line, history);
}

void WatchSchedule::Charge(absl::Duration spent, absl::Duration now) {
  spent_ += spent;
  if (cores_ > 0) paid_off_at_ = PaidOffAt(paid_off_at_, spent, cores_, now);
}

}  // namespace memd

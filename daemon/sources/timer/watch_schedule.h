// Decides which line to watch in which thread next, within what that may cost.

#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "daemon/sources/timer/protocol.h"
#include "decoders/resolved_sample.h"

namespace memd {

// One thread's turn at having all the words of one line watched.
struct Visit {
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t line = 0;
  uint64_t cpu_ns = 0;  // What the thread has run since its last visit to this line.
};

// Any thread that the timer has lately seen may be a line's writer; one that it has not seen runs too little to matter.
// A thread that writes a line which another uses is visited once in each interval. All others get fewer and fewer
// visits. Times are by Clock::Uptime().
class WatchSchedule {
 public:
  struct Options {
    absl::Duration interval;
    double thread_share = 0;  // Of a thread's time, what watching it may cost it.
  };
  enum class Outcome : uint8_t { kWrote, kDidNotWrite, kDidNotRun };

  explicit WatchSchedule(Options options) : options_(options) {}

  // `cores` is the CPU time that all the watching may take, per second.
  void SetLines(std::span<const LineToWatch> lines, double cores, absl::Duration now);
  void NoteSample(const ResolvedSample& sample, absl::Duration now);
  void ForgetThread(uint32_t tid) { threads_.erase(tid); }
  void ForgetProcess(uint32_t pid);

  // The most urgent of the visits that are due and can be afforded, with no thread twice.
  std::vector<Visit> Due(size_t most, absl::Duration now);
  // `delay` is what the visit has cost the thread.
  void Finish(const Visit& visit, Outcome outcome, absl::Duration delay, absl::Duration now);
  // For the CPU time that watching has taken.
  void Charge(absl::Duration spent, absl::Duration now);

 private:
  struct Thread {
    uint32_t pid = 0;
    uint64_t cpu_ns = 0;
    absl::Duration seen_at;
    absl::Duration paid_off_at = -absl::InfiniteDuration();
  };
  // What is known of one thread and one line.
  struct History {
    bool is_party = false;  // It waits for the line or writes it.
    bool has_written = false;
    int visits = 0;
    int visits_since_write = 0;
    absl::Duration visited_at = -absl::InfiniteDuration();
    uint64_t cpu_ns_then = 0;
    double cores_then = 0;
  };
  struct Line {
    bool is_shared = false;
    double cores = 0;  // 0 while it is no suspect.
    absl::Duration first_listed_at;
    absl::Duration listed_at;
    int parties = 0;
    absl::flat_hash_map<uint32_t, History> threads;
  };

  struct Candidate {
    double urgency = 0;
    bool may_use_reserve = false;
    Visit visit = {};
  };

  // Its urgency is 0 if it is not due or cannot be paid for. `most_cores` is the cost of the costliest line.
  Candidate CandidateFor(uint32_t tid, const Thread& thread, uint64_t address, const Line& line, double most_cores,
                         absl::Duration now) const;
  // For each thread, the most urgent of its visits that are due.
  std::vector<Candidate> Candidates(absl::Duration now) const;
  static void AddParty(Line& line, History& history);
  // 0 if no visit is due.
  double Urgency(const Line& line, const History& history, absl::Duration now) const;

  const Options options_;
  double cores_ = 0;
  absl::Duration paid_off_at_ = -absl::InfiniteDuration();
  absl::Duration spent_;  // On the last visits given out.
  int64_t visits_given_ = 0;
  absl::flat_hash_map<uint32_t, Thread> threads_;
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, Line> lines_;  // By pid and address.
};

}  // namespace memd

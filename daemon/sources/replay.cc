#include "daemon/sources/replay.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"

namespace memd {
namespace {

// How long a stop request may have to wait.
constexpr absl::Duration kLongestSleep = absl::Milliseconds(200);
// Keeps a loop over a tiny recording from spinning.
constexpr absl::Duration kShortestPass = absl::Milliseconds(10);

// Seconds begin at the same records as in the earlier run, so that each is either stored already or not at all.
absl::Time ResumeTime(const ReplaySource::Options& options, absl::Duration length) {
  const absl::Time second = FloorToSecond(options.start);
  const absl::Duration left =
      options.ends_now ? std::max(length - options.played, absl::ZeroDuration()) : absl::Duration();
  if (options.played > absl::ZeroDuration()) return second - absl::Ceil(left, absl::Seconds(1));
  return options.ends_now ? second - left : options.start;
}

}  // namespace

ReplaySource::ReplaySource(Options options, Clock& clock)
    : options_(std::move(options)),
      clock_(clock),
      length_(std::max(absl::Nanoseconds(options_.last_ns - options_.first_ns + 1) / options_.speed, kShortestPass)),
      resumed_(ResumeTime(options_, length_)),
      pass_start_(resumed_ -
                  (options_.loop ? options_.played / options_.speed % length_ : options_.played / options_.speed)) {}

absl::StatusOr<Round> ReplaySource::NextRound() {
  const absl::Time now = clock_.Now();
  absl::StatusOr<Round> round = Round{};
  const bool all_is_read = pass_is_read_ && !options_.loop;
  // Like a live source it works once a second, and then with warm caches.
  if (read_until_ <= FloorToSecond(now) && !all_is_read) {
    round = Read();
    RETURN_IF_ERROR(round.status());
  } else if (read_until_ > now || !all_is_read) {
    clock_.SleepFor(std::min(FloorToSecond(now) + absl::Seconds(1) - now, kLongestSleep));
  }
  round->settled = std::min(read_until_, clock_.Now());
  round->last = pass_is_read_ && !options_.loop && round->settled == read_until_;
  return round;
}

absl::StatusOr<Round> ReplaySource::Read() {
  const bool restart = std::exchange(pass_is_read_, false);
  if (restart) pass_start_ += length_;
  if (restart || recording_ == nullptr) {
    ASSIGN_OR_RETURN(std::unique_ptr<RecordingSource> opened, RecordingSource::Open(options_.path, options_.spe_table));
    recording_ = std::move(opened);
  }
  absl::StatusOr<Round> round = recording_->NextRound();
  RETURN_IF_ERROR(round.status());
  round->restart = restart;
  round->clock = {options_.first_ns, absl::ToUnixNanos(pass_start_), options_.speed};
  round->ledger_ns = std::clamp(round->ledger_ns, options_.first_ns, options_.last_ns);
  pass_is_read_ = round->last;
  const absl::Time pass_end = pass_start_ + length_;
  const absl::Time settled = round->clock.Wall(absl::ToUnixNanos(round->settled));
  read_until_ = round->last ? pass_end : std::clamp(settled, pass_start_, pass_end);
  return round;
}

v1::Source ReplaySource::Describe() const { return recording_ == nullptr ? v1::Source() : recording_->Describe(); }

}  // namespace memd

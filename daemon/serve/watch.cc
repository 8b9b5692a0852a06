#include "daemon/serve/watch.h"

#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "daemon/serve/history_backend.h"

namespace memd {
namespace {

// A window comes each second, and the end of history wakes the stream too.
constexpr absl::Duration kWindowWait = absl::Milliseconds(1500);

// A cursor is the next second's sequence number as BASE-DISTANCE, where BASE is this run's first number, in hex.
std::string CursorAt(uint64_t sequence, const History& history) {
  const uint64_t base = std::min(sequence, history.first_sequence());
  return absl::StrCat(absl::Hex(base), "-", sequence - base);
}

absl::StatusOr<uint64_t> ParseCursor(const std::string& cursor, const History& history) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(cursor, '-');
  uint64_t base = 0;
  uint64_t distance = 0;
  if (!absl::SimpleHexAtoi(parts.first, &base) || !absl::SimpleAtoi(parts.second, &distance) ||
      (base == history.first_sequence() && distance > history.next_sequence() - base)) {
    return absl::InvalidArgumentError("that is not a cursor from this daemon; pass one unchanged, or none");
  }
  // Another run's cursor lies before this run, even if the clock has been set back since.
  return base == history.first_sequence() ? base + distance : std::min(base + distance, history.first_sequence() - 1);
}

// Gives a stream one window after another, and tells it of those in between that it will never get.
class Follower {
 public:
  Follower(const WindowQuery& query, const HistoryBackend& backend, Stream<v1::WatchResponse>& stream,
           std::optional<uint64_t> sequence)
      : query_(query), backend_(backend), stream_(stream), sequence_(sequence) {}

  absl::Status Take(const WindowPtr& window, bool is_wanted) {
    absl::Status status;
    if (is_wanted && sequence_ && window->first_sequence > *sequence_) status = QueueGap(window->first_sequence);
    sequence_ = std::max(sequence_.value_or(0), window->last_sequence + 1);
    if (!is_wanted || !status.ok()) return status;
    return stream_.Work(served_.limits.windows, [&] {
      return query_.AnswerAsStream({&window, 1}, backend_.NewOrigin(), CursorAt(*sequence_, served_.history),
                                   [&](const v1::WatchResponse& response) { return stream_.Queue(response); });
    });
  }
  uint64_t sequence() const { return sequence_.value_or(0); }

 private:
  absl::Status QueueGap(uint64_t until) {
    const bool same_run = sequence() >= served_.history.first_sequence();
    v1::WatchResponse response;
    response.mutable_gap()->set_windows(same_run ? until - sequence() : 0);
    response.mutable_gap()->set_reason(same_run ? "they were dropped, or added up with others, before they were read"
                                                : "the daemon has restarted");
    return stream_.Queue(response);
  }

  const WindowQuery& query_;
  const HistoryBackend& backend_;
  Stream<v1::WatchResponse>& stream_;
  Served& served_ = stream_.served();
  std::optional<uint64_t> sequence_;
};

}  // namespace

absl::Status FollowWindows(const v1::WatchRequest& request, Stream<v1::WatchResponse>& stream) {
  const Served& served = stream.served();
  ASSIGN_OR_RETURN(const WindowQuery query, WindowQuery::Parse(request.query()));
  const HistoryBackend backend(stream);
  Period range = backend.PeriodOf(request.query().since(), request.query().until());
  std::optional<uint64_t> resumed;
  if (!request.cursor().empty()) {
    ASSIGN_OR_RETURN(const uint64_t sequence, ParseCursor(request.cursor(), served.history));
    resumed = sequence;
    range.since = absl::InfinitePast();
  }
  Follower follower(query, backend, stream, resumed);
  absl::Status status;
  for (bool ended = false; status.ok() && !ended; status.Update(stream.StillWanted())) {
    History::Batch batch = served.history.WaitFrom(follower.sequence(), kWindowWait);
    ended = batch.ended || (!batch.windows.empty() && batch.windows.back()->coverage.start() >= range.until);
    // Each is let go as soon as it has been sent, since it may hold a deleted segment.
    for (WindowPtr& window : batch.windows) {
      const bool is_wanted = window->coverage.Overlaps(range.since, range.until);
      if (status.ok()) status = follower.Take(std::exchange(window, nullptr), is_wanted);
      status = stream.Flush(status);
    }
  }
  return status;
}

}  // namespace memd

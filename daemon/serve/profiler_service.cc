#include "daemon/serve/profiler_service.h"

#include <unistd.h>

#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/serve/history_backend.h"
#include "daemon/serve/rpc.h"
#include "profile/cover.h"
#include "profile/times.h"
#include "profile/window_query.h"
#include "proto/defaults.h"

namespace memd {
namespace {

// A cursor is the sequence number of the next second, as that of this run's first and the distance from there.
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
  Follower(const WindowQuery& query, const HistoryBackend& backend, const Served& served,
           grpc::ServerWriter<v1::WatchResponse>& writer, std::optional<uint64_t> sequence)
      : query_(query), backend_(backend), served_(served), writer_(writer), sequence_(sequence) {}

  absl::Status Take(const WindowPtr& window, bool is_wanted) {
    absl::Status status;
    if (is_wanted && sequence_ && window->first_sequence > *sequence_) status = SendGap(window->first_sequence);
    sequence_ = std::max(sequence_.value_or(0), window->last_sequence + 1);
    if (!is_wanted || !status.ok()) return status;
    return query_.AnswerAsStream({&window, 1}, backend_.NewOrigin(), CursorAt(*sequence_, served_.history),
                                 [&](const v1::WatchResponse& response) { return Send(writer_, response); });
  }
  uint64_t sequence() const { return sequence_.value_or(0); }

 private:
  absl::Status SendGap(uint64_t until) {
    const bool same_run = sequence() >= served_.history.first_sequence();
    v1::WatchResponse response;
    response.mutable_gap()->set_windows(same_run ? until - sequence() : 0);
    response.mutable_gap()->set_reason(same_run ? "they were dropped, or added up with others, before they were read"
                                                : "the daemon has restarted");
    return Send(writer_, response);
  }

  const WindowQuery& query_;
  const HistoryBackend& backend_;
  const Served& served_;
  grpc::ServerWriter<v1::WatchResponse>& writer_;
  std::optional<uint64_t> sequence_;
};

absl::Status RunWatch(const grpc::ServerContext& context, const v1::WatchRequest& request, Served& served,
                      grpc::ServerWriter<v1::WatchResponse>& writer) {
  const absl::StatusOr<WindowQuery> query = WindowQuery::Parse(request.query());
  if (!query.ok()) return query.status();
  const HistoryBackend backend(served, context);
  Period range = backend.PeriodOf(request.query().since(), request.query().until());
  std::optional<uint64_t> resumed;
  if (!request.cursor().empty()) {
    const absl::StatusOr<uint64_t> sequence = ParseCursor(request.cursor(), served.history);
    if (!sequence.ok()) return sequence.status();
    resumed = *sequence;
    range.since = absl::InfinitePast();
  }
  Follower follower(*query, backend, served, writer, resumed);
  absl::Status status;
  for (bool ended = false; status.ok() && !ended; status.Update(StillWanted(context, served))) {
    History::Batch batch = served.history.WaitFrom(follower.sequence(), kHandlerPoll);
    ended = batch.ended || (!batch.windows.empty() && batch.windows.back()->coverage.start() >= range.until);
    // Each is let go as soon as it has been sent, since it may hold a deleted segment.
    for (WindowPtr& window : batch.windows) {
      const WindowPtr taken = std::move(window);
      if (status.ok()) status = follower.Take(taken, taken->coverage.Overlaps(range.since, range.until));
    }
  }
  return status;
}

}  // namespace

grpc::Status ProfilerService::Query(grpc::ServerContext* context, const v1::QueryRequest* request,
                                    grpc::ServerWriter<v1::Answer>* writer) {
  const auto send = [&](const v1::Answer& part, bool /*last*/) { return Send(*writer, part); };
  return ToGrpc(HistoryBackend(served_, *context).Query(*request, send));
}

grpc::Status ProfilerService::Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                                    grpc::ServerWriter<v1::WatchResponse>* writer) {
  const auto send = [&](const v1::WatchResponse& response) { return Send(*writer, response); };
  return ToGrpc(request->slices() == 0 ? RunWatch(*context, *request, served_, *writer)
                                       : HistoryBackend(served_, *context).Watch(*request, send));
}

grpc::Status ProfilerService::Snapshot(grpc::ServerContext* context, const v1::SnapshotRequest* request,
                                       grpc::ServerWriter<v1::SnapshotPiece>* writer) {
  const auto send = [&](absl::string_view bytes) {
    v1::SnapshotPiece piece;
    piece.set_data(bytes.data(), bytes.size());
    return Send(*writer, piece);
  };
  return ToGrpc(HistoryBackend(served_, *context).Snapshot(*request, send));
}

grpc::Status ProfilerService::GetStatus(grpc::ServerContext* /*context*/, const v1::StatusRequest* /*request*/,
                                        v1::Status* status) {
  // Most replays catch up within moments. The state tells of one that has not.
  served_.caught_up.WaitForNotificationWithTimeout(absl::Seconds(2));
  const Health health = served_.health();
  const History::Totals totals = served_.history.totals();
  status->set_state(health.state);
  status->set_reason(health.reason);
  *status->mutable_source() = health.source;
  *status->mutable_ledger() = totals.ledger;
  if (const std::string warning = served_.DiskWarning(); !warning.empty())
    status->mutable_source()->add_warnings(warning);
  if (const Coverage kept = CoverageOf(served_.history.All()); !kept.empty()) {
    *status->mutable_start() = ToProto(kept.start());
    *status->mutable_end() = ToProto(kept.end());
  }
  v1::Status::Daemon& daemon = *status->mutable_daemon();
  daemon.set_version(std::string(kVersion));
  daemon.set_pid(getpid());
  *daemon.mutable_started() = ToProto(served_.started);
  daemon.set_windows(totals.windows);
  daemon.set_window_bytes(totals.usage.memory_bytes);
  daemon.set_state_dir(served_.state_dir);
  daemon.set_disk_bytes(totals.usage.disk_bytes);
  daemon.set_disk_budget_bytes(served_.disk_budget_bytes);
  daemon.set_disk_error(served_.DiskError());
  daemon.set_memory_budget_bytes(served_.memory_budget_bytes);
  *daemon.mutable_cpu_time() = ToProto(CpuTime(CLOCK_PROCESS_CPUTIME_ID));
  return grpc::Status::OK;
}

}  // namespace memd

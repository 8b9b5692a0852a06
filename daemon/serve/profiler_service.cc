#include "daemon/serve/profiler_service.h"

#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/serve/rpc.h"
#include "profile/times.h"
#include "profile/window_query.h"
#include "proto/defaults.h"
#include "proto/state_name.h"

namespace memd {
namespace {

constexpr absl::Duration kDefaultRange = absl::Minutes(5);

struct TimeRange {
  absl::Time since;
  absl::Time until;
};

TimeRange RangeOf(const v1::QueryRequest& request, absl::Time now) {
  const absl::Time until = Resolve(request.until(), now, absl::InfiniteFuture());
  return {Resolve(request.since(), now, std::min(until, now) - kDefaultRange), until};
}

// An answer from a daemon that is not sampling as it should says so.
v1::Source SourceFor(const Served& served) {
  Health health = served.health();
  if (health.state > v1::Status::STATE_IDLE) {
    auto& warnings = *health.source.mutable_warnings();
    warnings.Add(absl::StrCat("the daemon is ", StateName(health.state),
                              health.state == v1::Status::STATE_PAUSED ? " " : ": ", health.reason));
    std::rotate(warnings.begin(), warnings.end() - 1, warnings.end());
  }
  return health.source;
}

// A cursor names a run of the daemon, by its start, and the next window of that run.
std::string RunOf(const Served& served) { return absl::StrCat(absl::Hex(absl::ToUnixMicros(served.started))); }

absl::Status SendGap(grpc::ServerWriter<v1::WatchResponse>& writer, uint64_t windows, const std::string& reason) {
  v1::WatchResponse response;
  response.mutable_gap()->set_windows(windows);
  response.mutable_gap()->set_reason(reason);
  return Send(writer, response);
}

absl::StatusOr<uint64_t> Resume(const std::string& cursor, const Served& served,
                                grpc::ServerWriter<v1::WatchResponse>& writer) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(cursor, '-');
  uint64_t sequence = 0;
  const bool same_run = parts.first == RunOf(served);
  if (!absl::SimpleAtoi(parts.second, &sequence) ||
      (same_run && sequence > served.history.SequenceAt(absl::InfiniteFuture()))) {
    return absl::InvalidArgumentError("that is not a cursor from this daemon; pass one unchanged, or none");
  }
  if (same_run) return sequence;
  if (absl::Status status = SendGap(writer, 0, "the daemon has restarted"); !status.ok()) return status;
  return served.history.SequenceAt(absl::InfinitePast());
}

absl::Status RunQuery(const grpc::ServerContext& context, const v1::QueryRequest& request, Served& served,
                      grpc::ServerWriter<v1::Answer>& writer) {
  const absl::StatusOr<WindowQuery> query = WindowQuery::Parse(request);
  if (!query.ok()) return query.status();
  while (!served.caught_up.WaitForNotificationWithTimeout(kHandlerPoll)) {
    if (absl::Status status = StillWanted(context, served); !status.ok()) return status;
  }
  const auto [since, until] = RangeOf(request, served.clock.Now());
  return query->Answer(served.history.Between(since, until), SourceFor(served),
                       [&](const v1::Answer& part, bool /*last*/) { return Send(writer, part); });
}

absl::Status RunWatch(const grpc::ServerContext& context, const v1::WatchRequest& request, Served& served,
                      grpc::ServerWriter<v1::WatchResponse>& writer) {
  const absl::StatusOr<WindowQuery> query = WindowQuery::Parse(request.query());
  if (!query.ok()) return query.status();
  TimeRange range = RangeOf(request.query(), served.clock.Now());
  if (!request.cursor().empty()) range.since = absl::InfinitePast();
  absl::StatusOr<uint64_t> sequence =
      request.cursor().empty() ? served.history.SequenceAt(range.since) : Resume(request.cursor(), served, writer);
  absl::Status status = sequence.status();
  for (; status.ok(); status.Update(StillWanted(context, served))) {
    const History::Next next = served.history.WaitFor(*sequence, kHandlerPoll);
    if (next.ended) return StillWanted(context, served);
    if (next.window == nullptr) continue;
    if (next.sequence > *sequence) {
      status = SendGap(writer, next.sequence - *sequence, "they were dropped from memory before they were read");
    }
    sequence = next.sequence + 1;
    if (next.window->start >= range.until) break;
    if (next.window->end() <= range.since) continue;
    status.Update(query->AnswerAsStream(next.window, SourceFor(served), absl::StrCat(RunOf(served), "-", *sequence),
                                        [&](const v1::WatchResponse& response) { return Send(writer, response); }));
  }
  return status;
}

}  // namespace

grpc::Status ProfilerService::Query(grpc::ServerContext* context, const v1::QueryRequest* request,
                                    grpc::ServerWriter<v1::Answer>* writer) {
  return ToGrpc(RunQuery(*context, *request, served_, *writer));
}

grpc::Status ProfilerService::Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                                    grpc::ServerWriter<v1::WatchResponse>* writer) {
  return ToGrpc(RunWatch(*context, *request, served_, *writer));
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
  if (totals.windows > 0) {
    *status->mutable_start() = ToProto(totals.start);
    *status->mutable_end() = ToProto(totals.end);
  }
  v1::Status::Daemon& daemon = *status->mutable_daemon();
  daemon.set_version(std::string(kVersion));
  daemon.set_pid(getpid());
  *daemon.mutable_started() = ToProto(served_.started);
  daemon.set_windows(totals.windows);
  daemon.set_window_bytes(totals.bytes);
  daemon.set_memory_budget_bytes(served_.memory_budget_bytes);
  *daemon.mutable_cpu_time() = ToProto(CpuTime(CLOCK_PROCESS_CPUTIME_ID));
  return grpc::Status::OK;
}

}  // namespace memd

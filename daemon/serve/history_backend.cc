#include "daemon/serve/history_backend.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/kernel/memory.h"
#include "profile/query/moment.h"
#include "profile/query/state_name.h"
#include "profile/storage/snapshot.h"
#include "profile/window/window_choice.h"

namespace memd {

// While memory is short, a query may keep one part in this many of its rows.
constexpr size_t kCutWhenShort = 3;

Period HistoryBackend::PeriodOf(const v1::Moment& since, const v1::Moment& until) const {
  constexpr absl::Duration kDefaultLength = absl::Minutes(5);
  const absl::Time end = Resolve(until, now_, absl::InfiniteFuture());
  return {Resolve(since, now_, std::min(end, now_) - kDefaultLength), end};
}

Origin HistoryBackend::NewOrigin() const {
  Health health = served_.health();
  Origin origin{.source = std::move(health.source),
                .history = served_.history_id,
                .max_row_bytes =
                    served_.limits.max_row_bytes / (SpareMemory(served_.memory_budget_bytes) < 0 ? kCutWhenShort : 1),
                .still_wanted = [this] { return call_.StillWanted(); }};
  if (health.state > v1::Status::STATE_IDLE) {
    origin.warnings.push_back(absl::StrCat("the daemon is ", StateName(health.state),
                                           health.state == v1::Status::STATE_PAUSED ? " " : ": ", health.reason));
  }
  if (std::string warning = served_.DiskWarning(); !warning.empty()) origin.warnings.push_back(std::move(warning));
  return origin;
}

std::vector<WindowPtr> HistoryBackend::WindowsOf(const v1::Moment& since, const v1::Moment& until,
                                                 Origin& origin) const {
  origin = NewOrigin();
  origin.all = served_.history.All();
  origin.kept = CoverageOf(origin.all);
  const Period period = PeriodOf(since, until);
  if (period.since < served_.history.totals().usage.damaged_until)
    origin.warnings.emplace_back("some stored history was torn or damaged, so windows of this time may be missing");
  return ChooseWindows(origin.all, period.since, period.until);
}

absl::Status HistoryBackend::Query(const v1::QueryRequest& request, AnswerSink sink) {
  ASSIGN_OR_RETURN(const WindowQuery query, WindowQuery::Parse(request));
  Origin origin;
  const std::vector<WindowPtr> windows = WindowsOf(request.since(), request.until(), origin);
  return query.Answer(windows, origin, sink);
}

absl::Status HistoryBackend::Watch(const v1::WatchRequest& request, WatchSink sink) {
  ASSIGN_OR_RETURN(const WindowQuery query, WindowQuery::Parse(request.query()));
  Origin origin;
  const std::vector<WindowPtr> windows = WindowsOf(request.query().since(), request.query().until(), origin);
  return query.AnswerInSlices(windows, request.slices(), origin, sink);
}

absl::Status HistoryBackend::Snapshot(const v1::SnapshotRequest& request, BytesSink sink) {
  Origin origin;
  const std::vector<WindowPtr> windows = WindowsOf(request.since(), request.until(), origin);
  return SnapshotWriter(sink).Write(origin.source, windows, std::move(origin.all));
}

}  // namespace memd

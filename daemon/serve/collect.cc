#include "daemon/serve/collect.h"

#include "base/status_macros.h"
#include "daemon/history/settled.h"
#include "daemon/serve/history_backend.h"
#include "profile/query/moment.h"

namespace memd {
namespace {

constexpr int kMaxQueries = 8;

absl::Status QueueWindow(const WindowPtr& window, const std::vector<WindowQuery>& queries, v1::Position& position,
                         Stream<v1::CollectResponse>& stream) {
  v1::CollectResponse response;
  v1::CollectResponse::Window& out = *response.mutable_window();
  out.mutable_start()->set_seconds(window->BoundOf(window->length_seconds));
  out.set_length_seconds(window->length_seconds);
  out.set_first_sequence(window->first_sequence);
  out.set_last_sequence(window->last_sequence);
  out.set_replaces(window->first_sequence <= position.after_short());
  for (const WindowQuery& query : queries) {
    absl::Status status = query.Answer({&window, 1}, {}, [&answer = *out.add_answers()](const v1::Answer& part, bool) {
      answer.MergeFrom(part);
      return absl::OkStatus();
    });
    RETURN_IF_ERROR(status);
  }
  Advance(position, *window);
  *out.mutable_position() = position;
  return stream.Queue(response);
}

}  // namespace

absl::Status CollectWindows(const v1::CollectRequest& request, Stream<v1::CollectResponse>& stream) {
  if (request.queries_size() > kMaxQueries)
    return absl::InvalidArgumentError(absl::StrCat("Collect takes at most ", kMaxQueries, " queries"));
  std::vector<WindowQuery> queries;
  for (const v1::QueryRequest& each : request.queries()) {
    ASSIGN_OR_RETURN(WindowQuery query, WindowQuery::Parse(each));
    queries.push_back(std::move(query));
  }
  absl::Status status = stream.AwaitHistory();
  RETURN_IF_ERROR(status);

  Served& served = stream.served();
  v1::CollectResponse first;
  first.set_host(served.health().source.host());
  first.set_history(served.history_id);
  std::vector<WindowPtr> windows;
  v1::Position position = request.position();
  if (request.history() == served.history_id) {
    windows = SettledAfter(served.history, position);
    const absl::Time since = Resolve(request.since(), served.clock.Now(), absl::InfinitePast());
    // A first collection skips windows stored under another host name, as before a rename or the cloning of an image.
    const bool is_new = position.ByteSizeLong() == 0;
    std::erase_if(windows, [&](const WindowPtr& window) {
      return window->coverage.end() <= since || (is_new && window->source && window->source->host() != first.host());
    });
  }
  first.set_waiting_windows(windows.size());
  if (request.max_windows() != 0 && windows.size() > request.max_windows()) windows.resize(request.max_windows());
  status = stream.Send(first);
  for (WindowPtr& window : windows) {
    if (!status.ok()) break;
    status = stream.Flush(stream.Work(
        served.limits.windows, [&] { return QueueWindow(std::exchange(window, nullptr), queries, position, stream); }));
  }
  return status;
}

}  // namespace memd

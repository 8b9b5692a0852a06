#include "profile/window_query.h"

#include <algorithm>

#include "profile/ledger.h"
#include "profile/times.h"

namespace memd {

absl::StatusOr<WindowQuery> WindowQuery::Parse(const v1::QueryRequest& request) {
  const absl::StatusOr<Query> query = Query::Parse(request);
  if (!query.ok()) return query.status();
  const absl::StatusOr<size_t> type = ChooseTable(query->NeededKeys());
  if (!type.ok()) return type.status();
  return WindowQuery(request, *type);
}

absl::Status WindowQuery::Answer(std::span<const std::shared_ptr<const Window>> windows, const v1::Source& source,
                                 AnswerSink sink) const {
  Query query = Query::Parse(request_).value();
  v1::Summary summary;
  *summary.mutable_source() = source;
  absl::Time start = absl::InfiniteFuture();
  absl::Time end = absl::InfinitePast();
  absl::Duration covered;
  for (const auto& window : windows) {
    if (!window->tables[type_].empty()) query.Add(window->Unpack(type_));
    *summary.mutable_ledger() += window->ledger;
    start = std::min(start, window->start);
    end = std::max(end, window->end());
    if (!window->late) covered += Window::kLength;
  }
  if (!windows.empty()) {
    *summary.mutable_start() = ToProto(start);
    *summary.mutable_end() = ToProto(end);
  }
  *summary.mutable_covered() = ToProto(covered);
  return query.Finish(std::move(summary), sink);
}

absl::Status WindowQuery::AnswerAsStream(const std::shared_ptr<const Window>& window, const v1::Source& source,
                                         const std::string& cursor, WatchSink sink) const {
  return Answer({&window, 1}, source, [&](const v1::Answer& part, bool last) {
    v1::WatchResponse response;
    *response.mutable_answer() = part;
    response.set_late(window->late);
    if (last) response.set_cursor(cursor);
    return sink(response);
  });
}

}  // namespace memd

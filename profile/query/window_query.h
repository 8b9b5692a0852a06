// A query over windows.

#pragma once

#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "profile/query/backend.h"
#include "profile/query/query.h"
#include "profile/window/window.h"

namespace memd {

// What windows are chosen from.
struct Origin {
  // Stands in where no window tells its own.
  v1::Source source;
  // For every answer.
  std::vector<std::string> warnings = {};
  Coverage kept = {};
  std::string history = {};
  // Of every length. Long ones stand in for their parts in an answer that would else take long.
  std::vector<WindowPtr> all = {};
  // Beyond it, an answer's rows are thinned.
  size_t max_row_bytes = ~size_t{0};
  // Its error ends an answer early.
  std::function<absl::Status()> still_wanted = absl::OkStatus;
};

class WindowQuery {
 public:
  // Fails unless windows keep all the keys. Leaves the time range to the caller, who chooses the windows.
  static absl::StatusOr<WindowQuery> Parse(const v1::QueryRequest& request);

  // `windows` are a ChooseWindows(). Those that are damaged become gaps, with a warning.
  absl::Status Answer(std::span<const WindowPtr> windows, const Origin& origin, AnswerSink sink) const;

  // These give messages of a Watch stream: one answer, or one for each of up to `slices` of about equal length.
  absl::Status AnswerInSlices(std::vector<WindowPtr> windows, uint32_t slices, const Origin& origin,
                              WatchSink sink) const;
  absl::Status AnswerAsStream(std::span<const WindowPtr> windows, const Origin& origin, const std::string& cursor,
                              WatchSink sink) const;

 private:
  explicit WindowQuery(v1::QueryRequest request) : request_(std::move(request)) {}

  v1::QueryRequest request_;
};

// Whether a daemon or snapshot can be asked for the key, perhaps with memctl's help.
bool WindowsCanAnswer(const Key* key);

// The source of the last of `windows`, with the origin's warnings first.
v1::Source SourceOf(std::span<const WindowPtr> windows, const Origin& origin);

}  // namespace memd

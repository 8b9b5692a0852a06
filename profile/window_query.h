// A query over windows.

#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "profile/backend.h"
#include "profile/query.h"
#include "profile/window.h"

namespace memd {

class WindowQuery {
 public:
  // Fails unless some type of table has all the keys. Leaves the time range to the caller, who chooses the windows.
  static absl::StatusOr<WindowQuery> Parse(const v1::QueryRequest& request);

  absl::Status Answer(std::span<const std::shared_ptr<const Window>> windows, const v1::Source& source,
                      AnswerSink sink) const;

  // For one window, as messages of a Watch stream.
  absl::Status AnswerAsStream(const std::shared_ptr<const Window>& window, const v1::Source& source,
                              const std::string& cursor, WatchSink sink) const;

 private:
  WindowQuery(v1::QueryRequest request, size_t type) : request_(std::move(request)), type_(type) {}

  v1::QueryRequest request_;
  size_t type_;
};

}  // namespace memd

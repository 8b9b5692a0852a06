// The stretch of time that `top` shows, and the timeline that it lies on.

#pragma once

#include <optional>
#include <vector>

#include "client/render/page.h"
#include "profile/analysis/timeline.h"

namespace memd {

class TimeCursor {
 public:
  // How much of a daemon's time is shown unless the user says otherwise.
  static constexpr absl::Duration kDefaultLength = absl::Seconds(10);

  // It starts at the times of `query`. A file's times count back from its end, and a daemon's go by the clock.
  TimeCursor(const v1::QueryRequest& query, bool is_daemon)
      : since_(query.since()), until_(query.until()), is_daemon_(is_daemon) {}

  void Apply(v1::QueryRequest& query) const;
  bool is_live() const { return is_daemon_ && !pinned_ && until_.kind_case() == v1::Moment::KIND_NOT_SET; }
  bool is_pinned() const { return pinned_.has_value(); }

  // `shown` is the summary of the last answer.
  void Freeze(const v1::Summary& shown);
  // Moves by multiples of the length shown. Stepping past the end returns to the times that it started with.
  void Step(int steps, const v1::Summary& shown);
  void Release() { pinned_.reset(); }

  // A file's timeline never changes, so it is asked for only once.
  absl::Status RefreshTimeline(Backend& backend, v1::QueryRequest query, const v1::Summary& shown, size_t width);
  Line RenderTimeline(const v1::Summary& shown, size_t width) const;

 private:
  struct Range {
    absl::Time end;
    absl::Duration length;
  };

  const v1::Moment since_;
  const v1::Moment until_;
  const bool is_daemon_;
  std::optional<Range> pinned_;
  Range timeline_range_;
  std::vector<v1::Summary> timeline_;  // Its slices.
};

}  // namespace memd

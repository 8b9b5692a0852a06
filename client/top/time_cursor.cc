#include "client/top/time_cursor.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/render/ledger_text.h"

namespace memd {
namespace {

// The timeline's columns: the screen's width, less the time printed at each end.
size_t ColumnsIn(size_t width) {
  constexpr size_t kTimesWidth = 20, kLeastColumns = 10, kMostColumns = 180;
  return std::clamp(width, kTimesWidth + kLeastColumns, kTimesWidth + kMostColumns) - kTimesWidth;
}

// The time that is shown takes about this many columns of a daemon's timeline, and a file is stepped through in this
// many parts.
constexpr int kShownColumns = 10, kFileSteps = 10;

}  // namespace

void TimeCursor::Apply(v1::QueryRequest& query) const {
  *query.mutable_since() = since_;
  *query.mutable_until() = until_;
  if (!pinned_) return;
  const auto set = [&](absl::Time time, v1::Moment& moment) {
    is_daemon_ ? void(*moment.mutable_time() = ToProto(time))
               : void(*moment.mutable_ago() = ToProto(timeline_range_.end - time));
  };
  set(pinned_->end - pinned_->length, *query.mutable_since());
  set(pinned_->end, *query.mutable_until());
}

void TimeCursor::Freeze(const v1::Summary& shown) {
  if (pinned_ || !is_daemon_) return;
  const absl::Time end = shown.has_end() ? FromProto(shown.end()) : absl::Now();
  pinned_ = {end, since_.has_ago() && is_live() ? FromProto(since_.ago())
                                                : std::max(end - FromProto(shown.start()), absl::Seconds(1))};
  if (!shown.has_end()) pinned_->length = kDefaultLength;
}

void TimeCursor::Step(int steps, const v1::Summary& shown) {
  Freeze(shown);
  if (!pinned_) {
    if (timeline_.empty() || steps > 0) return;
    pinned_ = {timeline_range_.end, timeline_range_.length / kFileSteps};
    return;
  }
  // A step within one long window would show the same again.
  pinned_->end += steps * std::max(pinned_->length, FromProto(shown.longest_window()));
  const absl::Time first =
      shown.has_kept() ? FromProto(shown.kept().start()) : timeline_range_.end - timeline_range_.length;
  pinned_->end = std::max(pinned_->end, first + std::min(pinned_->length, timeline_range_.end - first));
  if (pinned_->end > (is_daemon_ ? absl::Now() - absl::Seconds(1) : timeline_range_.end)) pinned_.reset();
}

absl::Status TimeCursor::RefreshTimeline(Backend& backend, v1::QueryRequest query, const v1::Summary& shown,
                                         size_t width) {
  if (!is_daemon_ && !timeline_.empty()) return absl::OkStatus();
  query.clear_since();
  query.clear_until();
  const size_t columns = ColumnsIn(width);
  if (is_daemon_) {
    // The timeline ends at most 2/3 of its length after the time shown, so that time is never at the left edge.
    const absl::Time latest = shown.has_kept() ? FromProto(shown.kept().end()) : absl::Now();
    const Range range =
        pinned_.value_or(Range{shown.has_end() ? FromProto(shown.end()) : latest, FromProto(shown.covered())});
    const absl::Duration length =
        static_cast<int64_t>(columns) *
        std::max(absl::Trunc(range.length / kShownColumns, absl::Seconds(1)), absl::Seconds(1));
    timeline_range_ = {std::min(latest, range.end + absl::Trunc(length * 2 / 3, absl::Seconds(1))), length};
    *query.mutable_since()->mutable_time() = ToProto(timeline_range_.end - length);
    *query.mutable_until()->mutable_time() = ToProto(timeline_range_.end);
  }
  ASSIGN_OR_RETURN(timeline_, AskSlices(backend, query, columns, [](size_t /*slice*/, const TypedRow& /*row*/) {}));
  if (!is_daemon_ && !timeline_.empty()) {
    const absl::Time end = FromProto(timeline_.back().end());
    timeline_range_ = {end, end - FromProto(timeline_.front().start())};
  }
  return absl::OkStatus();
}

Line TimeCursor::RenderTimeline(const v1::Summary& shown, size_t width) const {
  if (timeline_range_.length <= absl::ZeroDuration()) return {};
  const auto columns = static_cast<double>(ColumnsIn(width));
  const absl::Time start = timeline_range_.end - timeline_range_.length;
  const auto column_of = [&](const google::protobuf::Timestamp& time) {
    const double share = absl::FDivDuration(FromProto(time) - start, timeline_range_.length);
    return static_cast<ptrdiff_t>(std::clamp(std::round(share * columns), 0.0, columns));
  };
  std::vector<double> heights(ColumnsIn(width));
  const Measures whole = FromProto(Combined(timeline_).total());
  for (const v1::Summary& slice : timeline_) {
    const double rate =
        Ratio(FromProto(slice.total()).CostWithin(whole), absl::ToDoubleSeconds(FromProto(slice.covered())));
    std::fill(heights.begin() + column_of(slice.start()), heights.begin() + column_of(slice.end()), rate);
  }
  const double tallest = std::ranges::max(heights);
  for (double& height : heights) height = Ratio(height, tallest);
  const std::span<const double> all = heights;
  const ptrdiff_t begin = column_of(shown.start());
  const ptrdiff_t end = column_of(shown.end());
  return {{TimeText(ToProto(start)) + " ", Style::kFaint},
          {Sparkline(all.first(begin)), Style::kFaint},
          {Sparkline(all.subspan(begin, end - begin)), Style::kTitle},
          {Sparkline(all.subspan(end)), Style::kFaint},
          {" " + TimeText(ToProto(timeline_range_.end)), Style::kFaint}};
}

}  // namespace memd

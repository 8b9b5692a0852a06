// What `top` shows and how it answers to keys. It knows nothing of terminals.

#pragma once

#include <string>
#include <vector>

#include "client/debug/debug_backend.h"
#include "client/top/overview.h"
#include "client/top/time_cursor.h"

namespace memd {

class TopView {
 public:
  // `query` has the user's times and filters. `backend` must outlive it.
  TopView(DebugBackend& backend, v1::QueryRequest query, bool is_daemon)
      : backend_(backend), query_(std::move(query)), time_(query_, is_daemon) {}

  Overview& overview() { return overview_; }

  // On failure it keeps what it has, and says why.
  absl::Status Refresh(size_t width);
  // Whether time or a key has made it out of date.
  bool WantsRefresh(bool is_tick) const { return is_stale_ || (is_tick && (time_.is_live() || !error_.empty())); }

  // Takes a byte, or one of keys.h. Returns false to quit.
  bool Handle(int pressed);

  // `height` lines of exactly `width` columns.
  std::vector<Line> Render(size_t width, size_t height, bool has_colors) const;
  // The first lines: the source, the time, and any notice.
  std::vector<Line> Header() const;

 private:
  struct Step {
    Overview::Values values;  // Empty for all.
    std::string label;
  };

  // With the filters of the first `depth` steps.
  v1::QueryRequest QueryAt(size_t depth) const;
  absl::StatusOr<Page> AskTab();
  void Type(int pressed);
  bool HandleTime(int pressed);
  bool HandleMove(int pressed);
  void Descend();
  void Ascend();
  void ShowTab(size_t tab);
  Line TabLine() const;
  std::vector<Line> Body(size_t width, size_t height, bool has_colors) const;
  Line Footer(size_t width) const;

  DebugBackend& backend_;
  const v1::QueryRequest query_;
  TimeCursor time_;
  Overview overview_;
  std::vector<Step> path_;
  size_t tab_ = 0;
  Page page_;
  mutable size_t scroll_ = 0;  // Drawing keeps it within the page.
  std::string function_;       // For the last tab.
  std::string search_;
  bool is_typing_ = false;
  bool shows_help_ = false;
  bool is_stale_ = true;
  std::string error_;
};

}  // namespace memd

// What `top` shows and how it answers to keys. It knows nothing of terminals.

#pragma once

#include <string>
#include <vector>

#include "base/uptime.h"
#include "client/commands/question.h"
#include "client/debug/debug_backend.h"
#include "client/top/drill_down.h"
#include "client/top/overview.h"
#include "client/top/tabs.h"
#include "client/top/time_cursor.h"

namespace memd {

class TopView {
 public:
  // It starts with the question's times and filters. `backend` must outlive it.
  TopView(DebugBackend& backend, const Question& question)
      : backend_(backend),
        query_(question.query),
        address_(question.address),
        time_(query_, /*is_daemon=*/question.file.empty()),
        drill_down_(backend.HasManyHosts()) {}

  Overview& overview() { return overview_; }

  // On failure it keeps what it has, and shows the reason.
  absl::Status Refresh(size_t width);
  // Whether time or a key has made it out of date.
  bool WantsRefresh(bool is_tick) const { return is_stale_ || (is_tick && (time_.is_live() || !error_.empty())); }
  // The findings take every analysis, so they are asked for apart, after the lists have been drawn, and less often.
  bool WantsFindings() const { return error_.empty() && Uptime() >= findings_.expiry; }
  void RefreshFindings();

  // Takes a byte, or one of keys.h. Returns false to quit.
  bool Handle(int pressed);

  // `height` lines of exactly `width` columns.
  std::vector<Line> Render(size_t width, size_t height, bool has_colors) const;
  // For a pipe: the source, the findings and both lists. It asks for no timeline.
  absl::StatusOr<std::vector<Line>> RenderOnce(size_t width, size_t list_height);

 private:
  struct CachedFindings {
    std::string headline;  // Empty if there is no finding.
    Page page;
    absl::Duration expiry = absl::ZeroDuration();  // By Uptime().
  };

  v1::QueryRequest QueryFor(Tab tab) const;
  void RefreshTab();
  // After the time or the tasks that are shown have changed.
  void Invalidate();
  void Type(int pressed);
  bool HandleTime(int pressed);
  bool HandleMove(int pressed);
  bool HandleLowerList(int pressed);
  void Descend();
  void Ascend();
  void ShowTab(Tab tab);
  void CycleTabs(int step);

  Line StatusLine(size_t width) const;

  Line NoticeLine() const;
  std::vector<Line> Body(size_t width, size_t height, bool has_colors) const;
  Line Footer(size_t width) const;

  DebugBackend& backend_;
  const v1::QueryRequest query_;
  const Address address_;
  TimeCursor time_;
  DrillDown drill_down_;
  Overview overview_;
  CachedFindings findings_;
  Tab tab_ = Tab::kOverview;
  Page page_;
  mutable size_t scroll_ = 0;  // Drawing keeps it within the page.
  std::string function_;       // For Annotate.
  std::string search_;
  bool is_typing_ = false;
  bool shows_help_ = false;
  bool is_stale_ = true;
  std::string error_;
  std::string why_empty_;  // Empty if the lists have samples.
};

}  // namespace memd

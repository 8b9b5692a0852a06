// The tabs of `top`. Each but the overview shows the report of one analysis.

#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/debug/debug_backend.h"
#include "client/render/page.h"

namespace memd {

// The number of each is also the key that shows it.
enum class Tab : uint8_t { kFindings, kOverview, kSharing, kLatency, kTlb, kNuma, kDiff, kAnnotate, kCallers };
inline constexpr int kTabCount = 9;

absl::string_view NameOf(Tab tab);
// Whether the source can fill it. The others are left out of the line of tabs.
bool CanShow(Tab tab, const v1::Abilities& abilities);
// Whether it ignores the function or data that the user has drilled into. A line's verdict and a mapping's advice are
// about all the functions that use them, and NUMA and Diff list functions themselves.
inline bool IsOnlyAboutTasks(Tab tab) { return tab != Tab::kOverview && tab != Tab::kLatency && tab != Tab::kCallers; }

struct TabRequest {
  v1::QueryRequest query;
  v1::QueryRequest selection;   // With all the filters that lead to the selected row.
  absl::Duration shown_length;  // Diff compares with as long a time just before.
  std::string function;         // For Annotate. If it is empty, the costliest function of the selection is taken.
};

// Not for the overview or the findings, which the view keeps itself.
absl::StatusOr<Page> AskTab(Tab tab, const TabRequest& asked, DebugBackend& backend);

// The page behind `?`. `summary` is that of what the lists show.
Page HelpPage(const v1::Summary& summary);

}  // namespace memd

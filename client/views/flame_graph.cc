#include "client/views/flame_graph.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/views/call_tree.h"
#include "client/views/cells.h"
#include "client/views/charts.h"
#include "profile/schema/stack_text.h"

namespace memd {
namespace {

// In pixels. The width is that of the page's text.
constexpr double kWidth = 1060, kRowHeight = 17, kCharWidth = 6.7, kTextIndent = 3, kBaseline = 12;
// A narrower box could not be pointed at. This also bounds the page's size, to 500 boxes in each row.
constexpr double kLeastWidth = 2;
constexpr size_t kLeastLabelChars = 3;
constexpr int kMostRows = 64;

// A function has the same warm colour wherever it appears, and on every page.
std::string ColorOf(const std::string& name, int depth) {
  if (depth == 0) return "hsl(205 60% 78%)";
  if (name == kTruncatedFrame || name == kUnknownText || name == kFoldedText) return "hsl(0 0% 80%)";
  uint32_t hash = 0;
  for (const char each : name) hash = hash * 31 + static_cast<uint8_t>(each);
  return absl::StrFormat("hsl(%d 85%% %d%%)", 12 + hash % 38, 66 + hash / 38 % 12);
}

class Drawing {
 public:
  explicit Drawing(const CallTree& tree) : tree_(tree), whole_(tree.root().measures) { AddChildren(tree.root(), 0, 0); }

  std::string Svg() const {
    return absl::StrFormat("<svg viewBox=\"0 0 %.0f %.0f\" role=\"img\" aria-label=\"Flame graph\">\n%s</svg>\n",
                           kWidth, rows_ * kRowHeight, boxes_);
  }
  bool is_cut() const { return is_cut_; }

 private:
  void AddChildren(const CallTree::Node& parent, double left, int depth) {
    for (const size_t index : parent.children) {
      const CallTree::Node& node = tree_[index];
      const Estimate share = node.measures.CostShare(whole_);
      const double width = kWidth * share.value / 100;
      if (width < kLeastWidth) return;
      if (depth == kMostRows) {
        is_cut_ = true;
        return;
      }
      AddBox(node.name, share, left, width, depth);
      AddChildren(node, left, depth + 1);
      left += width;
    }
  }

  void AddBox(const std::string& name, Estimate share, double left, double width, int depth) {
    rows_ = std::max(rows_, depth + 1);
    const double top = depth * kRowHeight;
    absl::StrAppendFormat(&boxes_,
                          "<g><title>%s: %s</title><rect x=\"%.1f\" y=\"%.0f\" width=\"%.1f\" height=\"%.0f\" rx=\"2\" "
                          "style=\"fill:%s\"/>",
                          EscapeHtml(name), EscapeHtml(ShareWithMargin(share.value, share.margin)), left, top,
                          width - 0.5, kRowHeight - 1, ColorOf(name, depth));
    if (const auto chars = static_cast<size_t>(std::max(width - 2 * kTextIndent, 0.0) / kCharWidth);
        chars >= kLeastLabelChars) {
      const std::string label = ShortName(name);
      absl::StrAppendFormat(&boxes_, "<text x=\"%.1f\" y=\"%.0f\" style=\"fill:#111;font-family:monospace\">%s</text>",
                            left + kTextIndent, top + kBaseline,
                            EscapeHtml(DisplayWidth(label) <= chars ? label : FitKeepingEnd(label, chars)));
    }
    boxes_ += "</g>\n";
  }

  const CallTree& tree_;
  const Measures whole_;
  std::string boxes_;
  int rows_ = 0;
  bool is_cut_ = false;
};

}  // namespace

absl::StatusOr<std::string> FlameGraphHtml(const v1::QueryRequest& query, Backend& backend) {
  ASSIGN_OR_RETURN(const CallTree tree, CallTree::Ask(query, CallTree::Direction::kCallees, backend));
  if (tree.root().children.empty()) return "<p class=\"note\">No samples.</p>";
  const Drawing drawing(tree);
  std::vector<std::string> notes = tree.Notes();
  notes.insert(notes.begin(),
               "Each box is as wide as its share of the cost, and lies below its caller. The top row has the "
               "workloads. Point at a box for its full name and share.");
  if (drawing.is_cut())
    notes.push_back(absl::StrCat("Only ", kMostRows, " rows are drawn; `report --format folded` has them all."));
  return absl::StrCat(drawing.Svg(), "<p class=\"note\">", EscapeHtml(absl::StrJoin(notes, " ")), "</p>");
}

}  // namespace memd

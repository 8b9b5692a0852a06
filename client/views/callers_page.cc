#include "client/views/callers_page.h"

#include <string>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "client/views/call_tree.h"
#include "client/views/cells.h"

namespace memd {
namespace {

constexpr double kLeastPercent = 1;
// Beyond this many callers in a row with no other branch, the rest seldom tells why a function ran.
constexpr size_t kLongestRun = 6;

class TreeWriter {
 public:
  explicit TreeWriter(const CallTree& tree) : tree_(tree) {}

  // An only caller goes straight below its callee, so that a deep stack stays narrow.
  void Add(const CallTree::Node& node, size_t indent, size_t run) {
    const Estimate share = node.measures.CostShare(tree_.root().measures);
    if (share.value < kLeastPercent) return;
    const bool is_last = run == kLongestRun && !node.children.empty();
    rows_.push_back({run == 0 ? ShareCell(share.value, share.margin) : " ",
                     absl::StrCat(std::string(2 * indent, ' '), indent == 0 ? "" : (run == 0 ? "<- " : "   "),
                                  is_last ? "..." : ShortName(node.name))});
    if (is_last) return;
    const bool continues =
        indent > 0 && node.children.size() == 1 && tree_[node.children[0]].measures.samples == node.measures.samples;
    for (const size_t child : node.children)
      Add(tree_[child], continues ? indent : indent + 1, continues ? run + 1 : 0);
  }

  std::vector<Cells> TakeRows() && { return std::move(rows_); }

 private:
  const CallTree& tree_;
  std::vector<Cells> rows_;
};

}  // namespace

absl::StatusOr<Page> CallersPage(const v1::QueryRequest& query, Backend& backend) {
  ASSIGN_OR_RETURN(const CallTree tree, CallTree::Ask(query, CallTree::Direction::kCallers, backend));
  TreeWriter writer(tree);
  for (const size_t function : tree.root().children) writer.Add(tree[function], 0, 0);
  std::vector<Cells> rows = std::move(writer).TakeRows();
  Page page;
  if (rows.empty()) {
    page.Text(tree.root().children.empty() ? "No samples." : "No function has 1% of the cost; choose one first.");
    return page;
  }
  page.AddTable({{"share", true}, {"function, and its callers outward", false}}, std::move(rows));
  page.Notes(tree.Notes());
  return page;
}

}  // namespace memd

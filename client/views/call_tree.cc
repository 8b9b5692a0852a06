#include "client/views/call_tree.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/string_pool.h"
#include "client/render/estimates.h"
#include "client/render/ledger_text.h"
#include "profile/analysis/rows.h"
#include "profile/schema/stack_text.h"

namespace memd {

absl::Status CheckHasStacks(const v1::Source& source) {
  if (source.abilities().stacks()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "these samples (", source.abilities().title(), ") have no call stacks; ",
      source.recording().empty() ? "start memd with --stacks" : "record with `perf record --call-graph dwarf`",
      ". Arm SPE never has them, but the timer does"));
}

absl::StatusOr<CallTree> CallTree::Ask(const v1::QueryRequest& query, Direction direction, Backend& backend) {
  CallTree tree;
  std::vector<Node>& nodes = tree.nodes_;
  StringPool names;
  absl::flat_hash_map<std::pair<size_t, int64_t>, size_t> children;  // By parent and name.
  const auto take = [&](const TypedRow& row) {
    std::vector<absl::string_view> path = FramesOf(row["stack"]);
    if (path.front() == kTruncatedFrame) tree.truncated_ += row.measures();
    if (direction == Direction::kCallers) std::ranges::reverse(path);
    if (direction == Direction::kCallees) path.insert(path.begin(), row["workload"]);
    size_t at = 0;
    nodes[at].measures += row.measures();
    for (const absl::string_view name : path) {
      const auto [child, is_new] = children.try_emplace({at, names.Intern(name)}, nodes.size());
      if (is_new) {
        nodes[at].children.push_back(child->second);
        nodes.push_back({std::string(name)});
      }
      at = child->second;
      nodes[at].measures += row.measures();
    }
  };
  const absl::string_view keys = direction == Direction::kCallees ? "workload,stack" : "stack";
  ASSIGN_OR_RETURN(tree.summary_, AskRows(backend, WithOnlyKeys(query, keys), take));
  RETURN_IF_ERROR(CheckHasStacks(tree.summary_.source()));
  for (Node& node : nodes)
    std::ranges::stable_sort(node.children, std::greater(), [&](size_t child) { return nodes[child].measures.rank(); });
  return tree;
}

std::vector<std::string> CallTree::Notes() const {
  std::vector<std::string> notes;
  if (truncated_.samples > 0) {
    notes.push_back(absl::StrCat(kTruncatedFrame, " stands for outer callers that could not be found (",
                                 ShareText(truncated_.CostShare(root().measures), /*max_decimals=*/1),
                                 " of the cost)."));
  }
  for (const std::string& line : BasisLines(summary_)) notes.push_back(line + ".");
  return notes;
}

}  // namespace memd

// The stacks of an answer, merged into a tree.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/query/backend.h"
#include "profile/schema/measures.h"

namespace memd {

// Fails, and says how to get them, unless the source has stacks.
absl::Status CheckHasStacks(const v1::Source& source);

class CallTree {
 public:
  enum class Direction : uint8_t {
    kCallees,  // Workloads come first, and then each stack from its outermost function inward.
    kCallers,  // Sampled functions come first, and then their callers outward.
  };
  struct Node {
    std::string name;
    Measures measures = {};             // With those of its children.
    std::vector<size_t> children = {};  // Costliest first.
  };

  // Takes the times and filters of `query`.
  static absl::StatusOr<CallTree> Ask(const v1::QueryRequest& query, Direction direction, Backend& backend);

  // It has no name, and all the samples.
  const Node& root() const { return nodes_.front(); }
  const Node& operator[](size_t index) const { return nodes_[index]; }
  const v1::Summary& summary() const { return summary_; }
  // What to know when reading it, in sentences.
  std::vector<std::string> Notes() const;

 private:
  std::vector<Node> nodes_{1};
  v1::Summary summary_;
  Measures truncated_;
};

}  // namespace memd

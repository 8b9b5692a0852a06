#include "decoders/topology.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace memd {
namespace {

constexpr uint64_t kMaxBlocks = uint64_t{1} << 24;

void Assign(std::vector<int16_t>& nodes, uint64_t index, uint32_t node) {
  if (index >= nodes.size()) nodes.resize(index + 1, -1);
  nodes[index] = static_cast<int16_t>(node);
}

}  // namespace

std::optional<std::vector<uint32_t>> ParseCpuList(absl::string_view text) {
  std::vector<uint32_t> cpus;
  for (const absl::string_view range : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
    uint32_t first = 0;
    uint32_t last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last)) return std::nullopt;
    if (first > last || last >= kMaxCpus || cpus.size() >= kMaxCpus) return std::nullopt;
    for (uint32_t cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

void Topology::AddCpu(uint32_t node, uint32_t cpu) {
  if (node >= kMaxNodes) return;
  if (cpu < kMaxCpus) Assign(cpu_nodes_, cpu, node);
  nodes_with_cpus_.insert(node);
}

void Topology::AddMemoryBlock(uint32_t node, uint64_t block) {
  if (node >= kMaxNodes) return;
  if (block < kMaxBlocks) Assign(block_nodes_, block, node);
  nodes_with_memory_.insert(node);
}

std::vector<std::string> Topology::NodesWithoutCpus() const {
  std::vector<std::string> nodes;
  for (const uint32_t node : nodes_with_memory_) {
    if (!nodes_with_cpus_.empty() && !nodes_with_cpus_.contains(node)) nodes.push_back(std::to_string(node));
  }
  return nodes;
}

}  // namespace memd

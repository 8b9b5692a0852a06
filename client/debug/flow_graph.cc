#include "client/debug/flow_graph.h"

#include <algorithm>
#include <utility>

#include "decoders/instructions/code_region.h"

namespace memd {
namespace {

using instructions::CodeRegion;
using instructions::Flow;
using Block = FlowGraph::Block;

// It bounds the memory that one function takes, to about 100 MiB. Only generated code comes near it.
constexpr uint64_t kMaxFunctionBytes = 1 << 20;

bool GoesOn(Flow flow) { return FallsThrough(flow) || flow == Flow::kCall; }

class Builder {
 public:
  Builder(instructions::InstructionSet& set, const CallingConvention& convention, const DebugFile& file)
      : set_(set), convention_(convention), file_(file) {}

  void Decode(Interval range) {
    const Bytes code = file_.Read(range.begin, range.end - range.begin);
    const size_t first = graph_.steps.size();
    constexpr size_t kUsualBytes = 4;  // Of an instruction.
    if (first == 0) graph_.steps.reserve(code.size() / kUsualBytes);
    for (size_t at = 0; at < code.size();) {
      const uint8_t bytes = set_.Scan(code.subspan(at)).bytes;
      graph_.steps.push_back(bytes == 0 ? MachineStep{.address = range.begin + at, .flow = Flow::kStop}
                                        : StepOf(set_, code.subspan(at, bytes), range.begin + at));
      at += bytes == 0 ? set_.alignment() : bytes;
    }
    if (first == graph_.steps.size()) return;
    range_starts_.push_back(first);
    const std::span<const MachineStep> added = std::span(graph_.steps).subspan(first);
    if (std::ranges::count(added, Flow::kIndirectJump, &MachineStep::flow) > 0) NoteCases(code, added);
  }

  FlowGraph Finish(uint64_t entry) && {
    if (graph_.steps.empty()) return {};
    CutIntoBlocks();
    Link();
    Order(BlockAt(entry).value_or(0));
    return std::move(graph_);
  }

 private:
  void NoteCases(Bytes code, std::span<const MachineStep> steps) {
    const uint64_t start = steps[0].address;
    const CodeRegion region =
        CodeRegion::OfFunction(set_, {code.begin(), code.end()}, start, [&](uint64_t address, std::span<uint8_t> into) {
          const Bytes read = file_.Read(address, into.size());
          std::ranges::copy(read, into.begin());
          return read.size();
        });
    for (const MachineStep& step : steps.subspan(1)) {
      if (std::ranges::count(region.JumpsTo(step.address - start), CodeRegion::kElsewhere) > 0)
        jump_targets_.push_back(step.address);
    }
  }

  std::optional<size_t> StepAt(uint64_t address) const {
    const size_t index = graph_.IndexOf(address);
    return index < graph_.steps.size() && graph_.steps[index].address == address ? std::optional(index) : std::nullopt;
  }

  std::optional<size_t> BlockAt(uint64_t address) const {
    const std::optional<size_t> step = StepAt(address);
    if (!step) return std::nullopt;
    return std::ranges::upper_bound(blocks_, *step, {}, &Block::begin) - blocks_.begin() - 1;
  }

  void CutIntoBlocks() {
    const std::vector<MachineStep>& steps = graph_.steps;
    graph_.is_jumped_to.resize(steps.size());
    const auto mark = [&](uint64_t target) {
      if (const std::optional<size_t> index = StepAt(target)) graph_.is_jumped_to[*index] = true;
    };
    std::ranges::for_each(jump_targets_, mark);
    for (const MachineStep& step : steps) {
      if (HasTarget(step.flow)) mark(step.target);
    }
    for (size_t i = 0; i < steps.size(); ++i) {
      if (graph_.is_jumped_to[i] || StartsRange(i) || !GoesOn(steps[i - 1].flow) || HasTarget(steps[i - 1].flow))
        blocks_.push_back({.begin = i});
      blocks_.back().end = i + 1;
    }
  }

  bool StartsRange(size_t step) const { return std::ranges::binary_search(range_starts_, step); }

  // An indirect jump is a call to another function if the block gives up the stack frame first.
  bool LeavesFrame(const Block& block) const {
    return std::ranges::any_of(StepsOf(block), [&](const MachineStep& step) {
      return std::ranges::any_of(step.writes, [&](const MachineStep::Write& write) {
        return write.reg == convention_.stack_pointer && static_cast<int64_t>(write.value.constant) > 0;
      });
    });
  }

  std::span<const MachineStep> StepsOf(const Block& block) const {
    return std::span(graph_.steps).subspan(block.begin, block.end - block.begin);
  }

  // Every indirect jump leads to one empty block, and that one to every case.
  void Link() {
    Block cases{graph_.steps.size(), graph_.steps.size()};
    for (const uint64_t target : jump_targets_) cases.successors.push_back(BlockAt(target).value_or(0));
    for (size_t i = 0; i < blocks_.size(); ++i) {
      Block& block = blocks_[i];
      const MachineStep& last = graph_.steps[block.end - 1];
      if (GoesOn(last.flow) && i + 1 < blocks_.size() && !StartsRange(block.end)) block.successors.push_back(i + 1);
      if (const std::optional<size_t> target = HasTarget(last.flow) ? BlockAt(last.target) : std::nullopt)
        block.successors.push_back(*target);
      if (last.flow == Flow::kIndirectJump && !LeavesFrame(block)) block.successors.push_back(blocks_.size());
    }
    blocks_.push_back(std::move(cases));
  }

  // Appends the blocks that `root` leads to, each after those that it leads to.
  void Search(size_t root, std::vector<bool>& is_seen, std::vector<size_t>& finished) {
    blocks_[root].is_entry = true;
    is_seen[root] = true;
    std::vector<std::pair<size_t, size_t>> stack = {{root, 0}};
    while (!stack.empty()) {
      const auto [block, tried] = stack.back();
      if (tried == blocks_[block].successors.size()) {
        finished.push_back(block);
        stack.pop_back();
        continue;
      }
      ++stack.back().second;
      const size_t next = blocks_[block].successors[tried];
      ++blocks_[next].predecessors;
      if (!is_seen[next]) stack.emplace_back(next, 0);
      is_seen[next] = true;
    }
  }

  // Padding that nothing leads to is left out, or it would wipe out what is known in the block after it.
  void Order(size_t entry) {
    std::vector<bool> is_seen(blocks_.size());
    std::vector<size_t> order;
    Search(entry, is_seen, order);
    for (size_t i = 0; i < blocks_.size(); ++i) {
      const auto is_padding = [](const MachineStep& step) { return step.flow == Flow::kPadding; };
      if (!is_seen[i] && !std::ranges::all_of(StepsOf(blocks_[i]), is_padding)) Search(i, is_seen, order);
    }
    std::ranges::reverse(order);
    std::vector<size_t> position(blocks_.size());
    for (size_t i = 0; i < order.size(); ++i) position[order[i]] = i;
    for (const size_t each : order) {
      for (size_t& next : graph_.blocks.emplace_back(std::move(blocks_[each])).successors) next = position[next];
    }
  }

  instructions::InstructionSet& set_;
  const CallingConvention& convention_;
  const DebugFile& file_;
  FlowGraph graph_;
  std::vector<size_t> range_starts_;
  std::vector<uint64_t> jump_targets_;  // Those in jump tables.
  std::vector<Block> blocks_;           // By address.
};

}  // namespace

FlowGraph FlowGraph::Of(instructions::InstructionSet& set, const CallingConvention& convention, const DebugFile& file,
                        std::vector<Interval> ranges, uint64_t entry) {
  std::ranges::sort(ranges, {}, &Interval::begin);
  Builder builder(set, convention, file);
  uint64_t end = 0;
  uint64_t room = kMaxFunctionBytes;
  for (const Interval range : ranges) {
    if (range.begin < end || range.end - range.begin > room) return {};
    end = range.end;
    room -= range.end - range.begin;
    builder.Decode(range);
  }
  return std::move(builder).Finish(entry);
}

size_t FlowGraph::IndexOf(uint64_t address) const {
  return std::ranges::lower_bound(steps, address, {}, &MachineStep::address) - steps.begin();
}

std::vector<bool> FlowGraph::BlocksWith(std::span<const uint64_t> addresses) const {
  std::vector<bool> has_one(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (blocks[i].begin == blocks[i].end) continue;
    const auto next = std::ranges::lower_bound(addresses, steps[blocks[i].begin].address);
    has_one[i] = next != addresses.end() && *next <= steps[blocks[i].end - 1].address;
  }
  return has_one;
}

std::vector<bool> FlowGraph::LeadingTo(std::vector<bool> is_chosen) const {
  std::vector<std::pair<size_t, size_t>> edges;  // From a block to one that leads to it.
  std::vector<size_t> waiting;
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (const size_t successor : blocks[i].successors) edges.emplace_back(successor, i);
    if (is_chosen[i]) waiting.push_back(i);
  }
  std::ranges::sort(edges);
  while (!waiting.empty()) {
    const auto into = std::ranges::equal_range(edges, waiting.back(), {}, &std::pair<size_t, size_t>::first);
    waiting.pop_back();
    for (const auto& [block, before] : into) {
      if (!is_chosen[before]) waiting.push_back(before);
      is_chosen[before] = true;
    }
  }
  return is_chosen;
}

}  // namespace memd

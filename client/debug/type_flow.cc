#include "client/debug/type_flow.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "client/debug/block_values.h"
#include "client/debug/flow_graph.h"
#include "client/debug/likeliest_pointee.h"
#include "client/debug/local_variables.h"
#include "decoders/instructions/planner.h"

namespace memd {
namespace {

using Block = FlowGraph::Block;
using Kind = DataType::Kind;

// Real functions settle after each block has run a few times. One that takes more than this gets no names.
constexpr size_t kMaxRunsPerBlock = 64;
// After `alloca` or an alignment, the stack pointer is at an unknown distance from the frame address. It is then given
// a distance of its own, a multiple of this, which is far from that of any variable.
constexpr uint64_t kFrameSpacing = uint64_t{1} << 32;

// Constructors and destructors come in variants whose names differ in one digit, and GCC's clones have a suffix.
bool IsSameFunction(absl::string_view a, absl::string_view b) {
  a = a.substr(0, a.find('.'));
  b = b.substr(0, b.find('.'));
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  if (in_a == a.end() || in_b == b.end()) return a.size() == b.size();
  const bool is_variant = in_a != a.begin() && (in_a[-1] == 'C' || in_a[-1] == 'D');
  return is_variant && std::equal(in_a + 1, a.end(), in_b + 1, b.end());
}

bool IsMangled(absl::string_view name) { return absl::StartsWith(name, "_Z") || absl::StartsWith(name, "_R"); }

}  // namespace

// Runs the blocks until what is known at the start of each no longer changes, and then once more to name the accesses.
class TypeFlow::Function {
 public:
  Function(TypeFlow& binary, Dwarf_Die die, FlowGraph graph)
      : binary_(binary),
        rules_(binary.rules_),
        convention_(*binary.convention_),
        graph_(std::move(graph)),
        variables_(LocalVariables::Of(die, graph_, convention_, binary.index_, binary.types_, rules_)),
        // Go's calls leave only the stack and frame pointers as they are.
        preserved_(LanguageOf(die) == DW_LANG_Go ? Bit(convention_.stack_pointer) | Bit(convention_.frame_pointer)
                                                 : convention_.preserved),
        starts_(graph_.blocks.size()) {}

  // Names the accesses in the blocks that hold these addresses, or in all blocks if there are none.
  FoundByAddress Run(std::span<const uint64_t> addresses) && {
    const std::vector<bool> is_wanted =
        addresses.empty() ? std::vector<bool>(starts_.size(), true) : graph_.BlocksWith(addresses);
    if (!Settle(graph_.LeadingTo(is_wanted))) return {};
    is_naming_ = true;
    for (size_t i = 0; i < starts_.size(); ++i) {
      if (!is_wanted[i]) continue;
      BlockValues values = RunBlock(i);
      NameAgain(values);
    }
    return std::move(found_);
  }

 private:
  struct Unnamed {
    size_t step;
    size_t access;
    LinearSum address;
  };

  bool Settle(const std::vector<bool>& is_needed) {
    std::set<size_t> waiting;
    for (size_t i = 0; i < starts_.size(); ++i) {
      if (!graph_.blocks[i].is_entry || !is_needed[i]) continue;
      starts_[i].emplace();
      waiting.insert(i);
    }
    // It goes through the blocks in sweeps, so that a loop's start does not run again for each way back to it.
    size_t next = 0;
    for (size_t runs = 0; !waiting.empty(); ++runs) {
      if (runs > kMaxRunsPerBlock * starts_.size()) return false;
      const auto chosen = waiting.lower_bound(next);
      const size_t index = waiting.extract(chosen == waiting.end() ? waiting.begin() : chosen).value();
      next = index + 1;
      const FlowState end = RunBlock(index).End();
      for (const size_t successor : graph_.blocks[index].successors) {
        if (is_needed[successor] && Enter(successor, end, /*is_loop=*/successor <= index)) waiting.insert(successor);
      }
    }
    return true;
  }

  // Returns whether that changed what is known at the block's start.
  bool Enter(size_t index, const FlowState& state, bool is_loop) {
    const Block& block = graph_.blocks[index];
    std::optional<FlowState>& start = starts_[index];
    if (start && (block.predecessors > 1 || block.is_entry)) return start->Meet(state, rules_, pool_, is_loop);
    if (start == state) return false;
    start = state;
    return true;
  }

  BlockValues RunBlock(size_t index) {
    const Block& block = graph_.blocks[index];
    BlockValues values(starts_[index] ? *starts_[index] : nothing_known_, pool_);
    for (step_ = block.begin; step_ < block.end; ++step_) {
      if (step_ == block.begin && !values.FactsOf(values.Register(convention_.stack_pointer)).is_frame_slot())
        FindFrame(values);
      LearnVariables(values);
      Execute(graph_.steps[step_], values);
    }
    return values;
  }

  void FindFrame(BlockValues& values) const {
    values.Register(convention_.stack_pointer) = UnplacedFrame(values);
    const std::optional<DebugFile::FrameRule> rule = binary_.file_.FrameRuleAt(graph_.steps[step_].address);
    if (const std::optional<int> reg = rule ? convention_.FromDwarf(rule->dwarf_register) : std::nullopt)
      values.Register(*reg) = values.New(ValueFacts::InFrame(-rule->offset));
  }

  LinearSum UnplacedFrame(BlockValues& values) const {
    return values.New(ValueFacts::InFrame(-(step_ + 1) * kFrameSpacing));
  }

  // Whether the binding counts from the frame. Those are looked up by offset, since one register leads to many.
  bool IsInFrame(const Binding& binding, BlockValues& values) const {
    return !binding.reg || ((binding.reg == convention_.stack_pointer || binding.reg == convention_.frame_pointer) &&
                            values.FactsOf(values.Register(*binding.reg)).is_in_frame);
  }

  void LearnVariables(BlockValues& values) const {
    for (const uint32_t index : variables_.bindings_by_step[step_]) {
      const Binding& binding = variables_.bindings[index];
      if (binding.part == Interval{} && !IsInFrame(binding, values))
        values.Learn(values.Register(*binding.reg), binding.pointee);
    }
  }

  void AddFrameVariables(Progression address, BlockValues& values, std::vector<Pointee>& pointees) const {
    for (const uint32_t index : variables_.bindings_by_step[step_]) {
      const Binding& binding = variables_.bindings[index];
      if (!IsInFrame(binding, values)) continue;
      const ValueFacts base = binding.reg ? values.FactsOf(values.Register(*binding.reg)) : ValueFacts::InFrame(0);
      const uint64_t offset = address.offset - base.number.offset + binding.pointee.at.offset;
      const bool is_within = offset < binding.pointee.type->bytes() && binding.part.Contains(offset);
      // A pointer that has gone out of scope may point to a slot that another variable has taken since.
      if (!base.is_frame_slot() || !is_within || (!binding.is_variable && DepthOf(binding) == 0)) continue;
      pointees.push_back({binding.pointee.type, {offset, address.stride}, Pointee::Count::kOne});
    }
  }

  int DepthOf(const Binding& binding) const { return variables_.DepthAt(binding, graph_.steps[step_].address); }

  DataAccess Likeliest(std::span<const Pointee> pointees, uint64_t bytes) {
    const Pointee* chosen = LikeliestPointee(pointees, bytes, rules_, [&](const DataType& type) {
      int depth = 0;
      for (const uint32_t index : variables_.bindings_by_step[step_]) {
        const Binding& binding = variables_.bindings[index];
        if (binding.pointee.type->IsSame(type)) depth = std::max(depth, DepthOf(binding));
      }
      return depth;
    });
    if (chosen == nullptr) return {.bytes = bytes};
    return {.paths = &rules_.PathsOf(*chosen, bytes),
            .bytes = bytes,
            .array = chosen->count == Pointee::Count::kMany ? chosen->source : nullptr};
  }

  DataAccess Locate(const ValueFacts& address, uint64_t bytes, BlockValues& values) {
    // A smaller stride may hide a pointer of unknown type, and the constant is then only an offset.
    if (!address.is_in_frame && (address.number.is_exact() || address.number.stride >= kPointerBytes)) {
      if (DataAccess global = binary_.OfGlobal(address.number, bytes); global.paths != nullptr) return global;
    }
    std::vector<Pointee> pointees(address.pointees.begin(), address.pointees.end());
    if (address.is_in_frame) AddFrameVariables(address.number, values, pointees);
    return Likeliest(pointees, bytes);
  }

  std::optional<Pointee> PointeeAt(const ValueFacts& address, BlockValues& values) {
    return rules_.PointeeAt(Locate(address, kPointerBytes, values));
  }

  LinearSum Load(const LinearSum& from, BlockValues& values) {
    const ValueFacts address = values.FactsOf(from);
    if (address.is_constant()) {
      if (const std::optional<uint64_t> linked = binary_.file_.LinkedAddressAt(address.number.offset))
        return {.constant = *linked};
    }
    const std::optional<LinearSum> slot =
        address.is_frame_slot() ? values.Slot(static_cast<int64_t>(address.number.offset)) : std::nullopt;
    LinearSum loaded = slot ? *slot : values.New({});
    if (const std::optional<Pointee> pointee = PointeeAt(address, values)) values.Learn(loaded, *pointee);
    return loaded;
  }

  void Store(const MachineStep::Access& access, const ValueFacts& address, BlockValues& values) {
    const auto offset = static_cast<int64_t>(address.number.offset);
    if (address.is_frame_slot() && access.kind.bytes != 0 && !access.kind.is_repeated) {
      values.ForgetSlots(offset, static_cast<int64_t>(address.number.offset + access.kind.bytes));
    } else if (address.is_in_frame) {
      values.ForgetSlots(offset);
    }
    for (size_t i = 0; i < access.stored.size(); ++i) {
      const LinearSum stored = Substitute(access.stored[i], values);
      const Addend start{&address, 1};
      const ValueFacts word = SumOf({&start, 1}, i * kPointerBytes);
      if (word.is_frame_slot()) {
        values.SetSlot(static_cast<int64_t>(word.number.offset), stored);
      } else if (values.FactsOf(stored).is_unknown()) {
        if (const std::optional<Pointee> pointee = PointeeAt(word, values)) values.Learn(stored, *pointee);
      }
    }
  }

  // A sum of the step's values, as one of the block's.
  LinearSum Substitute(const LinearSum& sum, BlockValues& values) const {
    LinearSum result{.constant = sum.constant};
    for (const LinearSum::Term& term : sum.terms) {
      result.Add(term.value < MachineStep::kFirstTemporary ? values.Register(static_cast<int>(term.value))
                                                           : temporaries_[term.value - MachineStep::kFirstTemporary],
                 term.factor, term.is_narrow);
    }
    constexpr size_t kMaxTerms = 4;  // More than an address needs, while a hash function can add up hundreds.
    return result.terms.size() <= kMaxTerms ? result : values.New(values.FactsOf(result));
  }

  LinearSum Compute(const MachineStep::Temporary& temporary, BlockValues& values) {
    if (temporary.kind == MachineStep::Temporary::kUnknown) return values.New({});
    LinearSum first = Substitute(temporary.first, values);
    if (temporary.kind == MachineStep::Temporary::kLoaded) return Load(first, values);
    // arm64 multiplies an index by a size that it has put in a register.
    LinearSum second = Substitute(temporary.second, values);
    if (!values.FactsOf(second).is_constant()) std::swap(first, second);
    const ValueFacts factor = values.FactsOf(second);
    if (!factor.is_constant()) return values.New({});
    LinearSum product;
    product.Add(first, factor.number.offset);
    return product;
  }

  void Execute(const MachineStep& step, BlockValues& values) {
    temporaries_.clear();
    for (const MachineStep::Temporary& each : step.temporaries) temporaries_.push_back(Compute(each, values));
    for (size_t i = 0; i < step.accesses.size(); ++i) {
      const MachineStep::Access& access = step.accesses[i];
      const bool writes = access.kind.op == Op::kStore || access.kind.is_locked;
      if (!writes && !is_naming_) continue;
      const LinearSum address = Substitute(access.address, values);
      if (is_naming_) Name(i, address, values);
      if (writes) Store(access, values.FactsOf(address), values);
    }
    if (step.callee) return Call(values.FactsOf(Substitute(*step.callee, values)), values);

    absl::InlinedVector<LinearSum, 2> results;
    for (const MachineStep::Write& write : step.writes) {
      LinearSum& result = results.emplace_back(Substitute(write.value, values));
      if (!write.alternative) continue;
      const ValueFacts other = values.FactsOf(Substitute(*write.alternative, values));
      result = values.New(rules_.Either(values.FactsOf(result), other, /*is_loop=*/false));
    }
    for (size_t i = 0; i < results.size(); ++i) Write(step.writes[i].reg, std::move(results[i]), values);
  }

  void Write(int reg, LinearSum sum, BlockValues& values) const {
    const ValueFacts facts = values.FactsOf(sum);
    const auto offset = static_cast<int64_t>(facts.number.offset);
    // On x86-64 a frame pointer points to its own saved value, and anything else in that register is some variable.
    const bool sets_frame_pointer =
        reg == convention_.frame_pointer && (convention_.return_address_bytes == 0 ||
                                             -facts.number.offset == convention_.return_address_bytes + kPointerBytes);
    if (reg == convention_.stack_pointer) {
      if (!facts.is_frame_slot()) sum = UnplacedFrame(values);
    } else if (facts.is_in_frame && !sets_frame_pointer) {
      values.Expose(offset);
    }
    values.Register(reg) = std::move(sum);
  }

  const DataType* FunctionAt(const ValueFacts& callee) {
    if (const auto named = variables_.callees.find(step_); named != variables_.callees.end())
      return &binary_.types_.Get(named->second);
    if (callee.is_constant() && !binary_.IsFolded(callee.number.offset)) {
      const std::optional<Dwarf_Die> die = binary_.index_.FunctionAt(callee.number.offset);
      return die ? &binary_.types_.Get(*die) : nullptr;
    }
    const bool is_function = callee.pointees.size() == 1 && callee.pointees[0].type->kind() == Kind::kFunction;
    return is_function ? callee.pointees[0].type : nullptr;
  }

  void Call(const ValueFacts& callee, BlockValues& values) {
    values.ForgetExposedSlots();
    for (int reg = 0; reg < convention_.registers; ++reg) {
      if ((preserved_ & Bit(reg)) == 0) values.Register(reg) = values.New({});
    }
    const DataType* function = FunctionAt(callee);
    if (function == nullptr) return;
    // A struct of one word, such as an iterator, is returned like the pointer in it.
    const DataType& result = function->target();
    if (result.bytes() != kPointerBytes || result.has_destructor()) return;
    if (const std::optional<Pointee> pointee = rules_.PointeeIn(result, 0))
      values.Learn(values.Register(convention_.result), *pointee);
  }

  void Name(size_t index, const LinearSum& address, BlockValues& values) {
    const MachineStep& step = graph_.steps[step_];
    const instructions::AccessKind& kind = step.accesses[index].kind;
    const DataAccess data = Locate(values.FactsOf(address), kind.is_masked ? 0 : kind.bytes, values);
    found_[step.address].push_back({kind, data});
    if (data.paths == nullptr) unnamed_.push_back({step_, index, address});
  }

  // New memory often gets its first values before it is given to a variable or stored in a member.
  void NameAgain(BlockValues& values) {
    for (const Unnamed& each : std::exchange(unnamed_, {})) {
      step_ = each.step;
      DataAccess& data = found_[graph_.steps[step_].address][each.access].data;
      data = Likeliest(values.FactsOf(each.address).pointees, data.bytes);
    }
  }

  TypeFlow& binary_;
  FactRules& rules_;
  const CallingConvention& convention_;
  const FlowGraph graph_;
  const LocalVariables variables_;
  const uint64_t preserved_;
  const FlowState nothing_known_;
  FactPool pool_;
  std::vector<std::optional<FlowState>> starts_;  // For each block; nothing until it is reached.

  size_t step_ = 0;  // The one that is running.
  std::vector<LinearSum> temporaries_;
  bool is_naming_ = false;
  std::vector<Unnamed> unnamed_;  // In the block that is running.
  FoundByAddress found_;
};

TypeFlow::TypeFlow(DebugFile& file, DwarfIndex& index, TypeTable& types)
    : file_(file),
      index_(index),
      types_(types),
      rules_(types),
      convention_(file.header().e_ident[EI_DATA] == ELFDATA2LSB && file.header().e_ident[EI_CLASS] == ELFCLASS64
                      ? CallingConvention::Of(file.header().e_machine)
                      : nullptr) {}

DataAccess TypeFlow::OfGlobal(Progression address, uint64_t bytes) {
  const std::optional<DwarfIndex::Placed> variable = index_.VariableNear(address.offset);
  if (!variable) return {};
  const DataType& type = types_.DeclaredFor(variable->die);
  address.offset -= variable->begin;
  if (address.offset >= type.bytes()) return {};
  const MemberPaths& paths = rules_.PathsOf({&type, address}, bytes);
  if (paths.empty() && !address.is_exact()) return {};
  return {paths.empty() ? nullptr : &paths, bytes, variable->die};
}

DataAccess TypeFlow::OfInstruction(uint64_t address, Op op) {
  const std::optional<Dwarf_Die> function = index_.FunctionAt(address);
  if (!function) return {};
  const auto [entry, is_new] = functions_.try_emplace(function->addr);
  Followed& followed = entry->second;
  if (is_new || !(followed.only_for.empty() || std::ranges::binary_search(followed.only_for, address)))
    followed = Follow(*function, /*only_for_expected=*/is_new && expected_.contains(address));
  const FoundByAddress& all = followed.found;
  const auto found = all.find(address);
  if (found == all.end()) return {};
  // `add [rdi], eax` is listed as a store, and may be sampled as a load. But a plain load never stores.
  const bool is_alone = found->second.size() == 1;
  const auto matches = [&](const Found& each) {
    if (op == Op::kStore) return each.kind.op == Op::kStore || each.kind.is_locked;
    return is_alone || each.kind.op == op;
  };
  if (std::ranges::count_if(found->second, matches) != 1) return {};
  return std::ranges::find_if(found->second, matches)->data;
}

// A compiler or linker may keep one copy of two functions that differ only in their types.
bool TypeFlow::IsFolded(uint64_t entry) {
  const std::span<const DebugFile::Symbol> symbols = file_.FunctionsStartingAt(entry);
  return std::ranges::any_of(symbols, [&](const DebugFile::Symbol& each) {
    return IsMangled(each.name) && IsMangled(symbols[0].name) && !IsSameFunction(each.name, symbols[0].name);
  });
}

TypeFlow::Followed TypeFlow::Follow(Dwarf_Die function, bool only_for_expected) {
  if (convention_ == nullptr) return {};
  if (set_ == nullptr) set_ = instructions::OpenInstructionSet(convention_->architecture).value_or(nullptr);
  const std::vector<Interval> ranges = RangesOf(function);
  if (set_ == nullptr || ranges.empty() || IsFolded(ranges[0].begin)) return {};
  // Compilers list the part with the entry first.
  FlowGraph graph = FlowGraph::Of(*set_, *convention_, file_, ranges, ranges[0].begin);
  if (graph.steps.empty()) return {};
  std::vector<uint64_t> only_for;
  for (const Interval range : ranges) {
    if (only_for_expected)
      only_for.insert(only_for.end(), expected_.lower_bound(range.begin), expected_.lower_bound(range.end));
  }
  std::ranges::sort(only_for);
  return {Function(*this, function, std::move(graph)).Run(only_for), std::move(only_for)};
}

}  // namespace memd

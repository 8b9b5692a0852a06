#include "client/debug/local_variables.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace memd {
namespace {

using Expression = std::span<const Dwarf_Op>;

// It bounds the memory that one function takes, to 64 MiB. Variables beyond it are left out.
constexpr size_t kMaxBindingSteps = 16 << 20;

// A location of the few forms that matter here: a register or the canonical frame address, plus a constant.
struct Location {
  std::optional<int> reg = {};
  uint64_t offset = 0;
  bool is_value = false;  // That sum is the variable's value. Else it is its address.
};

std::optional<uint64_t> ConstantOf(const Dwarf_Op& operation) {
  if (operation.atom >= DW_OP_lit0 && operation.atom <= DW_OP_lit31) return operation.atom - DW_OP_lit0;
  const bool is_constant = operation.atom >= DW_OP_const1u && operation.atom <= DW_OP_consts;
  return is_constant ? std::optional(operation.number) : std::nullopt;
}

// Takes the additions of constants from the start of `rest`.
uint64_t TakeOffset(Expression& rest) {
  for (uint64_t offset = 0;;) {
    const std::optional<uint64_t> constant = rest.size() >= 2 ? ConstantOf(rest[0]) : std::nullopt;
    if (!rest.empty() && rest[0].atom == DW_OP_plus_uconst) {
      offset += rest[0].number;
      rest = rest.subspan(1);
    } else if (constant && (rest[1].atom == DW_OP_plus || rest[1].atom == DW_OP_minus)) {
      offset += rest[1].atom == DW_OP_plus ? *constant : -*constant;
      rest = rest.subspan(2);
    } else {
      return offset;
    }
  }
}

bool IsFromGcc(Dwarf_Die die) {
  Dwarf_Die unit;
  return dwarf_diecu(&die, &unit, nullptr, nullptr) != nullptr && absl::StartsWith(NameOf(unit, DW_AT_producer), "GNU");
}

// As a whole word.
bool Mentions(absl::string_view text, absl::string_view name) {
  const auto is_in_word = [&](size_t at) {
    return at < text.size() && (absl::ascii_isalnum(text[at]) || text[at] == '_');
  };
  for (size_t at = text.find(name); at != absl::string_view::npos; at = text.find(name, at + 1)) {
    if (!is_in_word(at - 1) && !is_in_word(at + name.size())) return true;
  }
  return false;
}

class Reader {
 public:
  Reader(const FlowGraph& graph, const CallingConvention& convention, DwarfIndex& index, TypeTable& types,
         FactRules& rules)
      : graph_(graph), convention_(convention), index_(index), types_(types), rules_(rules) {}

  LocalVariables Read(Dwarf_Die function) && {
    frame_base_ = Parse(ExpressionAt(function, DW_AT_frame_base));
    found_.bindings_by_step.resize(graph_.steps.size());
    may_be_folded_ = IsFromGcc(function);
    ReadFunction(function, 1);
    return std::move(found_);
  }

 private:
  void ReadFunction(Dwarf_Die die, int depth) {
    const Dwarf_Die origin = may_be_folded_ ? OriginOf(die) : die;
    if (may_be_folded_ && index_.IsInLibrary(origin)) {
      library_callers_.push_back(index_.QualifiedName(origin));
      ReadScope(die, depth);
      library_callers_.pop_back();
    } else {
      std::vector<std::string> outer = std::exchange(library_callers_, {});
      ReadScope(die, depth);
      library_callers_ = std::move(outer);
    }
  }

  // GCC keeps one of two instances of a template that compile to the same code, and then inlines that one for both.
  // So `vector<Order>` may seem to call `fill<Trade*>`. A library knows the program's types only from its template
  // arguments, which shows this.
  bool IsFromOtherInstance(const DataType& pointee) const {
    const DataType* type = &pointee;
    for (int depth = 0; depth < kMaxDieDepth && type->is_pointer(); ++depth) type = &type->target();
    if (library_callers_.size() < 2 || type->kind() != DataType::Kind::kStruct || type->is_library()) return false;
    return !std::ranges::all_of(library_callers_,
                                [&](const std::string& name) { return Mentions(name, type->name()); });
  }

  void ReadScope(Dwarf_Die die, int depth) {
    const size_t scope = found_.scopes.size();
    found_.scopes.push_back({RangesOf(die), library_callers_.empty() ? depth : 0});
    ForEachChild(die, [&](Dwarf_Die& child) {
      const int tag = TagOf(child);
      if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) ReadVariable(child, scope);
      if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) ReadCall(child, tag == DW_TAG_call_site);
      if (tag == DW_TAG_lexical_block && depth < kMaxDieDepth) ReadScope(child, depth + 1);
      if (tag == DW_TAG_inlined_subroutine && depth < kMaxDieDepth) ReadFunction(child, depth + 1);
    });
  }

  void ReadCall(Dwarf_Die call, bool is_standard) {
    const std::optional<Dwarf_Die> callee = DieAt(call, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin);
    Dwarf_Attribute attribute;
    Dwarf_Addr returns_to = 0;
    dwarf_formaddr(dwarf_attr(&call, is_standard ? DW_AT_call_return_pc : DW_AT_low_pc, &attribute), &returns_to);
    if (callee && TagOf(*callee) == DW_TAG_subprogram && returns_to != 0)
      found_.callees[graph_.IndexOf(returns_to) - 1] = *callee;
  }

  void ReadVariable(Dwarf_Die die, size_t scope) {
    Dwarf_Attribute location;
    if (dwarf_attr(&die, DW_AT_location, &location) == nullptr) return;
    Dwarf_Addr base = 0;
    Interval range;
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    for (ptrdiff_t next = 0;
         (next = dwarf_getlocations(&location, next, &base, &range.begin, &range.end, &operations, &count)) > 0;) {
      const size_t first = found_.bindings.size();
      ReadPieces(die, {operations, count}, scope);
      const bool is_for_whole_scope = range == Interval{};
      for (const Interval each : is_for_whole_scope ? std::span(found_.scopes[scope].ranges) : std::span(&range, 1))
        Attach(first, each);
    }
  }

  void ReadPieces(Dwarf_Die variable, Expression rest, size_t scope) {
    for (uint64_t offset = 0; !rest.empty();) {
      const auto piece = std::ranges::find(rest, DW_OP_piece, &Dwarf_Op::atom);
      const Interval part{offset, piece == rest.end() ? Interval{}.end : offset + piece->number};
      if (const std::optional<Location> location = Parse({rest.begin(), piece})) Bind(variable, *location, part, scope);
      if (piece == rest.end()) return;
      rest = {piece + 1, rest.end()};
      offset = part.end;
    }
  }

  void Bind(Dwarf_Die variable, const Location& location, Interval part, size_t scope) {
    const DataType& type = types_.DeclaredFor(variable);
    if (IsFromOtherInstance(type)) return;
    if (!location.is_value) {
      const Pointee itself{&type, {part.begin - location.offset, 0}, Pointee::Count::kOne};
      found_.bindings.push_back({location.reg, itself, part, scope, /*is_variable=*/true});
      return;
    }
    std::optional<Pointee> pointee = rules_.PointeeIn(type, part.begin);
    if (!pointee || part.end - part.begin < kPointerBytes) return;
    if (NameOf(variable) == "this") pointee->count = Pointee::Count::kOne;
    pointee->at.offset -= location.offset;
    found_.bindings.push_back({.reg = location.reg, .pointee = *pointee, .scope = scope});
  }

  // GCC gives an empty range to a variable that lives only between two instructions, as an inlined getter's `this`
  // does. That says nothing about the other ways to the second instruction.
  void Attach(size_t first_binding, Interval range) {
    if (first_binding == found_.bindings.size()) return;
    const size_t begin = graph_.IndexOf(range.begin);
    size_t end = graph_.IndexOf(range.end);
    if (range.begin == range.end && begin < graph_.steps.size() && !graph_.is_jumped_to[begin]) ++end;
    for (size_t step = begin; step < end && attached_ < kMaxBindingSteps; ++step) {
      for (size_t each = first_binding; each < found_.bindings.size(); ++each, ++attached_)
        found_.bindings_by_step[step].push_back(each);
    }
  }

  std::optional<Location> ParseStart(const Dwarf_Op& first) const {
    const auto in = [&](uint64_t number, uint64_t offset, bool is_value) {
      const std::optional<int> reg = convention_.FromDwarf(number);
      return reg ? std::optional(Location{reg, offset, is_value}) : std::nullopt;
    };
    if (first.atom >= DW_OP_reg0 && first.atom <= DW_OP_reg31) return in(first.atom - DW_OP_reg0, 0, true);
    if (first.atom >= DW_OP_breg0 && first.atom <= DW_OP_breg31)
      return in(first.atom - DW_OP_breg0, first.number, false);
    if (first.atom == DW_OP_regx) return in(first.number, 0, true);
    if (first.atom == DW_OP_bregx) return in(first.number, first.number2, false);
    if (first.atom == DW_OP_call_frame_cfa) return Location{};
    if (first.atom == DW_OP_fbreg && frame_base_) return Location{frame_base_->reg, frame_base_->offset + first.number};
    return std::nullopt;
  }

  std::optional<Location> Parse(Expression expression) const {
    std::optional<Location> location = expression.empty() ? std::nullopt : ParseStart(expression[0]);
    if (!location) return std::nullopt;
    expression = expression.subspan(1);
    location->offset += TakeOffset(expression);
    if (expression.size() == 1 && expression[0].atom == DW_OP_stack_value) {
      location->is_value = true;
    } else if (!expression.empty()) {
      return std::nullopt;
    }
    return location;
  }

  const FlowGraph& graph_;
  const CallingConvention& convention_;
  DwarfIndex& index_;
  TypeTable& types_;
  FactRules& rules_;
  std::optional<Location> frame_base_;
  bool may_be_folded_ = false;
  // The names of the library's functions around the scope that is being read, up to the nearest one of the program's.
  std::vector<std::string> library_callers_;
  size_t attached_ = 0;
  LocalVariables found_;
};

}  // namespace

LocalVariables LocalVariables::Of(Dwarf_Die function, const FlowGraph& graph, const CallingConvention& convention,
                                  DwarfIndex& index, TypeTable& types, FactRules& rules) {
  return Reader(graph, convention, index, types, rules).Read(function);
}

int LocalVariables::DepthAt(const Binding& binding, uint64_t address) const {
  const Scope& scope = scopes[binding.scope];
  const bool is_within = std::ranges::any_of(scope.ranges, [&](Interval range) { return range.Contains(address); });
  return is_within ? scope.depth : 0;
}

}  // namespace memd

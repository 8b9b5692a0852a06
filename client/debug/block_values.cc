#include "client/debug/block_values.h"

#include <algorithm>

namespace memd {
namespace {

// A block remembers what it learned about this many sums. It bounds the time that a very long block takes.
constexpr size_t kMaxSums = 32;

bool MeetAll(FlowState::Known& own, const FlowState::Known& other, FactRules& rules, bool is_loop) {
  bool has_changed = false;
  auto theirs = other.begin();
  for (auto& [key, facts] : own) {
    while (theirs != other.end() && theirs->first < key) ++theirs;
    const bool is_in_both = theirs != other.end() && theirs->first == key;
    if (is_in_both && theirs->second == facts) continue;
    ValueFacts both = is_in_both ? rules.Either(facts, theirs->second, is_loop) : ValueFacts{};
    has_changed |= both != facts;
    facts = std::move(both);
  }
  std::erase_if(own, [](const auto& entry) { return entry.second.is_unknown(); });
  return has_changed;
}

bool IsOneValue(const LinearSum::Terms& terms) {
  return terms.size() == 1 && terms[0].factor == 1 && !terms[0].is_narrow;
}

bool Has(const LinearSum::Terms& terms, const LinearSum::Term& term) { return std::ranges::count(terms, term) > 0; }

}  // namespace

bool FlowState::Meet(const FlowState& other, FactRules& rules, bool is_loop) {
  bool has_changed = other.first_exposed < first_exposed;
  first_exposed = std::min(first_exposed, other.first_exposed);
  has_changed |= MeetAll(registers, other.registers, rules, is_loop);
  has_changed |= MeetAll(slots, other.slots, rules, is_loop);
  return has_changed;
}

BlockValues::BlockValues(const FlowState& start)
    : values_(instructions::kGeneralRegisters), first_exposed_(start.first_exposed) {
  for (size_t reg = 0; reg < registers_.size(); ++reg) registers_[reg] = LinearSum::Of(reg);
  for (const auto& [reg, facts] : start.registers) values_[reg] = facts;
  for (const auto& [offset, facts] : start.slots) slots_.emplace_hint(slots_.end(), offset, New(facts));
}

FlowState BlockValues::End() const {
  FlowState end;
  end.first_exposed = first_exposed_;
  const auto keep = [&](int64_t key, const LinearSum& sum, FlowState::Known& known) {
    if (ValueFacts facts = FactsOf(sum); !facts.is_unknown()) known.emplace_back(key, std::move(facts));
  };
  for (int reg = 0; reg < std::ssize(registers_); ++reg) keep(reg, registers_[reg], end.registers);
  for (const auto& [offset, sum] : slots_) keep(offset, sum, end.slots);
  return end;
}

LinearSum BlockValues::New(ValueFacts facts) {
  values_.push_back(std::move(facts));
  return LinearSum::Of(values_.size() - 1);
}

ValueFacts BlockValues::FactsOf(const LinearSum& sum) const {
  if (IsOneValue(sum.terms) && sum.constant == 0) return values_[sum.terms[0].value];
  static const ValueFacts& unknown = *new ValueFacts;
  absl::InlinedVector<Addend, 4> addends;
  const auto known = std::find_if(sums_.rbegin(), sums_.rend(), [&](const auto& each) {
    return std::ranges::all_of(each.first, [&](const LinearSum::Term& term) { return Has(sum.terms, term); });
  });
  if (known != sums_.rend()) addends.push_back({&known->second, 1});
  for (const LinearSum::Term& term : sum.terms) {
    if (known != sums_.rend() && Has(known->first, term)) continue;
    const ValueFacts& facts = values_[term.value];
    const bool is_cut_pointer = term.is_narrow && (facts.is_in_frame || !facts.pointees.empty());
    addends.push_back({is_cut_pointer ? &unknown : &facts, term.factor});
  }
  return SumOf(addends, sum.constant);
}

void BlockValues::Learn(const LinearSum& sum, const Pointee& pointee) {
  if (sum.terms.empty()) return;
  const Pointee without_constant = pointee.Plus({-sum.constant, 0});
  if (IsOneValue(sum.terms)) return values_[sum.terms[0].value].Learn(without_constant);
  auto known = std::ranges::find(sums_, sum.terms, [](const auto& each) -> const auto& { return each.first; });
  if (known == sums_.end()) {
    ValueFacts facts = FactsOf({sum.terms});
    if (sums_.size() == kMaxSums) sums_.erase(sums_.begin());
    known = sums_.emplace(sums_.end(), sum.terms, std::move(facts));
  }
  known->second.Learn(without_constant);
}

const LinearSum* BlockValues::Slot(int64_t offset) const {
  const auto found = slots_.find(offset);
  return found == slots_.end() ? nullptr : &found->second;
}

void BlockValues::ForgetSlots(int64_t begin, int64_t end) {
  auto each = slots_.lower_bound(begin);
  while (each != slots_.begin() && static_cast<uint64_t>(begin) - std::prev(each)->first < kPointerBytes) --each;
  while (each != slots_.end() && each->first < end) each = slots_.erase(each);
}

}  // namespace memd

#include "client/debug/block_values.h"

#include <algorithm>
#include <span>

namespace memd {
namespace {

// A block remembers what it learned about this many sums. It bounds the time that a very long block takes.
constexpr size_t kMaxSums = 32;

constexpr size_t kFirstSlotValue = instructions::kGeneralRegisters;

bool MeetAll(FlowState::Known& own, const FlowState::Known& other, FactRules& rules, FactPool& pool, bool is_loop) {
  bool has_changed = false;
  auto theirs = other.begin();
  for (auto& [key, facts] : own) {
    while (theirs != other.end() && theirs->first < key) ++theirs;
    const bool is_in_both = theirs != other.end() && theirs->first == key;
    if (is_in_both && theirs->second == facts) continue;
    const ValueFacts* both = is_in_both ? pool.Intern(rules.Either(*facts, *theirs->second, is_loop)) : pool.unknown();
    has_changed |= both != facts;
    facts = both;
  }
  if (has_changed) std::erase_if(own, [](const auto& entry) { return entry.second->is_unknown(); });
  return has_changed;
}

bool IsOneValue(const LinearSum::Terms& terms) {
  return terms.size() == 1 && terms[0].factor == 1 && !terms[0].is_narrow;
}

bool Has(const LinearSum::Terms& terms, const LinearSum::Term& term) { return std::ranges::count(terms, term) > 0; }

}  // namespace

bool FlowState::Meet(const FlowState& other, FactRules& rules, FactPool& pool, bool is_loop) {
  bool has_changed = other.first_exposed < first_exposed;
  first_exposed = std::min(first_exposed, other.first_exposed);
  has_changed |= MeetAll(registers, other.registers, rules, pool, is_loop);
  if (slots == other.slots) return has_changed;
  const auto both = std::make_shared<Known>(*slots);
  if (!MeetAll(*both, *other.slots, rules, pool, is_loop)) return has_changed;
  slots = *both == *other.slots ? other.slots : both;
  return true;
}

bool FlowState::operator==(const FlowState& other) const {
  return first_exposed == other.first_exposed && registers == other.registers &&
         (slots == other.slots || *slots == *other.slots);
}

const std::shared_ptr<const FlowState::Known>& FlowState::NoSlots() {
  static const auto& none = *new std::shared_ptr<const Known>(std::make_shared<Known>());
  return none;
}

BlockValues::BlockValues(const FlowState& start, FactPool& pool)
    : pool_(pool),
      first_slots_(start.slots),
      is_overwritten_(start.slots->size()),
      first_exposed_(start.first_exposed) {
  constexpr size_t kUsualNewValues = 32;
  values_.reserve(kFirstSlotValue + start.slots->size() + kUsualNewValues);
  values_.resize(kFirstSlotValue, pool.unknown());
  for (size_t reg = 0; reg < registers_.size(); ++reg) registers_[reg].terms.push_back(LinearSum::TermOf(reg));
  for (const auto& [reg, facts] : start.registers) values_[reg] = facts;
  for (const auto& [offset, facts] : *start.slots) values_.push_back(facts);
}

FlowState BlockValues::End() const {
  FlowState end{.registers = {}, .slots = SlotsAtEnd(), .first_exposed = first_exposed_};
  end.registers.reserve(registers_.size());
  for (int reg = 0; reg < std::ssize(registers_); ++reg) {
    if (const ValueFacts* facts = InternedFactsOf(registers_[reg]); !facts->is_unknown())
      end.registers.emplace_back(reg, facts);
  }
  return end;
}

std::shared_ptr<const FlowState::Known> BlockValues::SlotsAtEnd() const {
  if (!has_changed_first_slots_ && new_slots_.empty()) return first_slots_;
  const FlowState::Known& first = *first_slots_;
  FlowState::Known slots;
  slots.reserve(first.size() + new_slots_.size());
  size_t next = 0;
  const auto keep_first_slots = [&](size_t until) {
    for (; next < until; ++next) {
      if (is_overwritten_[next] == 0) slots.emplace_back(first[next].first, values_[kFirstSlotValue + next]);
    }
  };
  for (const auto& [offset, sum] : new_slots_) {
    keep_first_slots(FirstSlotFrom(offset));
    if (const ValueFacts* facts = InternedFactsOf(sum); !facts->is_unknown()) slots.emplace_back(offset, facts);
  }
  keep_first_slots(first.size());
  return slots == first ? first_slots_ : std::make_shared<const FlowState::Known>(std::move(slots));
}

LinearSum BlockValues::New(const ValueFacts& facts) {
  values_.push_back(pool_.Intern(facts));
  return LinearSum::Of(values_.size() - 1);
}

const ValueFacts* BlockValues::InternedFactsOf(const LinearSum& sum) const {
  return IsOneValue(sum.terms) && sum.constant == 0 ? values_[sum.terms[0].value] : pool_.Intern(FactsOf(sum));
}

ValueFacts BlockValues::FactsOf(const LinearSum& sum) const {
  if (IsOneValue(sum.terms) && sum.constant == 0) return *values_[sum.terms[0].value];
  absl::InlinedVector<Addend, 4> addends;
  const auto known = std::find_if(sums_.rbegin(), sums_.rend(), [&](const auto& each) {
    return std::ranges::all_of(each.first, [&](const LinearSum::Term& term) { return Has(sum.terms, term); });
  });
  if (known != sums_.rend()) addends.push_back({&known->second, 1});
  for (const LinearSum::Term& term : sum.terms) {
    if (known != sums_.rend() && Has(known->first, term)) continue;
    const ValueFacts& facts = *values_[term.value];
    const bool is_cut_pointer = term.is_narrow && (facts.is_in_frame || !facts.pointees.empty());
    addends.push_back({is_cut_pointer ? pool_.unknown() : &facts, term.factor});
  }
  return SumOf(addends, sum.constant);
}

void BlockValues::Learn(const LinearSum& sum, const Pointee& pointee) {
  if (sum.terms.empty()) return;
  const Pointee without_constant = pointee.Plus({-sum.constant, 0});
  if (IsOneValue(sum.terms)) {
    const ValueFacts*& known = values_[sum.terms[0].value];
    ValueFacts facts = *known;
    facts.Learn(without_constant);
    if (facts == *known) return;
    known = pool_.Intern(facts);
    has_changed_first_slots_ |= sum.terms[0].value - kFirstSlotValue < first_slots_->size();
    return;
  }
  auto known = std::ranges::find(sums_, sum.terms, [](const auto& each) -> const auto& { return each.first; });
  if (known == sums_.end()) {
    ValueFacts facts = FactsOf({sum.terms});
    if (sums_.size() == kMaxSums) sums_.erase(sums_.begin());
    known = sums_.emplace(sums_.end(), sum.terms, std::move(facts));
  }
  known->second.Learn(without_constant);
}

size_t BlockValues::FirstSlotFrom(int64_t offset) const {
  const FlowState::Known& first = *first_slots_;
  return std::ranges::lower_bound(first, offset, {}, &FlowState::Known::value_type::first) - first.begin();
}

std::optional<LinearSum> BlockValues::Slot(int64_t offset) const {
  if (const auto found = new_slots_.find(offset); found != new_slots_.end()) return found->second;
  const size_t index = FirstSlotFrom(offset);
  const bool is_known = index < first_slots_->size() && (*first_slots_)[index].first == offset;
  return is_known && is_overwritten_[index] == 0 ? std::optional(LinearSum::Of(kFirstSlotValue + index)) : std::nullopt;
}

void BlockValues::SetSlot(int64_t offset, LinearSum sum) {
  const size_t index = FirstSlotFrom(offset);
  if (index < first_slots_->size() && (*first_slots_)[index].first == offset) Overwrite(index, index + 1);
  new_slots_[offset] = std::move(sum);
}

void BlockValues::ForgetSlots(int64_t begin, int64_t end) {
  // A slot that starts less than a word before `begin` overlaps too.
  constexpr auto kOverhang = static_cast<int64_t>(kPointerBytes - 1);
  begin = std::max(begin, std::numeric_limits<int64_t>::min() + kOverhang) - kOverhang;
  if (begin >= end) return;
  new_slots_.erase(new_slots_.lower_bound(begin), new_slots_.lower_bound(end));
  Overwrite(FirstSlotFrom(begin), FirstSlotFrom(end));
}

void BlockValues::Overwrite(size_t begin, size_t end) {
  std::ranges::fill(std::span(is_overwritten_).subspan(begin, end - begin), 1);
  has_changed_first_slots_ |= begin < end;
}

}  // namespace memd

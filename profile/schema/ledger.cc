#include "profile/schema/ledger.h"

namespace memd {

v1::Ledger& operator+=(v1::Ledger& sum, const v1::Ledger& more) {
  const auto& reflection = *v1::Ledger::GetReflection();
  for (int i = 0; i < v1::Ledger::descriptor()->field_count(); ++i) {
    const auto* field = v1::Ledger::descriptor()->field(i);
    reflection.SetUInt64(&sum, field, reflection.GetUInt64(sum, field) + reflection.GetUInt64(more, field));
  }
  return sum;
}

std::vector<std::pair<std::string, uint64_t>> Counters(const v1::Ledger& ledger) {
  std::vector<std::pair<std::string, uint64_t>> counters;
  for (int i = 0; i < v1::Ledger::descriptor()->field_count(); ++i) {
    const auto* field = v1::Ledger::descriptor()->field(i);
    counters.emplace_back(field->name(), v1::Ledger::GetReflection()->GetUInt64(ledger, field));
  }
  return counters;
}

}  // namespace memd

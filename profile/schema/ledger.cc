#include "profile/schema/ledger.h"

#include <algorithm>

namespace memd {
namespace {

// As many as a window keeps exact totals for.
constexpr size_t kMaxTimedWorkloads = 256;

template <typename Visit>
void ForEachCounter(Visit visit) {
  for (int i = 0; i < v1::Ledger::descriptor()->field_count(); ++i) {
    const auto* field = v1::Ledger::descriptor()->field(i);
    if (!field->is_map()) visit(field);
  }
}

void KeepBusiestWorkloads(v1::Ledger& ledger) {
  if (ledger.cpu_ns_by_workload().size() <= kMaxTimedWorkloads) return;
  std::vector<std::pair<uint64_t, std::string>> ranked;
  for (const auto& [workload, cpu_ns] : ledger.cpu_ns_by_workload()) ranked.emplace_back(cpu_ns, workload);
  std::ranges::nth_element(ranked, ranked.begin() + kMaxTimedWorkloads, std::greater());
  for (size_t i = kMaxTimedWorkloads; i < ranked.size(); ++i)
    ledger.mutable_cpu_ns_by_workload()->erase(ranked[i].second);
}

}  // namespace

v1::Ledger& operator+=(v1::Ledger& sum, const v1::Ledger& more) {
  const auto& reflection = *v1::Ledger::GetReflection();
  ForEachCounter([&](const auto* field) {
    reflection.SetUInt64(&sum, field, reflection.GetUInt64(sum, field) + reflection.GetUInt64(more, field));
  });
  for (const auto& [workload, cpu_ns] : more.cpu_ns_by_workload())
    (*sum.mutable_cpu_ns_by_workload())[workload] += cpu_ns;
  KeepBusiestWorkloads(sum);
  return sum;
}

std::vector<std::pair<std::string, uint64_t>> Counters(const v1::Ledger& ledger) {
  std::vector<std::pair<std::string, uint64_t>> counters;
  ForEachCounter([&](const auto* field) {
    counters.emplace_back(field->name(), v1::Ledger::GetReflection()->GetUInt64(ledger, field));
  });
  return counters;
}

}  // namespace memd

#include "profile/explain/find_faults.h"

#include <map>
#include <tuple>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "profile/explain/sites.h"

namespace memd {
namespace {

// A fault takes 1 to 5 µs, so this many take a few percent of a CPU.
constexpr double kLeastFaultsPerSecond = 10'000;
// In percent of the workload's faults.
constexpr double kLeastFaultPercent = 10;
// Below this, a mapping has too few huge pages in it to be worth the advice.
constexpr uint64_t kLeastBytesForHugePages = 32 << 20;
constexpr uint64_t kSmallestPageBytes = 4096;

struct Faults {
  Measures all;
  // Those in large mappings, and how many pages these have.
  Measures in_large_mappings;
  std::map<std::pair<std::string, uint64_t>, uint64_t> large_pages;  // By pid and size.
};

// Memory that is filled once takes a fault for each page. More than that means that it is given back and taken again.
bool IsFirstTouch(const Faults& faults) {
  uint64_t pages = 0;
  for (const auto& [mapping, count] : faults.large_pages) pages += count;
  return faults.in_large_mappings.AccessShare(faults.all).value >= 50 &&
         faults.in_large_mappings.Accesses().low() <= static_cast<double>(pages);
}

const char* AdviceFor(bool wants_huge_pages, bool is_file) {
  if (wants_huge_pages) return "Use huge pages: call madvise(MADV_HUGEPAGE) on this memory before it is first touched.";
  if (is_file) return "Keep the file mapped instead of mapping it again, or map it with MAP_POPULATE.";
  return "Reuse memory instead of giving it back to the kernel: keep buffers and processes alive, or raise malloc's "
         "M_MMAP_THRESHOLD and M_TRIM_THRESHOLD.";
}

}  // namespace

absl::StatusOr<Findings> FindFaults(const Survey& survey) {
  const auto is_storm = [&](const Measures& faults) {
    return faults.Accesses(survey.seconds()).value >= kLeastFaultsPerSecond;
  };
  const std::vector<std::string> workloads = survey.WorkloadsWith(
      [&](const Activity& each) { return is_storm(each.all) ? survey.CostOf(each.all) : Cost(); }, kLeastFaultPercent);
  Findings findings;
  if (workloads.empty()) return findings;

  // By workload, mapping and kind of memory.
  using Id = std::tuple<std::string, std::string, std::string>;
  const auto ask = [&](absl::string_view keys, absl::FunctionRef<void(const Id&, const TypedRow&)> take) {
    const v1::QueryRequest query = WithKeys(survey.QueryBy("workload,dso_daddr,data_kind"), keys);
    return AskRows(survey.backend(), NarrowedTo(query, "workload", workloads),
                   [&](const TypedRow& row) { take({row["workload"], row["dso_daddr"], row["data_kind"]}, row); })
        .status();
  };
  std::map<Id, Faults> mappings;
  std::map<Id, FunctionCosts> functions;
  RETURN_IF_ERROR(ask("pid,mapping_size", [&](const Id& id, const TypedRow& row) {
    Faults& faults = mappings[id];
    faults.all += row.measures();
    const uint64_t bytes = row.Number("mapping_size").value_or(0);
    if (bytes < kLeastBytesForHugePages) return;
    faults.in_large_mappings += row.measures();
    faults.large_pages[{row["pid"], bytes}] = bytes / kSmallestPageBytes;
  }));
  RETURN_IF_ERROR(
      ask("symbol", [&](const Id& id, const TypedRow& row) { functions[id][row["symbol"]] += row.measures(); }));

  for (const auto& [id, faults] : mappings) {
    const auto& [workload, mapping, memory_kind] = id;
    const Cost cost = survey.CostOf(faults.all);
    if (!is_storm(faults.all) || !survey.Matters(workload, cost, kLeastFaultPercent)) continue;
    const bool is_file = memory_kind == "file";
    const bool wants_huge_pages = !is_file && IsFirstTouch(faults);
    Finding& finding = findings.emplace_back(
        survey.NewFinding(wants_huge_pages ? kind::kHugePages : kind::kPageFaults, workload, cost));
    finding.set_where(mapping);
    finding.set_what(absl::StrFormat(
        "%s %.0f page faults a second.",
        wants_huge_pages ? "Filling a large mapping one small page at a time takes" : "This memory takes",
        faults.all.Accesses(survey.seconds()).value));
    finding.set_advice(AdviceFor(wants_huge_pages, is_file));
    SetConfidence(Evidence::kInferred, "the kernel counted the faults, but not the time that they took", finding);
    finding.set_command(
        survey.CommandFor(EvidenceCommand("report --sort symbol,dso_daddr,mapping_size"), workload).text());
    AddFunctions(functions[id], finding);
  }
  return findings;
}

}  // namespace memd

#include "profile/explain/find_misses.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "profile/analysis/locality.h"
#include "profile/analysis/regions.h"
#include "profile/explain/sites.h"

namespace memd {
namespace {

// In percent of the workload's cost. Every program misses the caches now and then.
constexpr double kLeastMissPercent = 10;
// Huge pages take no change to the code, so less is worth a finding.
constexpr double kLeastTranslationPercent = 2;

// By workload, and by variable or else mapping.
using DataId = std::pair<std::string, std::string>;

// The cache misses on one variable or mapping.
struct Misses {
  std::string mapping;
  Measures all;
  Measures remote;
  Measures with_tlb_miss;
  std::map<std::pair<std::string, std::string>, Measures> remote_by_nodes;  // The thread's, and the page's.
  bool has_cxl = false;
  FunctionCosts functions;
  Votes footprint;
};

// The TLB misses in those of a workload's mappings of one name that huge pages would help.
struct SmallPages {
  Cost cost;
  std::string memory_kind;
  bool knows_page_size = false;
};

// A daemon has the nodes in one table and the functions in another, and each has more samples than the table with both.
absl::Status AskMisses(const Survey& survey, const std::vector<std::string>& workloads, std::map<DataId, Misses>& out) {
  const auto ask = [&](absl::string_view keys, absl::FunctionRef<void(const TypedRow&, Misses&)> take) {
    v1::QueryRequest query = survey.QueryBy(absl::StrCat(
        "workload,dso_daddr,symbol_daddr,op,", survey.is_cpu_time() ? "footprint," : "mem,hops,snoop,", keys));
    query = KeptToMisses(NarrowedTo(std::move(query), "workload", workloads), survey.abilities());
    return AskRows(survey.backend(), query,
                   [&](const TypedRow& row) {
                     if (MissesCaches(row))
                       take(row, out[{row["workload"], DataName(row["symbol_daddr"], row["dso_daddr"])}]);
                   })
        .status();
  };
  RETURN_IF_ERROR(ask("tlb,cpu_node,data_node", [](const TypedRow& row, Misses& misses) {
    misses.mapping = row["dso_daddr"];
    misses.all += row.measures();
    misses.footprint.Add(row["footprint"], row.measures().accesses);
    if (row.access().tlb == Tlb::kMiss) misses.with_tlb_miss += row.measures();
    if (!IsFromMemory(row) || IsLocal(row)) return;
    misses.remote += row.measures();
    misses.remote_by_nodes[{row["cpu_node"], row["data_node"]}] += row.measures();
    misses.has_cxl |= row.access().level == Level::kCxl;
  }));
  return ask("symbol", [](const TypedRow& row, Misses& misses) { misses.functions[row["symbol"]] += row.measures(); });
}

absl::Status AskSmallPages(const Survey& survey, const std::vector<std::string>& workloads,
                           std::map<DataId, SmallPages>& out) {
  ASSIGN_OR_RETURN(Regions regions,
                   Regions::Ask(NarrowedTo(survey.QueryBy(""), "workload", workloads), survey.backend()));
  for (const auto& [id, region] : regions.each) {
    const auto& [host, workload, pid, mapping, memory_kind, size] = id;
    if (!absl::StartsWith(region.Advice(regions.ProcessOf(id), survey.abilities(), memory_kind), "try")) continue;
    v1::TlbReport::Region layout;
    region.WriteLayout(layout);
    const bool has_latency = survey.total().scaled_weight > 0;
    SmallPages& pages = out[{workload, mapping}];
    // A recording sums the cycles of translation only for this question, so its total is the one to go by.
    const Estimate share = region.MissCost(FromProto(regions.summary.total()), survey.abilities()).first;
    pages.cost += has_latency ? Cost{survey.Rescaled(share, regions.summary), region.misses().kept_samples()}
                              : survey.CostOf(region.misses());
    pages.memory_kind = memory_kind;
    pages.knows_page_size |= layout.has_page_size();
  }
  return absl::OkStatus();
}

std::string HugePageAdvice(const std::string& memory_kind) {
  if (memory_kind == "file") return "Copy the file's hot part into anonymous memory that has huge pages.";
  if (memory_kind == "shm") {
    return "Give the shared memory huge pages: map it with MAP_HUGETLB, or set "
           "/sys/kernel/mm/transparent_hugepage/shmem_enabled to advise and call madvise(MADV_HUGEPAGE).";
  }
  return "Use huge pages: call madvise(MADV_HUGEPAGE) on this memory. If it comes from glibc's malloc, it is enough to "
         "set GLIBC_TUNABLES=glibc.malloc.hugetlb=1.";
}

bool IsCopy(absl::string_view symbol) {
  return absl::StrContains(symbol, "memmove") || absl::StrContains(symbol, "memcpy") ||
         absl::StrContains(symbol, "memset");
}

class Writer {
 public:
  Writer(const Survey& survey, const DataId& id, const Misses& misses) : survey_(survey), id_(id), misses_(misses) {}

  Finding CacheMisses(const Cost& cost) const {
    Finding finding = Start(kind::kCacheMisses, cost, "report --sort symbol,dso_daddr,symbol_daddr," + ClassKey());
    finding.set_what(MissText() + ".");
    finding.set_advice(
        !finding.sites().empty() && IsCopy(finding.sites(0).symbol())
            ? "Copy less: pass references, move the data in smaller pieces that stay in the cache, or "
              "work in place."
            : "Touch less memory, or touch it in order: shrink the elements, keep the hot ones together, "
              "or prefetch the next one while working on this one.");
    finding.set_may_be_layout(true);
    SetMissConfidence(finding);
    return finding;
  }

  // `has_cache_misses` means that `cost` is that of the cache misses, most of which missed the TLB too.
  Finding HugePages(const Cost& cost, const SmallPages& pages, bool has_cache_misses) const {
    Finding finding = Start(kind::kHugePages, cost, "tlb");
    finding.set_what(has_cache_misses
                         ? absl::StrCat(MissText(), pages.knows_page_size ? ". The pages are small, so they" : ". They",
                                        " miss the TLB too.")
                         : "Accesses miss the TLB, and wait for the page tables to be read.");
    finding.set_advice(HugePageAdvice(pages.memory_kind));
    finding.set_may_be_layout(has_cache_misses);
    if (survey_.is_cpu_time()) {
      SetMissConfidence(finding);
    } else if (pages.knows_page_size) {
      SetConfidence(Evidence::kMeasured, "the hardware saw the TLB misses", finding);
    } else {
      SetConfidence(Evidence::kInferred, "the hardware saw the TLB misses, but the pages may be huge already", finding);
    }
    return finding;
  }

  Finding RemoteMemory(const Cost& cost) const {
    Finding finding = Start(kind::kRemoteMemory, cost, "numa");
    const auto& [nodes, costliest] =
        *std::ranges::max_element(misses_.remote_by_nodes, {}, [](const auto& each) { return each.second.rank(); });
    // Pages and threads are simply on different nodes if three quarters of the remote cost goes one way.
    const bool is_one_way =
        IsKnown(nodes.first) && IsKnown(nodes.second) && costliest.CostShare(misses_.remote).value >= 75;
    finding.set_what(absl::StrFormat(
        "%.0f%% of the cache misses go to %s%s.", misses_.remote.AccessShare(misses_.all).value,
        misses_.has_cxl ? "CXL memory or another NUMA node" : "the memory of another NUMA node",
        is_one_way ? absl::StrCat(", mostly from threads on node ", nodes.first, " to pages on node ", nodes.second)
                   : ""));
    finding.set_advice(
        is_one_way ? absl::StrCat("Put the pages where the threads run, as with `numactl --cpunodebind=", nodes.first,
                                  " --membind=", nodes.first, "`, or move them now with `migratepages`.")
                   : "Run one instance on each node with `numactl --cpunodebind=N --membind=N`, or let each thread be "
                     "the first to touch the data that it will use.");
    SetMissConfidence(finding);
    return finding;
  }

 private:
  Finding Start(absl::string_view kind, const Cost& cost, const std::string& command) const {
    Finding finding = survey_.NewFinding(kind, id_.first, cost);
    finding.set_where(id_.second);
    finding.set_command(survey_.CommandFor(EvidenceCommand(command), id_.first).text());
    AddFunctions(misses_.functions, finding);
    return finding;
  }

  std::string ClassKey() const { return survey_.is_cpu_time() ? "footprint" : "mem"; }

  std::string MissText() const {
    if (survey_.is_cpu_time())
      return absl::StrCat("Accesses miss the caches, since they are spread over as much as ",
                          misses_.footprint.Winner(), " of data");
    const std::optional<Estimate> mean = misses_.all.MeanLatency();
    return absl::StrCat("Accesses miss the caches",
                        mean ? absl::StrFormat(" and wait %.0f cycles for memory", mean->value) : "");
  }

  void SetMissConfidence(Finding& finding) const {
    if (survey_.is_cpu_time()) {
      SetConfidence(Evidence::kInferred, "the timer sees the time and the addresses, but not the misses", finding);
    } else {
      SetConfidence(Evidence::kMeasured, "the hardware saw which memory served these accesses", finding);
    }
  }

  const Survey& survey_;
  const DataId& id_;
  const Misses& misses_;
};

// One miss can be a cache miss, a TLB miss and remote all at once. It counts for the finding with the most specific
// remedy, so that one problem gives one finding.
void AddFindings(const Survey& survey, const DataId& id, const Misses& misses, const SharingFindings& sharing,
                 std::map<DataId, SmallPages>& small_pages, Findings& findings) {
  const std::string& workload = id.first;
  const Writer writer(survey, id, misses);
  const auto contended = sharing.other_chip_loads.find(id);
  if (contended != sharing.other_chip_loads.end() && 2 * contended->second > misses.all.samples) return;

  Measures rest = misses.all;
  if (survey.Matters(workload, survey.CostOf(misses.remote), kLeastMissPercent)) {
    findings.push_back(writer.RemoteMemory(survey.CostOf(misses.remote)));
    if (misses.remote.CostShare(misses.all).value >= 50) {
      // The timer cannot tell translation from the rest of a miss.
      if (survey.is_cpu_time()) small_pages.erase({workload, misses.mapping});
      return;
    }
    rest = rest.Less(misses.remote);
  }
  const Cost cost = survey.CostOf(rest);
  if (!survey.Matters(workload, cost, kLeastMissPercent)) return;
  const auto pages = small_pages.find({workload, misses.mapping});
  const bool most_miss_tlb =
      pages != small_pages.end() && (survey.is_cpu_time() ? 2 * pages->second.cost.share.value >= cost.share.value
                                                          : misses.with_tlb_miss.CostShare(misses.all).value >= 50);
  findings.push_back(most_miss_tlb ? writer.HugePages(cost, pages->second, /*has_cache_misses=*/true)
                                   : writer.CacheMisses(cost));
  if (most_miss_tlb || (survey.is_cpu_time() && pages != small_pages.end())) small_pages.erase(pages);
}

}  // namespace

absl::StatusOr<Findings> FindMisses(const Survey& survey, const SharingFindings& sharing) {
  const std::vector<std::string> missing_caches =
      survey.WorkloadsWith([&](const Activity& each) { return survey.CostOf(each.misses); }, kLeastMissPercent);
  const std::vector<std::string> missing_tlb =
      survey.is_cpu_time() ? missing_caches
                           : survey.WorkloadsWith([&](const Activity& each) { return survey.CostOf(each.tlb_misses); },
                                                  kLeastTranslationPercent);
  std::map<DataId, SmallPages> small_pages;
  if (!missing_tlb.empty()) RETURN_IF_ERROR(AskSmallPages(survey, missing_tlb, small_pages));
  std::erase_if(small_pages, [&](const auto& each) {
    return !survey.Matters(each.first.first, each.second.cost, kLeastTranslationPercent);
  });

  std::vector<std::string> workloads = missing_caches;
  for (const auto& [id, pages] : small_pages) workloads.push_back(id.first);
  std::map<DataId, Misses> misses;
  if (!workloads.empty()) RETURN_IF_ERROR(AskMisses(survey, workloads, misses));

  Findings findings;
  for (const auto& [id, each] : misses) AddFindings(survey, id, each, sharing, small_pages, findings);
  for (const auto& [id, pages] : small_pages)
    findings.push_back(Writer(survey, id, misses[id]).HugePages(pages.cost, pages, /*has_cache_misses=*/false));
  RETURN_IF_ERROR(FindMissingInstructions(survey, findings));
  return findings;
}

}  // namespace memd

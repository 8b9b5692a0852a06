#include "profile/explain/sites.h"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/list_text.h"
#include "base/short_name.h"
#include "base/status_macros.h"
#include "profile/schema/stack_text.h"

namespace memd {
namespace {

// Enough to name the code and the members that matter, and few enough to look each one up in debug information.
constexpr uint32_t kMostFunctions = 5, kMostSites = 32;
// Of the costliest rows by instruction. A function that has none among them keeps its name, and gets no source line.
constexpr uint32_t kMostInstructionRows = 2000;
// Stacks are followed outward until they part, but no further than this.
constexpr size_t kMostCallerDepth = 4;
// Stacks have parted if a second caller has this much of the cost, in percent.
constexpr double kLeastCallerShare = 10;

using WorkloadAndSymbol = std::pair<std::string, std::string>;

// A query for the given functions of the findings' workloads. Nothing if there are none.
std::optional<v1::QueryRequest> QueryForFunctions(const v1::QueryRequest& query,
                                                  const std::set<WorkloadAndSymbol>& functions) {
  if (functions.empty()) return std::nullopt;
  std::set<std::string> workloads;
  std::set<std::string> symbols;
  for (const auto& [workload, symbol] : functions) {
    workloads.insert(workload);
    symbols.insert(symbol);
  }
  return NarrowedTo(NarrowedTo(query, "workload", std::vector(workloads.begin(), workloads.end())), "symbol",
                    std::vector(symbols.begin(), symbols.end()));
}

struct Stack {
  std::vector<std::string> callers;  // Innermost first.
  Measures measures;
};

// Empty if the stacks never part and the function is the program's own, whose name says enough.
std::string CallersText(const std::vector<Stack>& stacks, bool is_library) {
  std::string direct;
  for (size_t depth = 0; depth < kMostCallerDepth; ++depth) {
    FunctionCosts callers;
    Measures all;
    for (const Stack& stack : stacks) {
      if (depth >= stack.callers.size() || !IsKnown(stack.callers[depth])) continue;
      callers[stack.callers[depth]] += stack.measures;
      all += stack.measures;
    }
    std::vector<std::pair<double, std::string>> ranked;
    for (const auto& [caller, measures] : callers) {
      const double share = measures.CostShare(all).value;
      if (share >= kLeastCallerShare) ranked.emplace_back(share, ShortName(caller));
    }
    std::ranges::sort(ranked, std::greater());
    if (ranked.empty()) break;
    if (depth == 0 && is_library) direct = ranked.front().second;
    if (ranked.size() == 1) continue;
    std::vector<std::string> names;
    for (const auto& [share, name] : ranked) names.push_back(absl::StrFormat("%s (%.0f%%)", name, share));
    return ListText(names);
  }
  return direct;
}

}  // namespace

void AddFunctions(const FunctionCosts& functions, Finding& finding) {
  Measures all;
  for (const auto& [symbol, measures] : functions) all += measures;
  for (const auto& [symbol, measures] : functions) {
    if (symbol == kFoldedText) continue;
    Site& site = *finding.add_sites();
    site.set_symbol(symbol);
    site.set_share(finding.share() * measures.CostShare(all).value / 100);
  }
  KeepTop(*finding.mutable_sites(), kMostFunctions, [](const Site& site) { return site.share(); });
}

absl::Status FindMissingInstructions(const Survey& survey, std::span<Finding> findings) {
  if (findings.empty()) return absl::OkStatus();
  std::set<std::string> workloads;
  for (const Finding& finding : findings) workloads.insert(finding.workload());
  // A filter on the functions would have the daemon demangle every name that it reads, so a limit stands in for it.
  v1::QueryRequest query = WithKeys(survey.QueryBy(kInstructionKeys), survey.is_cpu_time() ? "footprint" : "");
  query = NarrowedTo(KeptToMisses(std::move(query), survey.abilities()), "workload",
                     std::vector(workloads.begin(), workloads.end()));
  query.set_limit(kMostInstructionRows);

  struct Instructions {
    Measures all;
    std::map<std::tuple<std::string, std::string, Op>, Measures> each;  // By code, binary and operation.
  };
  std::map<WorkloadAndSymbol, Instructions> functions;
  const auto take = [&](const TypedRow& row) {
    if (!MissesCaches(row)) return;
    Instructions& function = functions[{row["workload"], row["symbol"]}];
    function.all += row.measures();
    function.each[{row["code"], row["binary"], row.access().op}] += row.measures();
  };
  RETURN_IF_ERROR(AskRows(survey.backend(), query, take).status());

  for (Finding& finding : findings) {
    google::protobuf::RepeatedPtrField<Site> sites;
    for (const Site& whole : finding.sites()) {
      const Instructions& function = functions[{finding.workload(), whole.symbol()}];
      if (function.each.empty()) *sites.Add() = whole;
      for (const auto& [place, measures] : function.each) {
        Site& site = *sites.Add() = whole;
        const auto& [code, binary, op] = place;
        site.set_code(code);
        site.set_binary(binary);
        site.set_is_store(op == Op::kStore);
        site.set_share(whole.share() * measures.CostShare(function.all).value / 100);
      }
    }
    KeepTop(sites, kMostSites, [](const Site& site) { return site.share(); });
    finding.mutable_sites()->Swap(&sites);
  }
  return absl::OkStatus();
}

absl::Status FindCallers(const Survey& survey, std::span<Finding> findings) {
  if (!survey.abilities().stacks()) return absl::OkStatus();
  std::set<WorkloadAndSymbol> wanted;
  for (const Finding& finding : findings) {
    if (const std::string symbol = CostliestFunction(finding); IsKnown(symbol))
      wanted.emplace(finding.workload(), symbol);
  }
  const std::optional<v1::QueryRequest> query = QueryForFunctions(survey.QueryBy("workload,symbol,dso,stack"), wanted);
  if (!query) return absl::OkStatus();

  std::map<WorkloadAndSymbol, std::vector<Stack>> stacks;
  std::set<WorkloadAndSymbol> in_libraries;
  const auto take = [&](const TypedRow& row) {
    std::vector<std::string> callers = absl::StrSplit(row["stack"], kFrameSeparator);
    callers.pop_back();
    std::erase(callers, kTruncatedFrame);
    std::ranges::reverse(callers);
    stacks[{row["workload"], row["symbol"]}].push_back({std::move(callers), row.measures()});
    if (row["dso"].starts_with("lib")) in_libraries.emplace(row["workload"], row["symbol"]);
  };
  // A daemon does not keep stacks together with every key that the user may have filtered on.
  if (const absl::Status asked = AskRows(survey.backend(), *query, take).status(); !absl::IsFailedPrecondition(asked))
    RETURN_IF_ERROR(asked);
  for (Finding& finding : findings) {
    const WorkloadAndSymbol function = {finding.workload(), CostliestFunction(finding)};
    finding.set_callers(CallersText(stacks[function], in_libraries.contains(function)));
  }
  return absl::OkStatus();
}

}  // namespace memd

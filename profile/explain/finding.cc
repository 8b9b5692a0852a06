#include "profile/explain/finding.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_cat.h"
#include "base/list_text.h"
#include "base/short_name.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

// With fewer, the cost may be off by a fifth or more.
constexpr uint64_t kSamplesForConfidence = 100;
// A function or member with a smaller part of a finding's cost is not named, unless it is on a contended line.
constexpr double kLeastNamedPart = 0.03;

// The name of a function that has no symbol is its binary and offset.
const std::string& FunctionName(const Site& site) {
  return IsKnown(site.symbol()) || !IsKnown(site.code()) ? site.symbol() : site.code();
}

double LeastNamedPart(const Finding& finding) {
  // The thread that writes a line may never wait for it.
  return std::ranges::any_of(finding.sites(), &Site::has_line_offset) ? 0 : kLeastNamedPart;
}

std::vector<std::string> FieldsOf(const Finding& finding) {
  std::vector<std::string> fields;
  double named = 0;
  for (const Site& site : finding.sites()) {
    if (!IsKnown(site.field()) || site.share() < LeastNamedPart(finding) * finding.share()) continue;
    named += site.share();
    if (std::ranges::count(fields, site.field()) == 0) fields.push_back(site.field());
  }
  // A few members that happen to be known must not pass for all of the data.
  return 2 * named >= finding.share() ? fields : std::vector<std::string>();
}

const char* CostName(const v1::Abilities& abilities, const Measures& total) {
  if (abilities.cost() == v1::Abilities::COST_CPU_TIME) return "CPU time";
  if (abilities.cost() == v1::Abilities::COST_FAULTS) return "page faults";
  return total.scaled_weight > 0 ? "latency" : "accesses";
}

}  // namespace

Finding NewFinding(absl::string_view kind, const std::string& workload, const Cost& cost, const v1::Summary& summary,
                   const Measures& of_workload) {
  const Measures total = FromProto(summary.total());
  Finding finding;
  finding.set_kind(std::string(kind));
  finding.set_workload(workload);
  finding.set_share(std::min(cost.share.value, 100.0));
  finding.set_share_error(cost.share.margin);
  // A line that two workloads share can cost more than all of one of them.
  const double factor = Ratio(100, of_workload.CostShare(total).value);
  finding.set_workload_share(std::min(factor * cost.share.value, 100.0));
  finding.set_workload_share_error(std::min(factor * cost.share.margin, 100.0));
  finding.set_cost(CostName(summary.source().abilities(), total));
  finding.set_samples(cost.samples);
  finding.set_where(std::string(kUnknownText));
  return finding;
}

void SetConfidence(Evidence evidence, absl::string_view how, Finding& finding) {
  constexpr const char* kNames[] = {"high", "medium", "low", "low"};
  const bool has_few = finding.samples() < kSamplesForConfidence;
  finding.set_confidence(kNames[static_cast<size_t>(evidence) + (has_few ? 1 : 0)]);
  finding.set_basis(absl::StrCat(how, has_few ? absl::StrCat(", in only ", finding.samples(), " samples") : ""));
}

void ScaleCost(double factor, Finding& finding) {
  finding.set_share(factor * finding.share());
  finding.set_share_error(factor * finding.share_error());
  finding.set_workload_share(factor * finding.workload_share());
  finding.set_workload_share_error(factor * finding.workload_share_error());
  finding.set_samples(std::llround(factor * static_cast<double>(finding.samples())));
}

void AddShare(const Finding& other, Finding& finding) {
  // The sites stand for the other's too.
  for (Site& site : *finding.mutable_sites())
    site.set_share(site.share() * (1 + Ratio(other.share(), finding.share())));
  finding.set_share(std::min(finding.share() + other.share(), 100.0));
  finding.set_share_error(std::hypot(finding.share_error(), other.share_error()));
  finding.set_samples(finding.samples() + other.samples());
  if (other.workload() != finding.workload() || !std::ranges::equal(other.hosts(), finding.hosts())) return;
  finding.set_workload_share(std::min(finding.workload_share() + other.workload_share(), 100.0));
  finding.set_workload_share_error(std::hypot(finding.workload_share_error(), other.workload_share_error()));
}

void EraseSitesIf(absl::FunctionRef<bool(const Site&)> applies, Finding& finding) {
  auto& sites = *finding.mutable_sites();
  sites.erase(std::remove_if(sites.begin(), sites.end(), applies), sites.end());
}

std::vector<FunctionCost> FunctionsOf(const Finding& finding, double least_part) {
  std::vector<FunctionCost> functions;
  double all = 0;
  for (const Site& site : finding.sites()) {
    all += site.share();
    if (!IsKnown(FunctionName(site))) continue;
    auto found = std::ranges::find(functions, site.symbol(), &FunctionCost::symbol);
    if (found == functions.end()) found = functions.insert(found, {site.symbol(), 0, &site});
    found->share += site.share();
    if (site.share() > found->costliest->share()) found->costliest = &site;
  }
  std::erase_if(functions, [&](const FunctionCost& each) { return each.share < least_part * all; });
  std::ranges::stable_sort(functions, std::greater(), &FunctionCost::share);
  return functions;
}

std::string CostliestFunction(const Finding& finding) {
  const std::vector<FunctionCost> functions = FunctionsOf(finding, 0);
  return functions.empty() ? std::string(kUnknownText) : functions.front().symbol;
}

void NameFromSites(Finding& finding) {
  KeepTop(*finding.mutable_sites(), 0,
          [](const Site& site) { return std::pair(-static_cast<int>(site.line_offset()), site.share()); });
  if (const std::vector<std::string> fields = FieldsOf(finding); !fields.empty()) finding.set_where(ListText(fields));

  std::vector<std::string> names;
  for (const FunctionCost& function : FunctionsOf(finding, LeastNamedPart(finding))) {
    const Site& site = *function.costliest;
    names.push_back(ShortName(FunctionName(site)));
    if (IsKnown(site.srcline())) absl::StrAppend(&names.back(), " (", site.srcline(), ")");
  }
  if (names.empty()) return finding.set_code(std::string(kUnknownText));
  finding.set_code(ListText(names));
  if (finding.callers().empty()) return;
  absl::StrAppend(finding.mutable_code(), names.size() == 1 ? ", called for " : "; the first is called for ",
                  finding.callers());
}

std::string DataName(const std::string& symbol_daddr, const std::string& dso_daddr) {
  if (IsKnown(symbol_daddr)) return ShortName(symbol_daddr);
  return IsKnown(dso_daddr) ? dso_daddr : std::string(kUnknownText);
}

}  // namespace memd

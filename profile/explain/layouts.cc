#include "profile/explain/layouts.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/list_text.h"
#include "base/status_macros.h"
#include "profile/analysis/member_order.h"
#include "profile/analysis/rows.h"
#include "profile/explain/evidence_command.h"

namespace memd {
namespace {

// A function with less of a finding's cost is not worth another question.
constexpr double kLeastFunctionPart = 0.2;
// In percent of the function's misses.
constexpr double kLeastTypeShare = 50;

Finding LayoutFinding(const Finding& misses, const TypeProfile& type, const MemberOrder& order) {
  Finding finding = misses;
  finding.set_kind(std::string(kind::kLayout));
  std::vector<std::string> members;
  for (const size_t member : order.hot) members.push_back(absl::StrCat(type.name, ".", type.members[member].name));
  finding.set_where(ListText(members));
  finding.set_what(
      absl::StrFormat("One function misses the caches on members that lie on %d different lines of the %d-byte %s.",
                      order.hot_lines_before, type.bytes, type.name));
  finding.set_advice(absl::StrCat(order.advice, misses.kind() == kind::kHugePages ? " Huge pages may help too." : ""));
  return finding;
}

}  // namespace

absl::StatusOr<Findings> SplitOffLayouts(TypeProfiler& types, const v1::QueryRequest& query,
                                         absl::string_view arguments, Finding& misses) {
  Findings layouts;
  const Finding whole = misses;
  double all_sites = 0;
  for (const Site& site : whole.sites()) all_sites += site.share();
  double moved = 0;
  // Members that different functions use gain nothing from lying together, so each function is asked about alone.
  for (const FunctionCost& function : FunctionsOf(whole, kLeastFunctionPart)) {
    if (!IsKnown(function.symbol) || !IsKnown(function.costliest->field())) continue;
    ASSIGN_OR_RETURN(const TypeProfiles profiles,
                     types.ProfileTypes(NarrowedTo(query, "symbol", {&function.symbol, 1}), ""));
    for (const TypeProfile& type : profiles.types) {
      const double type_share = type.total.CostShare(FromProto(profiles.summary.total())).value;
      const MemberOrder order = ProposeOrder(type, profiles.line_bytes);
      if (type_share < kLeastTypeShare || order.hot_lines_after >= order.hot_lines_before) continue;
      const double part = Ratio(function.share, all_sites) * type_share / 100;
      const auto is_own = [&](const Site& site) { return site.symbol() == function.symbol; };
      Finding only_own = whole;
      EraseSitesIf(std::not_fn(is_own), only_own);
      EraseSitesIf(is_own, misses);
      NameFromSites(only_own);
      Finding layout = LayoutFinding(only_own, type, order);
      ScaleCost(part, layout);
      layout.set_command(absl::StrCat(EvidenceCommand("layout").Word(type.name).text(), arguments));
      moved += part;
      const auto same = std::ranges::find(layouts, layout.command(), &Finding::command);
      if (same == layouts.end()) {
        layouts.push_back(std::move(layout));
      } else {
        AddShare(layout, *same);
      }
      break;
    }
  }
  if (layouts.empty()) return layouts;
  ScaleCost(std::max(1 - moved, 0.0), misses);
  misses.clear_callers();
  NameFromSites(misses);
  return layouts;
}

}  // namespace memd

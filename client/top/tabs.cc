#include "client/top/tabs.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/debug/enrich.h"
#include "client/render/ledger_text.h"
#include "client/views/breakdown.h"
#include "client/views/callers_page.h"
#include "client/views/pages.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/cpu_time.h"

namespace memd {
namespace {

constexpr uint32_t kTabRows = 20;

template <typename Report>
absl::StatusOr<Page> PageOr(const absl::StatusOr<Report>& report) {
  return report.ok() ? absl::StatusOr<Page>(PageOf(*report)) : report.status();
}

// The query for the `length` of time just before that of `query`.
v1::QueryRequest Earlier(v1::QueryRequest query, absl::Duration length) {
  *query.mutable_until() = query.since();
  if (query.since().has_time()) {
    *query.mutable_since()->mutable_time() = ToProto(FromProto(query.since().time()) - length);
  } else {
    *query.mutable_since()->mutable_ago() = ToProto(FromProto(query.since().ago()) + length);
  }
  return query;
}

absl::StatusOr<std::string> CostliestFunction(const v1::QueryRequest& query, Backend& backend) {
  std::string function;
  const auto take = [&](const TypedRow& row) {
    if (function.empty() && IsKnown(row["symbol"])) function = row["symbol"];
  };
  RETURN_IF_ERROR(AskRows(backend, WithOnlyKeys(query, "symbol"), take).status());
  if (function.empty()) return absl::NotFoundError("no function in the selection has a name");
  return function;
}

}  // namespace

absl::string_view NameOf(Tab tab) {
  constexpr absl::string_view kNames[kTabCount] = {"Findings", "Top",  "Sharing",  "Latency", "TLB",
                                                   "NUMA",     "Diff", "Annotate", "Callers"};
  return kNames[static_cast<size_t>(tab)];
}

bool CanShow(Tab tab, const v1::Abilities& abilities) {
  if (tab == Tab::kFindings || tab == Tab::kOverview || tab == Tab::kAnnotate) return true;
  if (tab == Tab::kCallers) return abilities.stacks();
  return abilities.levels() || (abilities.footprints() && tab != Tab::kLatency);
}

absl::StatusOr<Page> AskTab(Tab tab, const TabRequest& asked, DebugBackend& backend) {
  v1::AnalysisRequest request;
  *request.mutable_query() = asked.query;
  request.mutable_query()->set_limit(kTabRows);
  if (tab == Tab::kCallers) return CallersPage(asked.selection, backend);
  if (tab == Tab::kLatency) return PageOr(AnalyzeLatency(request, backend));
  if (tab == Tab::kTlb) return PageOr(AnalyzeTlb(request, backend));
  if (tab == Tab::kNuma) return PageOr(AnalyzeNuma(request, backend));
  if (tab == Tab::kSharing) {
    absl::StatusOr<v1::SharingReport> report = AnalyzeSharing(request, backend);
    if (report.ok()) Enrich(backend.keys(), *report);
    return PageOr(report);
  }
  if (tab == Tab::kAnnotate) {
    ASSIGN_OR_RETURN(*request.mutable_symbol(),
                     asked.function.empty() ? CostliestFunction(asked.selection, backend) : asked.function);
    absl::StatusOr<v1::InstructionReport> report = AnalyzeInstructions(request, backend);
    if (report.ok()) Enrich(backend.keys(), *report, /*whole=*/false);
    return PageOr(report);
  }
  if (request.query().since().kind_case() == v1::Moment::KIND_NOT_SET)
    return absl::NotFoundError("Diff compares a part of the file with the part before it, so press [ to choose one");
  v1::DiffRequest sides;
  *sides.mutable_before() = Earlier(request.query(), asked.shown_length);
  *sides.mutable_after() = request.query();
  return PageOr(AnalyzeDiff(sides, backend, backend));
}

Page HelpPage(const v1::Summary& summary) {
  Page page;
  for (const std::string& warning : Warnings(summary.source(), summary.ledger()))
    page.blocks.push_back({"Warning: " + warning, Style::kWarning});
  page.AddTable({{"key"}, {"does"}}, {{"up, down, PgUp, PgDn", "Select a row, or scroll; also k and j"},
                                      {"enter, backspace", "Drill down into the selected row, or go back"},
                                      {"d, f, c", "Show data, fields or callers in the lower list"},
                                      {"left, right", "Sort by another column"},
                                      {"0 to 8, tab", "Choose a tab; Diff compares with the time just before"},
                                      {"/", "Filter as you type; enter keeps it, escape drops it"},
                                      {"space, end", "Freeze; go to the present, or to all of a file"},
                                      {"[ and ]", "Step through history; { and } take 30 steps"}});
  const Partition& partition = Partition::Of(summary.source());
  page.Notes(std::vector{absl::StrCat(
      "SHARE is a row's percentage of all ", partition.cost_name, ", which is also what the timeline draws. ",
      IsCpuTime(summary)
          ? absl::StrCat("OF CPU is its percentage of all CPU time of its workload or process. ", kCeilingNote, " ")
          : "",
      partition.legend, " ~ marks a rough value, < an upper bound, and ? too few samples.")});
  page.Notes(SummaryLines(summary, summary.row_count()));
  return page;
}

}  // namespace memd

#include "client/views/html.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/debug/enrich.h"
#include "client/explain/findings.h"
#include "client/explain/findings_page.h"
#include "client/render/ledger_text.h"
#include "client/views/answer_columns.h"
#include "client/views/cells.h"
#include "client/views/charts.h"
#include "client/views/flame_graph.h"
#include "client/views/markup.h"
#include "client/views/pages.h"
#include "client/views/timeline_chart.h"
#include "profile/analysis/analyses.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

// The policy lets nothing run or load, whatever a name holds. The colours hold up under colour blindness.
constexpr absl::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --faint: #6b7280; --rule: #8884 }
body { font: 14px/1.5 system-ui, sans-serif; max-width: 1060px; margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: .2em } h2 { margin-top: 1.8em; border-bottom: 1px solid var(--rule) } h3 { font-size: 1em; margin-bottom: 0 }
h1, h3, p, td { overflow-wrap: anywhere } p { margin: .3em 0 }
.note, th { color: var(--faint) } .warning { border-left: 4px solid #e69f00; padding-left: .6em }
table { border-collapse: collapse; margin: .6em 0 } tr + tr { border-top: 1px solid var(--rule) }
th, td { padding: .15em 1.2em .15em 0; text-align: left } th { font-size: .8em; text-transform: uppercase }
.n { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums } td svg { width: 160px; display: block }
td:not(.n) { min-width: 7em } pre { margin: .3em 0; padding: .3em .6em; background: #8882; white-space: pre-wrap }
svg text { fill: var(--faint); font-size: 11px } svg line { stroke: var(--rule) }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: 1em } figure { margin: 0 }
figcaption { font-size: .85em } .legend span { margin-right: 1.2em; white-space: nowrap }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .3em; background: var(--c) } rect { fill: var(--c) }
.p0 { --c: #009e73 } .p1 { --c: #56b4e9 } .p2 { --c: #0072b2 } .p3 { --c: #cc79a7 }
.p4 { --c: #e69f00 } .p5 { --c: #d55e00 } .p6 { --c: #f0e442 } .p7 { --c: #999 }
@media (prefers-color-scheme: dark) { :root { --faint: #9ca3af } }
</style>
)";

constexpr absl::string_view kCodeKeys = "symbol,dso,workload";
constexpr absl::string_view kDataKeys = "dso_daddr,symbol_daddr,workload";
constexpr absl::string_view kFieldKeys = "type,field,workload";

std::string CodeKeysOf(const v1::QueryRequest& query) {
  return query.keys().empty() ? std::string(kCodeKeys) : absl::StrJoin(query.keys(), ",");
}

v1::AnalysisRequest RequestOf(const v1::QueryRequest& query) {
  v1::AnalysisRequest request;
  *request.mutable_query() = query;
  request.mutable_query()->clear_keys();
  return request;
}

// Lets a file answer all that the page asks in as few passes as it can.
void ExpectQuestions(const v1::QueryRequest& query, const Partition& partition, Backend& backend) {
  ExpectTimeline(query, partition, backend);
  for (const std::string& keys : {CodeKeysOf(query), std::string(kDataKeys), std::string(kFieldKeys)})
    backend.Expect(WithKeys(WithOnlyKeys(query, keys), partition.keys), /*slices=*/0);
  if (partition.cost != v1::Abilities::COST_LATENCY) return;
  for (const auto expect : {ExpectLatency, ExpectSharing, ExpectNuma, ExpectTlb}) expect(RequestOf(query), backend);
}

using TopRow = std::pair<Cells, Breakdown>;

// Folded rows come last, and ties go by value. A `limit` of 0 keeps all.
std::vector<TopRow> Costliest(const absl::node_hash_map<Cells, Breakdown>& by_values, size_t limit) {
  using Cost = std::pair<bool, decltype(Measures().rank())>;
  std::vector<std::pair<Cost, const Cells*>> order;
  for (const auto& [values, sums] : by_values)
    order.emplace_back(Cost(std::ranges::count(values, kFoldedText) == 0, sums.total().rank()), &values);
  const auto end = limit == 0 || limit > order.size() ? order.end() : order.begin() + static_cast<ptrdiff_t>(limit);
  std::partial_sort(order.begin(), end, order.end(), [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first > b.first : *a.second < *b.second;
  });
  std::vector<TopRow> rows;
  for (auto each = order.begin(); each != end; ++each) rows.emplace_back(*each->second, by_values.at(*each->second));
  return rows;
}

// Empty if no row names anything.
absl::StatusOr<std::string> TopRows(const v1::QueryRequest& asked, absl::string_view keys, const Partition& partition,
                                    Backend& backend) {
  const v1::QueryRequest query = WithOnlyKeys(asked, keys);
  absl::node_hash_map<Cells, Breakdown> by_values;
  Cells own_values;
  const auto take = [&](const TypedRow& row) {
    own_values.assign(row.row().values().begin(), row.row().values().begin() + query.keys_size());
    by_values[own_values].Add(partition, row);
  };
  ASSIGN_OR_RETURN(const v1::Summary summary, AskRows(backend, WithKeys(query, partition.keys), take));
  const std::vector<TopRow> ranked = Costliest(by_values, asked.limit());
  // A workload after other keys does not count, since workloads have a table of their own.
  const auto says_something = [&](const auto& entry) {
    return std::any_of(entry.first.begin(), entry.first.end() - (absl::EndsWith(keys, ",workload") ? 1 : 0), IsKnown);
  };
  if (std::ranges::none_of(ranked, says_something)) return "";

  std::optional<OwnCpuTime> own_time;
  if (IsCpuTime(summary) && !CountsWrites(summary)) {
    ASSIGN_OR_RETURN(own_time, OwnCpuTime::Ask(backend, query, summary));
  }
  AnswerColumns columns(query.keys(), summary, {.own_time = own_time ? &*own_time : nullptr});
  std::vector<Heading> headings = columns.headings();
  headings.push_back({"tlb miss", true});
  const Measures total = FromProto(summary.total());
  std::vector<Cells> rows;
  std::vector<std::string> bars;
  for (const auto& [values, sums] : ranked) {
    v1::Row row;
    row.mutable_values()->Add(values.begin(), values.end());
    *row.mutable_measures() = ToProto(sums.total());
    Cells& cells = rows.emplace_back();
    for (const absl::string_view cell : columns.Cells(row)) cells.emplace_back(cell);
    const bool tells_tlb = summary.source().abilities().tlb();
    cells.push_back(tells_tlb ? ShareText(sums.Share(static_cast<size_t>(Mix::Part::kTlbMiss), summary.source()), 1)
                              : "");
    bars.push_back(CostBar(partition, sums, total));
  }
  Page page;
  page.AddTable(std::move(headings), std::move(rows));
  std::vector<std::string> notes = columns.Notes();
  // What the columns mean is said once, under the first table.
  if (keys != "workload") std::erase_if(notes, [](const std::string& note) { return note != kBoundNote; });
  for (const std::string& line : BasisLines(summary)) notes.push_back(line + ".");
  return TableHtml(page.blocks[0], bars) + Element("p", absl::StrJoin(notes, " "), "note");
}

// A part that the source cannot tell, or that has nothing to show, is left out. One that fails says why, and the rest
// of the page stands.
template <typename Result, typename Render>
std::string Section(absl::string_view title, absl::StatusOr<Result> result, Render render) {
  if (absl::IsFailedPrecondition(result.status()) && absl::StrContains(result.status().message(), "cannot tell"))
    return "";
  const std::string body = result.ok() ? render(*result) : Element("p", result.status().message(), "warning");
  return body.empty() ? "" : absl::StrCat(Element("h2", title), "\n", body, "\n");
}

std::string AnalysisSections(const v1::AnalysisRequest& request, DebugBackend& backend) {
  const auto as_page = [](const auto& report) { return report.rows().empty() ? "" : PageHtml(PageOf(report)); };
  std::string html = Section("Latency of loads", AnalyzeLatency(request, backend), [](const v1::LatencyReport& report) {
    return report.rows().empty() ? ""
                                 : LatencyCharts(report) + Element("p", absl::StrJoin(report.notes(), " "), "note");
  });
  html += Section("Contended lines", AnalyzeSharing(request, backend), [&](v1::SharingReport& report) {
    Enrich(backend.keys(), report);
    return as_page(report);
  });
  html += Section("NUMA", AnalyzeNuma(request, backend), as_page);
  return html + Section("TLB and huge pages", AnalyzeTlb(request, backend), as_page);
}

}  // namespace

absl::StatusOr<std::string> HtmlReport(const v1::QueryRequest& query, const Address& address, DebugBackend& backend) {
  // The page has all of a recording, unless it was given times, so there is seldom a time before to compare with.
  const FindingsOptions findings{.compares = !backend.HasAddresses() || query.has_since(), .address = address};
  ExpectFindings(RequestOf(query).query(), backend, findings);
  // Only an answer tells the source, and most recordings are of a PMU.
  const Partition& guess = Partition::Of({});
  ExpectQuestions(query, guess, backend);
  ASSIGN_OR_RETURN(const v1::Summary summary,
                   AskRows(backend, WithOnlyKeys(query, ""), [](const TypedRow& /*row*/) {}));
  const std::string& host = summary.source().host();
  const std::string title = host.empty() ? "Memory profile" : "Memory profile of " + host;
  std::string html = absl::StrCat(kHead, Element("title", title), "</head><body>\n", Element("h1", title));
  for (const std::string& line : SummaryLines(summary, 0)) html += Element("p", line, "note");
  for (const std::string& warning : Warnings(summary.source(), summary.ledger()))
    html += Element("p", warning, "warning");

  // Each part covers the same time, though a daemon's goes on.
  const v1::QueryRequest pinned = OverTimeOf(summary, query);
  const Partition& partition = Partition::Of(summary.source());
  if (&partition != &guess) ExpectQuestions(pinned, partition, backend);
  const auto as_is = [](const std::string& text) { return text; };
  html += Section("Findings", AskFindings(RequestOf(pinned).query(), backend, findings),
                  [](const v1::ExplainReport& report) {
                    Page page = PageOf(report);
                    page.Notes(report.notes());
                    return PageHtml(page);
                  });
  html += Section("Cost over time", TimelineHtml(pinned, partition, backend), as_is);
  html += Section("Top workloads", TopRows(pinned, "workload", partition, backend), as_is);
  html += Section("Top code", TopRows(pinned, CodeKeysOf(query), partition, backend), as_is);
  if (summary.source().abilities().stacks()) html += Section("Call stacks", FlameGraphHtml(pinned, backend), as_is);
  html += Section("Top data", TopRows(pinned, kDataKeys, partition, backend), as_is);
  html += Section("Top fields", TopRows(pinned, kFieldKeys, partition, backend), as_is);
  if (partition.cost != v1::Abilities::COST_FAULTS) html += AnalysisSections(RequestOf(pinned), backend);
  return html + "</body></html>\n";
}

}  // namespace memd

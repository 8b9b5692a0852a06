#include "client/views/html.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "client/debug/enrich.h"
#include "client/render/ledger_text.h"
#include "client/views/cells.h"
#include "client/views/charts.h"
#include "client/views/pages.h"
#include "profile/analysis/analyses.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

constexpr uint32_t kSlices = 100;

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
svg text { fill: var(--faint); font-size: 11px } svg line { stroke: var(--rule) }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: 1em } figure { margin: 0 }
figcaption { font-size: .85em } .legend span { margin-right: 1.2em; white-space: nowrap }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .3em; background: var(--c) } rect { fill: var(--c) }
.p0 { --c: #009e73 } .p1 { --c: #56b4e9 } .p2 { --c: #0072b2 } .p3 { --c: #cc79a7 }
.p4 { --c: #e69f00 } .p5 { --c: #d55e00 } .p6 { --c: #f0e442 } .p7 { --c: #999 }
@media (prefers-color-scheme: dark) { :root { --faint: #9ca3af } }
</style>
)";

std::string Element(absl::string_view tag, absl::string_view text, absl::string_view style = "") {
  return absl::StrCat("<", tag, style.empty() ? "" : absl::StrCat(" class=\"", style, "\""), ">", EscapeHtml(text),
                      "</", tag, ">");
}

// `charts` are HTML, and go at the end of their rows.
std::string TableHtml(const Page::Block& table, const std::vector<std::string>& charts = {}) {
  std::string html = "<table><tr>";
  for (const Heading& heading : table.headings) html += Element("th", heading.name, heading.is_number ? "n" : "");
  for (size_t row = 0; row < table.rows.size(); ++row) {
    html += "</tr>\n<tr>";
    for (size_t i = 0; i < table.headings.size(); ++i)
      html += Element("td", table.rows[row][i], table.headings[i].is_number ? "n" : "");
    if (row < charts.size()) absl::StrAppend(&html, "<td>", charts[row], "</td>");
  }
  return html + "</tr></table>\n";
}

std::string PageHtml(const Page& page) {
  std::string html;
  for (const Page::Block& block : page.blocks) {
    html += block.headings.empty() ? Element(block.style == Style::kTitle ? "h3" : "p", block.text,
                                             block.style == Style::kFaint ? "note" : "")
                                   : TableHtml(block);
  }
  return html;
}

absl::StatusOr<std::string> TopRows(const v1::QueryRequest& query, absl::string_view keys, Backend& backend) {
  const Cells names = absl::StrSplit(keys, ',');
  std::map<Cells, Mix> mixes;
  const absl::StatusOr<v1::Summary> summary =
      AskRows(backend, WithKeys(WithOnlyKeys(query, keys), "mem,hops,snoop,tlb"), [&](const TypedRow& row) {
        mixes[Cells(row.row().values().begin(), row.row().values().begin() + std::ssize(names))].Add(row);
      });
  RETURN_IF_ERROR(summary.status());
  const auto share = [&](const Mix& mix) { return mix.total().CostShare(FromProto(summary->total())).value; };
  std::vector<std::pair<Cells, Mix>> ranked(mixes.begin(), mixes.end());
  std::ranges::stable_sort(ranked, std::greater(), [&](const auto& entry) { return share(entry.second); });
  if (query.limit() != 0 && ranked.size() > query.limit()) ranked.resize(query.limit());

  std::vector<Heading> headings = {{"share", true}, {"samples", true}, {"mean cycles", true}, {"tlb miss", true}};
  for (const std::string& name : names) headings.push_back({name});
  std::vector<Cells> rows;
  std::vector<std::string> bars;
  for (const auto& [values, mix] : ranked) {
    const std::optional<double> missed = ValueOf(mix.Share(Mix::Part::kTlbMiss, summary->source()));
    Cells& row = rows.emplace_back(Cells{PercentText(share(mix)), WithCommas(mix.total().samples),
                                         Tenths(ValueOf(mix.total().MeanLatency())),
                                         PercentText(missed.value_or(0), missed.has_value())});
    row.insert(row.end(), values.begin(), values.end());
    bars.push_back(LevelBar(mix));
  }
  Page page;
  page.AddTable(std::move(headings), std::move(rows));
  if (page.blocks.empty()) return Element("p", "No samples.", "note");
  const double folded = Percent(summary->folded().samples(), summary->total().samples());
  return TableHtml(page.blocks[0], bars) +
         (folded > 0 ? Element("p", PercentText(folded) + " of samples were folded into 'other'.", "note") : "");
}

// A part that cannot be had says why, and the rest of the page stands.
template <typename Result, typename Render>
std::string Section(absl::string_view title, absl::StatusOr<Result> result, Render render) {
  return absl::StrCat(Element("h2", title), "\n",
                      result.ok() ? render(*result) : Element("p", result.status().message(), "note"), "\n");
}

}  // namespace

absl::StatusOr<std::string> HtmlReport(const v1::QueryRequest& query, DebugBackend& backend) {
  ASSIGN_OR_RETURN(const v1::Summary summary,
                   AskRows(backend, WithOnlyKeys(query, ""), [](const TypedRow& /*row*/) {}));
  const std::string& host = summary.source().host();
  const std::string title = host.empty() ? "Memory profile" : "Memory profile of " + host;
  std::string html = absl::StrCat(kHead, Element("title", title), "</head><body>\n", Element("h1", title));
  for (const std::string& line : SummaryLines(summary, 0)) html += Element("p", line, "note");
  for (const std::string& warning : Warnings(summary.source(), summary.ledger()))
    html += Element("p", warning, "warning");

  v1::AnalysisRequest request;
  *request.mutable_query() = query;
  request.mutable_query()->clear_keys();
  const auto as_is = [](const std::string& text) { return text; };
  const auto as_page = [](const auto& report) { return PageHtml(PageOf(report)); };
  html += Section("Levels over time", AskTimeline(backend, query, kSlices), TimelineChart);
  html += Section("Latency of loads", AnalyzeLatency(request, backend), [](const v1::LatencyReport& report) {
    return LatencyCharts(report) + Element("p", absl::StrJoin(report.notes(), " "), "note");
  });
  html += Section("Top workloads", TopRows(query, "workload", backend), as_is);
  html += Section(
      "Top code",
      TopRows(query, query.keys().empty() ? "symbol,dso,workload" : absl::StrJoin(query.keys(), ","), backend), as_is);
  html += Section("Top data", TopRows(query, "dso_daddr,symbol_daddr,workload", backend), as_is);
  html += Section("Contended lines", AnalyzeSharing(request, backend), [&](v1::SharingReport& report) {
    Enrich(backend.keys(), report);
    return as_page(report);
  });
  html += Section("NUMA", AnalyzeNuma(request, backend), as_page);
  html += Section("TLB", AnalyzeTlb(request, backend), as_page);
  return html + "</body></html>\n";
}

}  // namespace memd

#include "client/explain/finding_text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/list_text.h"
#include "base/short_name.h"
#include "client/render/ledger_text.h"
#include "client/views/cells.h"
#include "profile/analysis/typed_row.h"
#include "profile/explain/finding.h"

namespace memd {
namespace {

// A finding takes 20 samples, so with fewer than this even a problem that costs a fifth would go unseen.
constexpr uint64_t kEnoughSamples = 100;
// In percent. A workload that has more than this of all cost is as good as alone.
constexpr double kAloneShare = 98;

std::string KindText(const Finding& finding) {
  return absl::AsciiStrToUpper(absl::StrReplaceAll(finding.kind(), {{"-", " "}}));
}

std::string SubjectOf(const Finding& finding) {
  if (finding.hosts_size() > 1) return absl::StrCat(finding.workload(), " on ", finding.hosts_size(), " hosts");
  return OnHost(finding.workload(), finding.hosts().empty() ? "" : finding.hosts(0));
}

// What a finding's share is of.
const char* WholeName(const v1::Summary& summary) {
  if (!summary.filters().empty()) return "selection's";
  if (summary.source().has_run()) return "whole run's";
  return summary.hosts() > 1 ? "fleet's" : "host's";
}

// The data, or the code if all that is known of the data is a mapping such as [heap].
std::string PlaceText(const Finding& finding) {
  if (finding.kind() == kind::kSlowHost) return "";
  if (IsKnown(finding.where()) && !finding.where().starts_with('[')) return " on " + finding.where();
  const std::string function = CostliestFunction(finding);
  return IsKnown(function) ? " at " + ShortName(function) : "";
}

std::string ScopeText(const v1::Summary& summary) {
  const std::string source = SourceText(summary.source());
  return summary.has_covered() ? absl::StrCat(source, ", ", RangeText(summary.start(), summary.end())) : source;
}

}  // namespace

std::string TitleOf(const Finding& finding, const v1::Summary& summary) {
  std::string title = absl::StrCat(KindText(finding), " in ", SubjectOf(finding), ": up to ",
                                   ShareWithMargin(finding.workload_share(), finding.workload_share_error()),
                                   " of its ", finding.cost());
  if (100 * finding.share() >= kAloneShare * finding.workload_share() &&
      finding.share() <= finding.workload_share() + 1)
    return title;
  return absl::StrCat(title, ", ", ShareCell(finding.share(), finding.share_error()), " of the ", WholeName(summary));
}

std::vector<Detail> DetailsOf(const Finding& finding) {
  std::vector<Detail> details = {{"What", finding.what()}};
  if (IsKnown(finding.where()) && finding.kind() != kind::kSlowHost) details.push_back({"Data", finding.where(), true});
  if (IsKnown(finding.code())) details.push_back({"Code", finding.code(), true});
  if (finding.hosts_size() > 1)
    details.push_back({"Hosts", ListText({finding.hosts().begin(), finding.hosts().end()}, /*most=*/6), true});
  if (finding.has_since()) details.push_back({"Since", TimeText(finding.since())});
  details.push_back({"Try", finding.advice()});
  details.push_back({"Confidence", absl::StrCat(finding.confidence(), ", because ", finding.basis(), ".")});
  return details;
}

std::string ChangeText(const v1::ExplainReport::Change& change) {
  return absl::StrCat(change.has_time() ? absl::StrCat("At ", TimeText(change.time()), ", ") : "",
                      OnHost(change.workload(), change.host()), " ", change.what(), ".");
}

bool HasEnoughSamples(const v1::ExplainReport& report) { return report.summary().total().samples() >= kEnoughSamples; }

std::string NothingFoundText(const v1::ExplainReport& report) {
  const v1::Summary& summary = report.summary();
  const std::string samples =
      absl::StrCat(WithCommas(summary.total().samples()), summary.total().samples() == 1 ? " sample" : " samples");
  if (!summary.has_start() && summary.has_kept())
    return absl::StrCat("Nothing was sampled in this time range; history runs from ",
                        RangeText(summary.kept().start(), summary.kept().end()), ".");
  if (!HasEnoughSamples(report))
    return absl::StrCat("Too little to find a memory problem in: ", samples, " (", ScopeText(summary), ").");
  const bool is_faults = summary.source().abilities().cost() == v1::Abilities::COST_FAULTS;
  return absl::StrCat(is_faults ? "No problem with page faults" : "No memory problem", " found in ", samples, " (",
                      ScopeText(summary), ").");
}

std::vector<std::string> ClosingLines(const v1::ExplainReport& report) {
  std::vector<std::string> lines(report.notes().begin(), report.notes().end());
  lines.emplace_back("Each percentage is the most that a fix can save. Measure the real gain after the fix.");
  for (std::string& line : SummaryLines(report.summary(), report.rows_size())) lines.push_back(std::move(line));
  return lines;
}

std::string Headline(const v1::ExplainReport& report) {
  if (report.rows().empty()) return "";
  const Finding& first = report.rows(0);
  const uint64_t more = std::max<uint64_t>(report.summary().row_count(), report.rows_size()) - 1;
  // The place comes early, since a narrow screen cuts the end off.
  return absl::StrCat(KindText(first), PlaceText(first), " in ", SubjectOf(first), ": ",
                      ShareCell(first.workload_share(), first.workload_share_error()), " of its ", first.cost(),
                      more > 0 ? absl::StrCat(" (+", more, " more)") : "");
}

}  // namespace memd

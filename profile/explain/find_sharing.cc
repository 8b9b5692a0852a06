#include "profile/explain/find_sharing.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/list_text.h"
#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/explain/sites.h"

namespace memd {
namespace {

using Line = v1::SharingReport::Line;

// In percent of the workload's cost. Sharing is usually cheap to fix, so a little is worth a finding.
constexpr double kLeastSharingPercent = 2;
// Without a verdict there is less to act on.
constexpr double kLeastContentionPercent = 10;

// Lines with one cause: those of one variable, or on the heap those that the same function waits for.
struct Problem {
  Cost cost;
  std::vector<const Line*> lines;  // Costliest first.
};

absl::string_view KindOf(const Line& line) {
  return line.verdict() == "true" ? kind::kTrueSharing : kind::kFalseSharing;
}

std::string MappingOf(const Line& line) { return line.place().substr(0, line.place().rfind('+')); }

const v1::SharingReport::Offset& CostliestOffset(const Line& line) {
  return *std::ranges::max_element(line.offsets(), {}, &v1::SharingReport::Offset::contended_loads);
}

Cost CostOf(const Line& line, const v1::SharingReport& report, const Survey& survey) {
  return {survey.Rescaled({line.share(), line.share_error()}, report.summary()),
          line.contended_loads() + line.other_chip_loads()};
}

void AddSites(const Line& line, double share, Finding& finding) {
  for (const v1::SharingReport::Offset& at : line.offsets()) {
    Site& site = *finding.add_sites();
    site.set_symbol(at.symbol());
    site.set_code(at.code());
    site.set_binary(at.binary());
    site.set_symbol_daddr(at.symbol_daddr());
    site.set_data(at.line_place());
    site.set_binary_daddr(at.binary_daddr());
    site.set_is_store(at.loads() == 0);
    site.set_line_offset(at.offset());
    site.set_share(share * Ratio(at.contended_loads(), line.contended_loads()));
    if (!IsKnown(at.writer_symbol()) || at.writer_symbol() == at.symbol()) continue;
    Site& writer = *finding.add_sites();
    writer.set_symbol(at.writer_symbol());
    writer.set_line_offset(at.offset());
  }
}

// Neighbouring globals can share a line.
std::string DataOf(const Line& line) {
  std::vector<std::string> names = {DataName(line.variable(), line.place())};
  for (const v1::SharingReport::Offset& at : line.offsets()) {
    const std::string name = DataName(at.symbol_daddr(), "");
    if (IsKnown(name) && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return ListText(names);
}

Finding FindingOf(const Problem& problem, const Survey& survey) {
  const Line& first = *problem.lines.front();
  Finding finding = survey.NewFinding(KindOf(first), first.workload(), problem.cost);
  finding.set_where(DataOf(first));
  const std::string who = absl::StrCat(
      first.threads(), " threads", first.processes() > 1 ? absl::StrCat(" of ", first.processes(), " processes") : "");
  finding.set_what(absl::StrCat(
      who, first.verdict() == "true" ? " use the same bytes" : " use different bytes of one cache line",
      ", and each write takes the line away from the others.",
      problem.lines.size() > 1 ? absl::StrCat(" ", problem.lines.size(), " lines are contended in this way.") : ""));
  finding.set_advice(
      absl::StrCat(first.advice(),
                   first.verdict() == "true" ? "" : " In C and C++, `alignas(128)` moves data to a new cache line."));
  SetConfidence(Evidence::kMeasured,
                survey.is_cpu_time() ? "threads were seen on the line at the same time, and so were the writes"
                                     : "the hardware saw other cores serve these loads",
                finding);
  finding.set_command(survey.CommandFor(EvidenceCommand("sharing"), first.workload()).text());
  AddSites(first, finding.share(), finding);
  return finding;
}

// Contention that is spread over so many lines that none has a verdict, as in a hash table with a lock in each bucket.
absl::Status AddContention(const Survey& survey, const std::map<std::string, Cost>& explained, Findings& findings) {
  const auto unexplained = [&](const std::string& workload, const Measures& measures) {
    Cost cost = survey.CostOf(measures);
    if (const auto found = explained.find(workload); found != explained.end())
      cost.share.value -= found->second.share.value;
    // A remainder that is smaller than the lines with a verdict is most likely more of the same.
    return 2 * cost.share.value > measures.CostShare(survey.total()).value ? cost : Cost();
  };
  std::vector<std::string> workloads;
  for (const auto& [workload, activity] : survey.workloads()) {
    if (survey.Matters(workload, unexplained(workload, activity.contended), kLeastContentionPercent))
      workloads.push_back(workload);
  }
  if (workloads.empty()) return absl::OkStatus();

  std::map<std::string, FunctionCosts> functions;
  std::map<std::string, Votes> data;
  const auto take = [&](const TypedRow& row) {
    if (!row.access().IsContended()) return;
    functions[row["workload"]][row["symbol"]] += row.measures();
    data[row["workload"]].Add(DataName(row["symbol_daddr"], row["dso_daddr"]),
                              row.measures().CostWithin(survey.total()));
  };
  const v1::QueryRequest query = survey.QueryBy("workload,symbol,symbol_daddr,dso_daddr,op,hops,snoop");
  RETURN_IF_ERROR(AskRows(survey.backend(), NarrowedTo(query, "workload", workloads), take).status());
  for (const std::string& workload : workloads) {
    Finding& finding = findings.emplace_back(
        survey.NewFinding(kind::kContention, workload, unexplained(workload, survey.ActivityOf(workload).contended)));
    finding.set_where(data[workload].Winner());
    finding.set_what("Loads wait for lines that other cores hold, but no one line has enough samples for a verdict.");
    finding.set_advice(
        "Get more samples, stores included, with `memctl boost` or a longer time. If the lines are very many, look "
        "for data that is handed from thread to thread.");
    SetConfidence(Evidence::kSuspected, "it is not known which threads write these lines", finding);
    finding.set_command(survey.CommandFor(EvidenceCommand("sharing"), workload).text());
    AddFunctions(functions[workload], finding);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SharingFindings> FindSharing(const Survey& survey) {
  SharingFindings found;
  // The timer cannot tell a contended access from any other.
  const auto suspect = [&](const Activity& each) {
    return survey.CostOf(survey.is_cpu_time() ? each.all : each.from_other_cores);
  };
  if (survey.WorkloadsWith(suspect, kLeastSharingPercent).empty()) return found;
  v1::AnalysisRequest request;
  *request.mutable_query() = survey.QueryBy("");
  ASSIGN_OR_RETURN(const v1::SharingReport report, AnalyzeSharing(request, survey.backend()));

  std::map<std::tuple<absl::string_view, std::string, std::string, std::string>, Problem> problems;
  for (const Line& line : report.rows()) {
    if (line.verdict() == "unclear") continue;
    const std::string data = DataName(line.variable(), MappingOf(line));
    const std::string function = IsKnown(line.variable()) ? "" : CostliestOffset(line).symbol();
    Problem& problem = problems[{KindOf(line), line.workload(), data, function}];
    problem.cost += CostOf(line, report, survey);
    problem.lines.push_back(&line);
    found.other_chip_loads[{line.workload(), data}] += line.other_chip_loads();
  }
  std::map<std::string, Cost> explained;
  for (const auto& [id, problem] : problems) {
    const std::string& workload = problem.lines.front()->workload();
    explained[workload] += problem.cost;
    if (survey.Matters(workload, problem.cost, kLeastSharingPercent))
      found.findings.push_back(FindingOf(problem, survey));
  }
  if (survey.summary().source().lacks_watchpoints())
    found.notes.emplace_back("No watchpoint was free, so sharing can go unseen; `memctl sharing` lists suspect lines.");
  RETURN_IF_ERROR(AddContention(survey, explained, found.findings));
  return found;
}

}  // namespace memd

#include "client/commands/hazards.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "client/render/estimates.h"
#include "client/render/json.h"
#include "client/render/page.h"
#include "client/views/answer_columns.h"
#include "profile/analysis/hazards.h"
#include "profile/schema/abilities.h"

namespace memd {
namespace {

using Group = HazardReport::Group;

Estimate MeanCycles(const HazardReport::Stage& stage, const Group& group) {
  return group.measures.CyclesPerAccess(stage.cycles(group.measures));
}

// A row of a table for each group, and under the row its causes.
void WriteText(const HazardReport& report, const std::vector<const Group*>& groups,
               const std::vector<std::string>& keys, Console& console) {
  const std::vector<HazardReport::Stage> stages = report.Stages();
  std::vector<Heading> headings = {
      {"share", true}, {.name = "", .is_number = true, .spare = 3}, {.name = "samples", .is_number = true, .spare = 2}};
  for (const HazardReport::Stage& stage : stages) headings.push_back({std::string(stage.name), true});
  for (const std::string& key : keys) {
    headings.push_back(HeadingOfKey(*KeyNamed(key)));
    if (key == "dso" && keys.size() > 1) headings.back().spare = 1;
  }
  size_t rows_written = 0;
  const auto write_line = [&](const std::string& line) {
    constexpr size_t kIndent = 7;  // Past the share.
    console.Write(line + "\n");
    // The first line is that of the headings.
    if (const size_t row = rows_written++; row > 0 && !groups[row - 1]->causes.empty()) {
      Page causes;
      causes.Text("why: " + groups[row - 1]->CausesText(), kIndent);
      WritePage(causes, console);
    }
  };
  const std::unique_ptr<RowWriter> table =
      NewTextTable(headings, console.table_width(), write_line, [&] { console.SetHasCut(); });
  for (const Group* group : groups) {
    const Estimate share = report.Share(*group);
    std::vector<std::string> cells = {ShareText(share), MarginText(share), SamplesText(group->measures)};
    for (const HazardReport::Stage& stage : stages) cells.push_back(MeanText(MeanCycles(stage, *group)));
    cells.insert(cells.end(), group->values.begin(), group->values.end());
    table->Add(cells);
  }
  table->Flush();
  Page notes;
  if (!stages.empty())
    notes.Text("Each stage is in mean cycles for an access, and each cause in percent of the row's accesses.");
  for (const std::string& limit : report.Limits()) notes.Text(limit);
  console.Write("\n");
  WritePage(notes, console);
}

// First the sums, and then the estimates that the table shows, each with its error.
std::vector<Heading> HeadingsFor(const HazardReport& report, const std::vector<std::string>& keys) {
  std::vector<Heading> headings;
  for (const std::string& key : keys) headings.push_back({key});
  for (const char* name : {"samples", "weight"}) headings.push_back({name, true});
  std::vector<std::string> estimates = {"share"};
  for (const HazardReport::Stage& stage : report.Stages()) {
    headings.push_back({absl::StrCat(stage.name, "_cycles"), true});
    estimates.push_back(absl::StrCat(stage.name, "_mean"));
  }
  for (const std::string& cause : report.Causes()) {
    headings.push_back({cause, true});
    estimates.push_back(cause + "_share");
  }
  for (const std::string& name : estimates) headings.insert(headings.end(), {{name, true}, {name + "_error", true}});
  return headings;
}

std::vector<std::string> CellsOf(const HazardReport& report, const Group& group) {
  const Measures& measures = group.measures;
  std::vector<std::string> cells = group.values;
  for (const uint64_t count : {measures.samples, measures.weight}) cells.push_back(absl::StrCat(count));
  std::vector<Estimate> estimates = {report.Share(group)};
  for (const HazardReport::Stage& stage : report.Stages()) {
    cells.push_back(absl::StrCat(measures.Unscaled(stage.cycles(measures))));
    estimates.push_back(MeanCycles(stage, group));
  }
  for (const std::string& cause : report.Causes()) {
    const Measures own = group.causes.contains(cause) ? group.causes.at(cause) : Measures();
    cells.push_back(absl::StrCat(own.samples));
    estimates.push_back(own.AccessShare(measures));
  }
  for (const Estimate& estimate : estimates) AppendEstimate(estimate, cells);
  return cells;
}

void WriteForPrograms(const HazardReport& report, const std::vector<const Group*>& groups,
                      const std::vector<std::string>& keys, const v1::Summary& summary, Format format,
                      Console& console) {
  const std::vector<Heading> headings = HeadingsFor(report, keys);
  const std::unique_ptr<RowWriter> csv = format == Format::kCsv ? NewCsvWriter(headings, console) : nullptr;
  std::vector<std::string> objects;
  for (const Group* group : groups) {
    const std::vector<std::string> cells = CellsOf(report, *group);
    csv ? csv->Add(cells)
        : objects.push_back(ToJson(headings, std::vector<absl::string_view>(cells.begin(), cells.end())));
  }
  if (csv) {
    csv->Flush();
    for (const std::string& limit : report.Limits()) console.Note(limit);
    return;
  }
  const auto quote = [](std::string* out, const std::string& text) { *out += JsonString(text); };
  console.Write(absl::StrCat(OpenJson(summary), ",\"limits\":[", absl::StrJoin(report.Limits(), ",", quote),
                             "],\"rows\":[\n", absl::StrJoin(objects, ",\n"), "\n]}\n"));
}

}  // namespace

absl::Status Hazards(const Question& question, Backend& backend, Console& console) {
  v1::QueryRequest request = question.QueryOr("symbol,dso");
  const std::vector<std::string> keys(request.keys().begin(), request.keys().end());
  const uint32_t limit = request.limit();
  request.clear_limit();
  for (const absl::string_view key : absl::StrSplit(HazardReport::kKeys, ',')) {
    if (std::ranges::count(keys, key) > 0 || std::ranges::count(keys, "event") > 0) {
      return absl::InvalidArgumentError(
          "hazards shows the causes itself, so its --sort takes keys such as symbol or workload; to group by a cause, "
          "use `memctl report --sort`");
    }
    request.add_keys(std::string(key));
  }

  v1::Summary summary;
  std::optional<HazardReport> report;
  TypedRow typed(request.keys());
  RETURN_IF_ERROR(backend.Query(request, [&](const v1::Answer& part, bool /*last*/) {
    if (part.has_summary()) summary = part.summary();
    if (summary.source().latency_kind().empty())
      return CannotTell(summary.source().abilities(), "why instructions waited", "SPE, PEBS, IBS or POWER");
    if (!report) report.emplace(summary.source(), keys);
    for (const v1::Row& row : part.rows()) {
      if (typed.Set(row)) report->Add(typed);
    }
    return absl::OkStatus();
  }));
  if (!report) return absl::OkStatus();

  std::vector<const Group*> groups = report->Ranked();
  std::ranges::stable_partition(groups,
                                [](const Group* group) { return std::ranges::count(group->values, kFoldedText) == 0; });
  summary.set_row_count(groups.size());
  summary.mutable_keys()->Assign(keys.begin(), keys.end());
  if (limit != 0 && limit < groups.size()) groups.resize(limit);
  if (question.format == Format::kTable) {
    WriteText(*report, groups, keys, console);
  } else {
    WriteForPrograms(*report, groups, keys, summary, question.format, console);
  }
  WriteSummary(summary, groups.size(), question.format, console);
  return absl::OkStatus();
}

}  // namespace memd

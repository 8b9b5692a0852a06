#include "client/commands/hazards.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "client/render/answer_rows.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "client/render/text.h"
#include "profile/analysis/hazards.h"

namespace memd {
namespace {

using Group = HazardReport::Group;

std::string MeanCycles(const HazardReport::Stage& stage, const Group& group) {
  return Tenths(group.measures.CyclesPerAccess(stage.cycles(group.measures)).value);
}

// Two lines for each group: its cycles and name, and under the name its causes.
void WriteTable(const HazardReport& report, const std::vector<const Group*>& groups, const std::string& title,
                Console& console) {
  const std::vector<HazardReport::Stage> stages = report.Stages();
  const auto numbers = [&](const std::string& share, const std::string& samples, const auto& cell) {
    std::string text = absl::StrFormat("%7s %10s", share, samples);
    for (const HazardReport::Stage& stage : stages)
      absl::StrAppendFormat(&text, " %*s", std::max<int>(stage.name.size() + 1, 7), cell(stage));
    return text + "  ";
  };
  const auto write = [&](const std::string& line) {
    console.Write(absl::StrCat(
        absl::StripTrailingAsciiWhitespace(Fit(line, console.width().value_or(DisplayWidth(line)), false)), "\n"));
  };
  write(absl::AsciiStrToUpper(numbers("share", "samples", [](const auto& stage) { return stage.name; }) + title));
  for (const Group* group : groups) {
    write(numbers(absl::StrFormat("%.2f%%", report.Share(*group).value), WithCommas(group->measures.samples),
                  [&](const auto& stage) { return MeanCycles(stage, *group); }) +
          absl::StrJoin(group->values, "  "));
    if (!group->causes.empty()) write(absl::StrFormat("%20s%s", "why: ", group->CausesText()));
  }
  if (!stages.empty()) console.Write("\nStages are in cycles for each sample, and causes in percent of the samples.");
  console.Write(absl::StrCat("\n", absl::StrJoin(report.Limits(), "\n"), "\n"));
}

void WriteForPrograms(const HazardReport& report, const std::vector<const Group*>& groups,
                      const std::vector<std::string>& keys, const v1::Summary& summary, Format format,
                      Console& console) {
  const std::vector<HazardReport::Stage> stages = report.Stages();
  const std::vector<std::string> causes = report.Causes();
  std::vector<Heading> headings;
  for (const std::string& key : keys) headings.push_back({key});
  for (const char* name : {"samples", "weight"}) headings.push_back({name, true});
  for (const HazardReport::Stage& stage : stages) headings.push_back({absl::StrCat(stage.name, "_cycles"), true});
  for (const std::string& cause : causes) headings.push_back({cause, true});

  const std::unique_ptr<RowWriter> csv = format == Format::kCsv ? NewCsvWriter(headings, console) : nullptr;
  std::vector<std::string> objects;
  for (const Group* group : groups) {
    std::vector<std::string> cells = group->values;
    for (const uint64_t count : {group->measures.samples, group->measures.weight}) cells.push_back(absl::StrCat(count));
    for (const HazardReport::Stage& stage : stages)
      cells.push_back(absl::StrCat(group->measures.Unscaled(stage.cycles(group->measures))));
    for (const std::string& cause : causes)
      cells.push_back(absl::StrCat(group->causes.contains(cause) ? group->causes.at(cause).samples : 0));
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
          "hazards groups by where, such as symbol or workload; `memctl report --sort` takes any key");
    }
    request.add_keys(std::string(key));
  }

  v1::Summary summary;
  std::optional<HazardReport> report;
  TypedRow typed(request.keys());
  absl::Status status = backend.Query(request, [&](const v1::Answer& part, bool /*last*/) {
    if (part.has_summary()) summary = part.summary();
    if (summary.source().latency_kind().empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("this source (", SourceText(summary.source()),
                       ") cannot tell why instructions waited; that takes SPE, PEBS, IBS or POWER"));
    }
    if (!report) report.emplace(summary.source(), keys);
    for (const v1::Row& row : part.rows()) {
      if (typed.Set(row)) report->Add(typed);
    }
    return absl::OkStatus();
  });
  if (!status.ok() || !report) return status;

  std::vector<const Group*> groups = report->Ranked();
  summary.set_row_count(groups.size());
  summary.mutable_keys()->Assign(keys.begin(), keys.end());
  if (limit != 0 && limit < groups.size()) groups.resize(limit);
  if (question.format == Format::kTable) {
    WriteTable(*report, groups, absl::StrJoin(keys, "  "), console);
  } else {
    WriteForPrograms(*report, groups, keys, summary, question.format, console);
  }
  WriteSummary(summary, groups.size(), question.format, console);
  return absl::OkStatus();
}

}  // namespace memd

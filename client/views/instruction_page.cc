// A function's instructions, under their source lines.

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "client/views/cells.h"
#include "client/views/pages.h"
#include "profile/analysis/cpu_time.h"

namespace memd {
namespace {

// It stands among the instructions, and the names of inlined templates would push the other columns off the screen.
std::string SourceCell(const v1::InstructionReport::Instruction& instruction) {
  constexpr size_t kMaxWidth = 48;  // That of a long instruction.
  const std::string text =
      absl::StrCat(instruction.srcline(), instruction.inlined().empty() ? "" : " in ", instruction.inlined());
  return DisplayWidth(text) <= kMaxWidth ? text : Fit(text, kMaxWidth, /*right_aligned=*/false);
}

// A type without a field, such as `char`, is worth the room only where there are samples.
std::string DataCell(const v1::InstructionReport::Instruction& instruction) {
  if (!instruction.field().empty()) return instruction.field();
  return instruction.samples() > 0 && !instruction.type().empty() ? instruction.type() : kBlank;
}

}  // namespace

Page PageOf(const v1::InstructionReport& report) {
  using Instruction = v1::InstructionReport::Instruction;
  Page page;
  page.Title(absl::StrCat(report.symbol(), IsKnown(report.binary()) ? " in " + WithoutBuildId(report.binary()) : ""));
  std::map<std::string, Estimate> by_line;
  for (const Instruction& each : report.rows()) {
    Estimate& line = by_line[each.srcline()];
    line = {line.value + each.share(), std::hypot(line.margin, each.share_error())};
  }
  std::vector<Cells> rows;
  std::string srcline;
  for (const Instruction& each : report.rows()) {
    if (std::exchange(srcline, each.srcline()) != each.srcline() && IsKnown(srcline)) {
      const Estimate line = std::exchange(by_line[srcline], {});  // Once, though its code may lie in pieces.
      rows.push_back({kBlank, kBlank, kBlank, "", SourceCell(each), kBlank,
                      line.value > 0 ? "line: " + ShareCell(line.value, line.margin) : ""});
    }
    Cells& row = rows.emplace_back(Cells{kBlank, kBlank, kBlank});
    if (each.samples() > 0) {
      row = {ShareCell(each.share(), each.share_error()), WithCommas(each.samples()),
             MeanText(IfKnown(each.has_mean_latency(), each.mean_latency(), each.mean_latency_error()), 0)};
    }
    row.insert(row.end(),
               {each.address().empty() ? absl::StrCat("+0x", absl::Hex(each.offset())) : each.address(),
                each.text().empty() ? "" : "  " + each.text(), DataCell(each), each.levels() + each.footprint()});
    if (!each.hazards().empty()) rows.push_back({kBlank, kBlank, kBlank, "", "", kBlank, "why: " + each.hazards()});
  }
  const v1::Abilities& abilities = report.summary().source().abilities();
  page.AddTable({{"share", true},
                 {.name = "samples", .is_number = true, .spare = 2},
                 {.name = "latency", .is_number = true, .spare = 1},
                 {.name = "address", .spare = 3},
                 {.name = "instruction", .cut = Heading::Cut::kLast},
                 {"data"},
                 {abilities.levels() ? "levels" : (abilities.footprints() ? "footprint" : "")}},
                std::move(rows));
  page.Notes(report.notes());
  if (IsCpuTime(report.summary()))
    page.Notes(
        Cells{"Shares are of all CPU time in the function. A footprint is the data that an instruction ranges over."});
  return page;
}

}  // namespace memd

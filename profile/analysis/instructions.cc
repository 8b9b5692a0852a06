#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/cpu_time.h"
#include "profile/analysis/hazards.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

// With fewer, the costliest instruction is a matter of chance.
constexpr uint64_t kLeastSamples = 50;

// "L1 80%, RAM 20%"
std::string LevelsText(const Mix& mix, const v1::Source& source) {
  std::string text;
  for (size_t part = 0; part < Mix::kPlaceCount; ++part) {
    const double share = mix.Share(static_cast<Mix::Part>(part), source).value_or(Estimate()).value;
    if (share >= 0.5) absl::StrAppendFormat(&text, "%s%s %.0f%%", text.empty() ? "" : ", ", Mix::kNames[part], share);
  }
  return text;
}

// The samples of one instruction.
struct Instruction {
  Mix mix;
  HazardReport hazards;
  Votes footprint = {};
};

void Write(const Instruction& instruction, const Measures& function, const v1::Source& source,
           v1::InstructionReport::Instruction& out) {
  const Measures& own = instruction.mix.total();
  out.set_samples(own.samples);
  out.set_weight(own.weight);
  out.set_share(own.CostShare(function).value);
  out.set_share_error(own.CostShare(function).margin);
  if (const std::optional<Estimate> mean = own.MeanLatency()) {
    out.set_mean_latency(mean->value);
    out.set_mean_latency_error(mean->margin);
  }
  out.set_levels(LevelsText(instruction.mix, source));
  if (source.abilities().levels()) out.set_hazards(instruction.hazards.Ranked().front()->CausesText());
  if (const std::string footprint = instruction.footprint.Winner(); IsKnown(footprint)) out.set_footprint(footprint);
}

}  // namespace

absl::StatusOr<v1::InstructionReport> AnalyzeInstructions(const v1::AnalysisRequest& request, Backend& backend) {
  if (!IsKnown(request.symbol()))
    return absl::InvalidArgumentError("name a function; `memctl report --sort symbol` lists them");
  v1::QueryRequest query =
      WithKeys(WithOnlyKeys(request.query(), "binary,symbol,code,mem,hops,snoop"), HazardReport::kKeys);
  v1::Filter& filter = *query.add_filters();
  filter.set_key("symbol");
  filter.set_value(request.symbol());
  v1::Answer answer;
  std::map<std::pair<std::string, std::string>, Measures> functions;  // By binary and name.
  // The timer also finds the time in instructions that touch no memory.
  v1::QueryRequest for_cpu_time = WithKeys(query, "footprint");
  CountAllCpuTime(for_cpu_time);
  const auto take = [&](const TypedRow& row) {
    functions[{row["binary"], row["symbol"]}] += row.measures();
    *answer.add_rows() = row.row();
  };
  ASSIGN_OR_RETURN(const v1::Summary summary, AskRowsBySource(backend, query, for_cpu_time, take));
  functions.erase({std::string(kFoldedText), std::string(kFoldedText)});
  if (functions.empty()) {
    return absl::NotFoundError(
        absl::StrCat("no instruction of '", request.symbol(), "' ",
                     summary.folded().samples() + summary.total().samples() > 0 ? "was kept" : "was sampled",
                     "; `memctl report --sort symbol,code` lists those that were"));
  }

  v1::InstructionReport report;
  *report.mutable_summary() = summary;
  std::tie(*report.mutable_binary(), *report.mutable_symbol()) =
      std::ranges::max_element(functions, {}, [](const auto& entry) { return entry.second.rank(); })->first;
  std::map<uint64_t, Instruction> instructions;
  Measures total;
  TypedRow row((IsCpuTime(summary) ? for_cpu_time : query).keys());
  for (const v1::Row& each : answer.rows()) {
    row.Set(each);
    uint64_t offset = 0;
    if (row["binary"] != report.binary() || row["symbol"] != report.symbol() ||
        !absl::SimpleHexAtoi(row["code"].substr(row["code"].rfind('+') + 1), &offset)) {
      continue;
    }
    total += row.measures();
    Instruction& instruction =
        instructions.try_emplace(offset, Instruction{{}, HazardReport(summary.source(), {})}).first->second;
    instruction.mix.Add(row);
    instruction.hazards.Add(row);
    instruction.footprint.Add(row["footprint"], row.measures().accesses);
  }
  for (const auto& [offset, instruction] : instructions) {
    v1::InstructionReport::Instruction& added = *report.add_rows();
    added.set_offset(offset);
    Write(instruction, total, summary.source(), added);
  }
  if (functions.size() > 1) {
    report.add_notes(absl::StrCat("This is the costliest of ", functions.size(),
                                  " functions with that name; choose with its parameters, or --filter dso=NAME."));
  }
  if (total.kept_samples() < kLeastSamples)
    report.add_notes(absl::StrCat("Too few samples to rely on (", total.kept_samples(), ")."));
  if (summary.source().abilities().cost() == v1::Abilities::COST_FAULTS)
    report.add_notes("Page faults have no level, latency or hazard.");
  return report;
}

}  // namespace memd

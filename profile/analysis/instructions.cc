#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/hazards.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

constexpr uint64_t kLeastSamples = 50;

// "L1 80%, RAM 20%"
std::string LevelsText(const Mix& mix, const v1::Source& source) {
  std::string text;
  for (size_t part = 0; part < Mix::kPlaceCount; ++part) {
    const double share = mix.Share(static_cast<Mix::Part>(part), source).value_or(0);
    if (share >= 0.5) absl::StrAppendFormat(&text, "%s%s %.0f%%", text.empty() ? "" : ", ", Mix::kNames[part], share);
  }
  return text;
}

}  // namespace

absl::StatusOr<v1::InstructionReport> AnalyzeInstructions(const v1::AnalysisRequest& request, Backend& backend) {
  if (!IsKnown(request.symbol()))
    return absl::InvalidArgumentError("name a function; `memctl report --sort symbol` lists them");
  // Hazards go by the first keys and the last.
  v1::QueryRequest query =
      WithKeys(WithOnlyKeys(request.query(), "binary,symbol,code,mem,hops,snoop"), HazardReport::kKeys);
  v1::Filter& filter = *query.add_filters();
  filter.set_key("symbol");
  filter.set_value(request.symbol());
  v1::Answer answer;
  std::map<std::pair<std::string, std::string>, uint64_t> functions;  // Their cost, by binary and name.
  const absl::StatusOr<v1::Summary> summary = AskRows(backend, query, [&](const NamedRow& row) {
    functions[{row["binary"], row["symbol"]}] += row.measures().cost();
    *answer.add_rows() = row.row();
  });
  RETURN_IF_ERROR(summary.status());
  if (functions.empty()) {
    return absl::NotFoundError(
        absl::StrCat("no instruction of '", request.symbol(), "' ",
                     summary->folded().samples() > 0 ? "was costly enough to be kept" : "was sampled",
                     "; `memctl report --sort symbol,code` lists those that were"));
  }

  v1::InstructionReport report;
  *report.mutable_summary() = *summary;
  std::tie(*report.mutable_binary(), *report.mutable_symbol()) =
      std::ranges::max_element(functions, {}, [](const auto& entry) { return entry.second; })->first;
  std::map<uint64_t, Mix> mixes;
  std::map<uint64_t, HazardReport> hazards;
  Measures total;
  NamedRow row(query.keys());
  for (v1::Row& each : *answer.mutable_rows()) {
    row.Set(each);
    uint64_t offset = 0;
    if (row["binary"] != report.binary() || row["symbol"] != report.symbol() ||
        !absl::SimpleHexAtoi(row["code"].substr(row["code"].rfind('+') + 1), &offset)) {
      continue;
    }
    total += row.measures();
    mixes[offset].Add(row.Served(), row["snoop"], row["tlb"], row.measures());
    constexpr int kOwnKeys = 6;
    each.mutable_values()->DeleteSubrange(0, kOwnKeys);
    hazards.try_emplace(offset, summary->source()).first->second.Add(each);
  }
  for (const auto& [offset, mix] : mixes) {
    v1::InstructionReport::Instruction& added = *report.add_rows();
    added.set_offset(offset);
    added.set_samples(mix.total().samples);
    added.set_weight(mix.total().weight);
    added.set_share(CostShare(mix.total(), total));
    if (const std::optional<double> mean = MeanLatency(mix.total())) added.set_mean_latency(*mean);
    added.set_levels(LevelsText(mix, summary->source()));
    added.set_hazards(hazards.at(offset).Ranked().front()->CausesText());
  }
  if (functions.size() > 1) {
    report.add_notes(absl::StrCat("This is the costliest of ", functions.size(),
                                  " functions with that name; choose with its parameters, or --filter dso=NAME."));
  }
  if (total.samples < kLeastSamples)
    report.add_notes(absl::StrCat("Too few samples to rely on (", total.samples, ")."));
  if (summary->source().kind() == "faults") report.add_notes("Page faults have no level, latency or hazard.");
  return report;
}

}  // namespace memd

// Holds what a daemon has stored of a replay against the recording itself, in each tier.
// Usage: accuracy RECORDING STATE_DIR, after the daemon has ended.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/check.h"
#include "daemon/engine/engine.h"
#include "daemon/history/archive.h"
#include "daemon/history/tier_merger.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/hazards.h"
#include "profile/analysis/rows.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/window_rig.h"

namespace memd {
namespace {

using fixtures::Ask;

// The daemon's defaults.
constexpr uint64_t kDiskBudget = 1 << 30;
constexpr size_t kMaxWindowBytes = (128 << 20) / 100;

using Groups = std::vector<HazardReport::Group>;

// Costliest first.
Groups LoadsBy(const std::string& key, const std::string& filters, Backend& backend) {
  HazardReport report(backend.GetStatus().value().source(), {key});
  const v1::QueryRequest query = WithKeys(Ask(key, "op=load " + filters), HazardReport::kKeys);
  CHECK(AskRows(backend, query, [&](const TypedRow& row) { report.Add(row); }).ok());
  Groups groups;
  for (const HazardReport::Group* group : report.Ranked()) groups.push_back(*group);
  return groups;
}

// The mean latency, and the rate of each cause that at least one load in a hundred of `truth` has.
std::map<std::string, Estimate> FiguresOf(const HazardReport::Group& group, const HazardReport::Group& truth) {
  std::map<std::string, Estimate> figures = {{"mean", group.measures.MeanLatency().value_or(Estimate())}};
  for (const auto& [cause, own] : truth.causes) {
    if (own.AccessShare(truth.measures).value < 1) continue;
    figures[cause] = (group.causes.contains(cause) ? group.causes.at(cause) : Measures()).AccessShare(group.measures);
  }
  return figures;
}

struct Question {
  std::string key;
  std::string filters;
  size_t rows;  // The costliest so many are compared.
  Groups truth = {};
};

void Compare(const Question& question, Backend& backend) {
  const Groups groups = LoadsBy(question.key, question.filters, backend);
  std::map<std::string, double> worst;
  int figures = 0;
  int held = 0;
  int missing = 0;
  for (const HazardReport::Group& truth :
       std::span(question.truth).first(std::min(question.rows, question.truth.size()))) {
    const auto found = std::ranges::find(groups, truth.values, &HazardReport::Group::values);
    missing += found == groups.end() ? 1 : 0;
    if (found == groups.end()) continue;
    std::map<std::string, Estimate> estimates = FiguresOf(*found, truth);
    for (const auto& [name, figure] : FiguresOf(truth, truth)) {
      const double error = std::abs(estimates[name].value - figure.value);
      worst[name] = std::max(worst[name], 100 * error / figure.value);
      ++figures;
      held += error <= estimates[name].margin ? 1 : 0;
    }
  }
  absl::PrintF("  top %3d by %-10s %-14s within their error: %3d of %3d; %d rows missing; worst:", question.rows,
               question.key, question.filters, held, figures, missing);
  for (const auto& [name, percent] : worst) absl::PrintF(" %s %.1f%%", name, percent);
  absl::PrintF("\n");
}

std::vector<std::string> TopFunctions(Backend& backend, uint32_t limit) {
  v1::QueryRequest query = Ask("symbol");
  query.set_limit(limit);
  std::vector<std::string> names;
  CHECK(AskRows(backend, query, [&](const TypedRow& row) { names.push_back(row["symbol"]); }).ok());
  return names;
}

std::string Verdicts(std::vector<WindowPtr> windows) {
  std::vector<std::string> verdicts;
  for (const v1::SharingReport report = AnalyzeSharing({}, *fixtures::BackendOver(std::move(windows))).value();
       const auto& line : report.rows()) {
    if (line.verdict() != "unclear") verdicts.push_back(absl::StrCat(line.place(), " ", line.verdict()));
  }
  std::ranges::sort(verdicts);
  return absl::StrJoin(verdicts, ", ");
}

void Run(const std::string& recording, const std::string& state_dir) {
  TierEntries tiers;
  for (const WindowPtr& window : Archive::Open(state_dir, kDiskBudget).value()->Load().windows) {
    if (window->length_seconds < kTiers.back().length_seconds)
      tiers[window->length_seconds == 1 ? 0 : 1].push_back({window});
  }
  TierMerger(tiers, kMaxWindowBytes, kDiskBudget).AddUp(1, /*all=*/true);
  std::vector<std::vector<WindowPtr>> windows(tiers.size());
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    for (const TierEntry& entry : tiers[tier]) windows[tier].push_back(entry.window);
  }

  const std::unique_ptr<Backend> file = NewEngine({.path = recording});
  constexpr size_t kAll = 256, kFew = 5, kTop = 20, kTopWithSlack = 25;
  std::vector<Question> questions = {
      {"workload", "", kAll},         {"pid", "", kTop},    {"cpu", "", kAll},           {"data_kind", "", kAll},
      {"symbol", "", kFew},           {"symbol", "", kTop}, {"workload", "cpu=1", kTop}, {"symbol", "cpu_node=1", kTop},
      {"tid", "data_kind=heap", kTop}};
  for (Question& question : questions) question.truth = LoadsBy(question.key, question.filters, *file);
  const std::vector<std::string> top = TopFunctions(*file, kTop);
  for (size_t tier = 0; tier < tiers.size(); ++tier) {
    const std::unique_ptr<Backend> backend = fixtures::BackendOver(windows[tier]);
    const std::vector<std::string> found = TopFunctions(*backend, kTopWithSlack);
    size_t bytes = 0;
    for (const WindowPtr& window : windows[tier]) bytes += window->packed_bytes() / windows[tier].size();
    absl::PrintF(
        "%d s windows of %d KiB: %d of the top %d functions are in the top %d\n", kTiers[tier].length_seconds,
        bytes >> 10,
        std::ranges::count_if(top, [&](const std::string& name) { return std::ranges::count(found, name) > 0; }), kTop,
        kTopWithSlack);
    for (const Question& question : questions) Compare(question, *backend);
    const size_t step = tier == 0 ? 10 : 1;
    std::map<std::string, int> verdicts;
    for (auto first = windows[tier].begin(); std::cmp_greater_equal(windows[tier].end() - first, step); ++first)
      ++verdicts[Verdicts({first, first + static_cast<ptrdiff_t>(step)})];
    for (const auto& [text, count] : verdicts) absl::PrintF("  sharing, in %d stretches: %s\n", count, text);
  }
}

}  // namespace
}  // namespace memd

int main(int argc, char** argv) {
  CHECK(argc == 3);
  memd::Run(argv[1], argv[2]);
}

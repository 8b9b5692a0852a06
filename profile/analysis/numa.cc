#include <cctype>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

using Culprits = google::protobuf::RepeatedPtrField<v1::NumaReport::Culprit>;

constexpr uint64_t kLeastSamples = 100;

bool IsRemote(const NamedRow& row) { return row.Served() == Mix::Part::kRemote; }

// Neoverse does not say whether another chip's cache or its memory answered, and it is mostly memory.
bool IsFromMemory(const NamedRow& row) {
  const std::string& level = row["mem"];
  return level == "RAM" || level == "CXL" || level == "PMEM" || level == "L3-miss" ||
         (level == kUnknownText && IsRemote(row));
}

// Physical addresses say more than the PMU does.
bool IsLocal(const NamedRow& row) {
  if (IsKnown(row["cpu_node"]) && IsKnown(row["data_node"])) return row["cpu_node"] == row["data_node"];
  return !IsRemote(row) && row["mem"] != "CXL";
}

std::string DataNodeOf(const NamedRow& row) {
  if (IsKnown(row["data_node"])) return row["data_node"];
  return IsKnown(row["hops"]) ? (IsLocal(row) ? "local" : "remote") : std::string(kUnknownText);
}

class Blame {
 public:
  void Add(const NamedRow& row, absl::string_view key, absl::string_view with) {
    Entry& entry = entries_[{row["workload"], row[key]}];
    entry.accesses += row.measures().accesses;
    if (IsLocal(row)) return;
    entry.far += row.measures();
    far_accesses_ += row.measures().accesses;
    entry.cpu_node.Add(row["cpu_node"], row.measures().accesses);
    entry.data_node.Add(row["data_node"], row.measures().accesses);
    entry.with.Add(row[with], row.measures().accesses);
  }

  void Write(uint32_t limit, Culprits& out) const {
    for (const auto& [key, entry] : entries_) {
      if (entry.far.samples == 0) continue;
      v1::NumaReport::Culprit& added = *out.Add();
      added.set_workload(key.first);
      added.set_name(key.second);
      added.set_samples(entry.far.samples);
      added.set_not_local(Percent(entry.far.accesses, entry.accesses));
      added.set_share(Percent(entry.far.accesses, far_accesses_));
      added.set_cpu_node(entry.cpu_node.Winner());
      added.set_data_node(entry.data_node.Winner());
      added.set_with(entry.with.Winner());
    }
    KeepTop(out, limit, [](const v1::NumaReport::Culprit& each) { return each.share(); });
  }

 private:
  struct Entry {
    uint64_t accesses = 0;
    Measures far;
    Votes cpu_node;
    Votes data_node;
    Votes with;
  };

  std::map<std::pair<std::string, std::string>, Entry> entries_;
  uint64_t far_accesses_ = 0;
};

std::string TierOf(const std::string& node, const Votes& levels, const v1::Source& source) {
  if (std::string level = levels.Winner(); level == "CXL" || level == "PMEM") return level;
  return std::ranges::count(source.nodes_without_cpus(), node) > 0 ? "no CPUs" : "DRAM";
}

}  // namespace

absl::StatusOr<v1::NumaReport> AnalyzeNuma(const v1::AnalysisRequest& request, Backend& backend) {
  v1::QueryRequest query = WithOnlyKeys(request.query(), "cpu_node,data_node,mem,hops");
  KeepToLoads(query);
  // Shorter names first, so that numbers are in order.
  std::map<std::tuple<size_t, std::string, size_t, std::string>, Measures> cells;
  std::map<std::string, Votes> levels;
  Measures total;
  Measures far;
  const absl::StatusOr<v1::Summary> summary = AskRows(backend, query, [&](const NamedRow& row) {
    if (!IsFromMemory(row)) return;
    const std::string data_node = DataNodeOf(row);
    cells[{row["cpu_node"].size(), row["cpu_node"], data_node.size(), data_node}] += row.measures();
    levels[data_node].Add(row["mem"], row.measures().samples);
    total += row.measures();
    if (!IsLocal(row)) far += row.measures();
  });
  RETURN_IF_ERROR(summary.status());
  if (summary->source().kind() == "faults")
    return CannotTell(summary->source(), "where memory is", "SPE, PEBS, IBS or POWER");

  v1::NumaReport report;
  *report.mutable_summary() = *summary;
  report.set_not_local(Percent(far.accesses, total.accesses));
  bool has_nodes = false;
  for (const auto& [key, measures] : cells) {
    v1::NumaReport::Cell& cell = *report.add_rows();
    cell.set_cpu_node(std::get<1>(key));
    cell.set_data_node(std::get<3>(key));
    cell.set_tier(TierOf(cell.data_node(), levels[cell.data_node()], summary->source()));
    cell.set_samples(measures.samples);
    cell.set_share(Percent(measures.accesses, total.accesses));
    if (const std::optional<double> mean = MeanLatency(measures)) cell.set_mean_latency(*mean);
    has_nodes |= std::isdigit(cell.data_node()[0]) != 0;
  }
  if (cells.empty()) {
    report.add_notes("No load that memory served was sampled.");
    return report;
  }
  if (total.samples < kLeastSamples)
    report.add_notes(absl::StrCat("Too few samples to rely on (", total.samples, ")."));
  report.add_notes(has_nodes ? "Nodes come from physical addresses."
                             : "Without physical addresses and a map of memory, only local and remote can be told; "
                               "record with --phys-data, or run memd without --no-physical.");
  if (far.samples == 0) return report;

  // A daemon folds this table more than the last.
  Blame mappings;
  Blame functions;
  absl::Status status = AskRows(backend, WithKeys(query, "workload,dso_daddr,symbol"), [&](const NamedRow& row) {
                          if (!IsFromMemory(row)) return;
                          mappings.Add(row, "dso_daddr", "symbol");
                          functions.Add(row, "symbol", "dso_daddr");
                        }).status();
  RETURN_IF_ERROR(status);
  mappings.Write(request.query().limit(), *report.mutable_mappings());
  functions.Write(request.query().limit(), *report.mutable_functions());
  return report;
}

}  // namespace memd

#include <cctype>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/cpu_time.h"
#include "profile/analysis/locality.h"
#include "profile/analysis/rows.h"
#include "profile/schema/abilities.h"

namespace memd {
namespace {

using Culprits = google::protobuf::RepeatedPtrField<v1::NumaReport::Culprit>;

// With fewer, a share is good only to ten points.
constexpr uint64_t kLeastSamples = 100;
constexpr absl::string_view kCulpritKeys = "workload,dso_daddr,symbol";

std::string DataNodeOf(const TypedRow& row) {
  if (row.Number("data_node")) return row["data_node"];
  return row.access().hops != Hops::kUnknown ? (IsLocal(row) ? "local" : "remote") : std::string(kUnknownText);
}

class Blame {
 public:
  void Add(const TypedRow& row, absl::string_view key, absl::string_view with) {
    Entry& entry = entries_[{row["workload"], row[key]}];
    entry.all += row.measures();
    if (IsLocal(row)) return;
    entry.far += row.measures();
    far_ += row.measures();
    entry.cpu_node.Add(row["cpu_node"], row.measures().accesses);
    entry.data_node.Add(row["data_node"], row.measures().accesses);
    entry.with.Add(row[with], row.measures().accesses);
  }

  void Write(uint32_t limit, Culprits& out) const {
    for (const auto& [key, entry] : entries_) {
      if (entry.far.samples == 0 || key.second == kFoldedText) continue;
      v1::NumaReport::Culprit& added = *out.Add();
      added.set_workload(key.first);
      added.set_name(key.second);
      added.set_samples(entry.far.samples);
      const Estimate not_local = entry.far.AccessShare(entry.all);
      added.set_not_local(not_local.value);
      added.set_not_local_error(not_local.margin);
      const Estimate share = entry.far.AccessShare(far_);
      added.set_share(share.value);
      added.set_share_error(share.margin);
      added.set_cpu_node(entry.cpu_node.Winner());
      added.set_data_node(entry.data_node.Winner());
      added.set_with(entry.with.Winner());
    }
    KeepTop(out, limit, [](const v1::NumaReport::Culprit& each) { return each.share(); });
  }

 private:
  struct Entry {
    Measures all;
    Measures far;
    Votes cpu_node;
    Votes data_node;
    Votes with;
  };

  std::map<std::pair<std::string, std::string>, Entry> entries_;
  Measures far_;
};

std::string TierOf(const std::string& node, const std::map<Level, uint64_t>& levels, const v1::Source& source) {
  const Level level = std::ranges::max_element(levels, {}, [](const auto& each) { return each.second; })->first;
  if (level == Level::kCxl || level == Level::kPmem) return level == Level::kCxl ? "CXL" : "PMEM";
  return std::ranges::count(source.nodes_without_cpus(), node) > 0 ? "no CPUs" : "DRAM";
}

v1::QueryRequest MatrixQuery(const v1::AnalysisRequest& request) {
  v1::QueryRequest query = WithOnlyKeys(request.query(), "cpu_node,data_node,mem,hops");
  KeepToLoads(query);
  return query;
}

}  // namespace

void ExpectNuma(const v1::AnalysisRequest& request, Backend& backend) {
  backend.Expect(WithKeys(MatrixQuery(request), kCulpritKeys), /*slices=*/0);
}

absl::StatusOr<v1::NumaReport> AnalyzeNuma(const v1::AnalysisRequest& request, Backend& backend) {
  v1::QueryRequest query = MatrixQuery(request);
  // Shorter names first, so that numbers are in order.
  std::map<std::tuple<size_t, std::string, size_t, std::string>, Measures> cells;
  std::map<std::string, std::map<Level, uint64_t>> levels;
  Measures total;
  Measures far;
  const auto take = [&](const TypedRow& row) {
    if (!IsFromMemory(row)) return;
    const std::string data_node = DataNodeOf(row);
    cells[{row["cpu_node"].size(), row["cpu_node"], data_node.size(), data_node}] += row.measures();
    levels[data_node][row.access().level] += row.measures().samples;
    total += row.measures();
    if (!IsLocal(row)) far += row.measures();
  };
  ASSIGN_OR_RETURN(const v1::Summary summary, AskRowsBySource(backend, query, WithKeys(query, "footprint"), take));
  if (IsCpuTime(summary)) query = WithKeys(query, "footprint");
  const v1::Abilities& abilities = summary.source().abilities();
  if (!abilities.levels() && !abilities.footprints())
    return CannotTell(abilities, "where memory is", "SPE, PEBS, IBS, POWER or the timer");

  v1::NumaReport report;
  *report.mutable_summary() = summary;
  report.set_not_local(far.AccessShare(total).value);
  report.set_not_local_error(far.AccessShare(total).margin);
  bool has_nodes = false;
  for (const auto& [key, measures] : cells) {
    v1::NumaReport::Cell& cell = *report.add_rows();
    cell.set_cpu_node(std::get<1>(key));
    cell.set_data_node(std::get<3>(key));
    cell.set_tier(TierOf(cell.data_node(), levels[cell.data_node()], summary.source()));
    cell.set_samples(measures.samples);
    cell.set_share(measures.AccessShare(total).value);
    cell.set_share_error(measures.AccessShare(total).margin);
    if (const std::optional<Estimate> mean = measures.MeanLatency()) {
      cell.set_mean_latency(mean->value);
      cell.set_mean_latency_error(mean->margin);
    }
    has_nodes |= std::isdigit(cell.data_node()[0]) != 0;
  }
  if (cells.empty()) {
    report.add_notes(IsCpuTime(summary)
                         ? "This host has one node, or no load that ranges beyond the caches was sampled."
                         : "No load that memory served was sampled.");
    return report;
  }
  if (total.kept_samples() < kLeastSamples)
    report.add_notes(absl::StrCat("Too few samples to rely on (", total.kept_samples(), ")."));
  report.add_notes(has_nodes ? "Nodes come from physical addresses."
                             : "Without physical addresses and a map of memory, only local and remote can be told; "
                               "record with --phys-data, or run memd without --no-physical.");
  if (IsCpuTime(summary)) report.add_notes("Shares are of the CPU time in loads that range over more than 32 MiB.");
  if (far.samples == 0) return report;

  // The culprits take a second query: with their keys added, a daemon's matrix would rest on fewer samples.
  Blame mappings;
  Blame functions;
  const auto blame = [&](const TypedRow& row) {
    if (!IsFromMemory(row)) return;
    mappings.Add(row, "dso_daddr", "symbol");
    functions.Add(row, "symbol", "dso_daddr");
  };
  RETURN_IF_ERROR(AskRows(backend, OverTimeOf(summary, WithKeys(query, kCulpritKeys)), blame).status());
  mappings.Write(request.query().limit(), *report.mutable_mappings());
  functions.Write(request.query().limit(), *report.mutable_functions());
  return report;
}

}  // namespace memd

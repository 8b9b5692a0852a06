#include <algorithm>
#include <map>
#include <string>
#include <tuple>

#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/cpu_time.h"
#include "profile/analysis/rows.h"
#include "profile/analysis/shared_line.h"
#include "profile/schema/abilities.h"

namespace memd {
namespace {

using Abilities = v1::Abilities;

constexpr absl::string_view kKeys =
    "line,line_offset,line_place,symbol_daddr,binary_daddr,workload,pid,tid,symbol,code,binary,op,hops,snoop,locked";
constexpr absl::string_view kCpuTimeKeys = "access_size,concurrent";
// Without watchpoints, a line that takes this much of its workload's time is listed though no writer was seen.
constexpr double kSuspectPercent = 10;

// By host, by the number of the watched line, and by the part of that.
using Lines = std::map<std::tuple<std::string, uint64_t, uint64_t>, SharedLine>;

// The CPU time that a line's is a share of.
class CpuTimeShares {
 public:
  absl::Status Ask(Backend& backend, const v1::QueryRequest& query, const v1::Summary& summary) {
    has_hosts_ = backend.HasManyHosts();
    ASSIGN_OR_RETURN(workloads_, AskCpuTimes(backend, query, summary, has_hosts_ ? "workload,host" : "workload"));
    ASSIGN_OR_RETURN(threads_, AskCpuTimes(backend, query, summary, has_hosts_ ? "tid,host" : "tid"));
    return absl::OkStatus();
  }

  void Write(const SharedLine& line, v1::SharingReport::Line& out) {
    const Estimate share = line.Cost().AccessShare(workloads_[KeyOf(out.workload(), out.host())]);
    out.set_cpu_ns(line.Cost().accesses);
    out.set_workload_share(share.value);
    out.set_workload_share_error(share.margin);
    if (line.cost_by_thread().empty()) return;
    const auto& [tid, cost] =
        *std::ranges::max_element(line.cost_by_thread(), {}, [](const auto& each) { return each.second.rank(); });
    const Estimate of_thread = cost.AccessShare(threads_[KeyOf(absl::StrCat(tid), out.host())]);
    out.set_thread_share(of_thread.value);
    out.set_thread_share_error(of_thread.margin);
  }

 private:
  std::vector<std::string> KeyOf(const std::string& value, const std::string& host) const {
    return has_hosts_ ? std::vector{value, host} : std::vector{value};
  }

  bool has_hosts_ = false;
  CpuTimes workloads_;
  CpuTimes threads_;
};

void AddNotes(bool samples_stores, v1::SharingReport& report) {
  const v1::Summary& summary = report.summary();
  const Abilities& abilities = summary.source().abilities();
  if (abilities.contention() == Abilities::CONTENTION_PEER && abilities.stages() == Abilities::STAGES_AROUND_MISS)
    report.add_notes("This processor does not report HITM, so contention can go unseen.");
  if (!IsCpuTime(summary) && !samples_stores && summary.total().samples() > 0)
    report.add_notes("No stores were sampled, and a verdict needs them.");
  if (summary.source().lacks_watchpoints())
    report.add_notes("No watchpoint is free, so a writer is seen only if it waits on the line itself.");
  if (report.rows().empty()) {
    report.add_notes("No contended line was seen.");
  } else if (IsCpuTime(summary)) {
    report.add_notes("A share is all the time spent on the line. A fix saves less, since some of it is ordinary work.");
  }
}

v1::QueryRequest LinesQuery(const v1::AnalysisRequest& request, const Backend& backend) {
  return WithKeys(WithOnlyKeys(request.query(), kKeys),
                  backend.HasAddresses() ? "daddr" : (backend.HasManyHosts() ? "host" : ""));
}

}  // namespace

void ExpectSharing(const v1::AnalysisRequest& request, Backend& backend) {
  backend.Expect(LinesQuery(request, backend), /*slices=*/0);
}

absl::StatusOr<v1::SharingReport> AnalyzeSharing(const v1::AnalysisRequest& request, Backend& backend) {
  if (request.line_bytes() != 0 && request.line_bytes() != 64 && request.line_bytes() != 128) {
    return absl::InvalidArgumentError("a cache line has 64 or 128 bytes");
  }
  // The line size may depend on the source, which comes with the answer.
  v1::Answer answer;
  v1::QueryRequest query = LinesQuery(request, backend);
  bool samples_stores = false;
  const auto take = [&](const TypedRow& row) {
    samples_stores |= row.access().op == Op::kStore;
    if (row.Number("line")) *answer.add_rows() = row.row();
  };
  ASSIGN_OR_RETURN(const v1::Summary summary, AskRowsBySource(backend, query, WithKeys(query, kCpuTimeKeys), take));
  const Abilities& abilities = summary.source().abilities();
  if (abilities.contention() == Abilities::CONTENTION_NONE)
    return CannotTell(abilities, "which threads share a line", "SPE, PEBS, IBS, POWER or the timer");
  if (IsCpuTime(summary)) query = WithKeys(query, kCpuTimeKeys);

  v1::SharingReport report;
  *report.mutable_summary() = summary;
  const uint32_t line_bytes =
      request.line_bytes() != 0 ? request.line_bytes() : (abilities.line_bytes() == 128 ? 128 : 64);
  report.set_line_bytes(line_bytes);
  Lines lines;
  TypedRow row(query.keys());
  for (const v1::Row& each : answer.rows()) {
    row.Set(each);
    const uint64_t offset = row.Number("line_offset").value_or(0);
    lines.try_emplace({row["host"], row.Number("line").value_or(0), offset / line_bytes}, IsCpuTime(summary))
        .first->second.Add(row, offset % line_bytes);
  }
  const auto is_suspect = [&](const SharedLine& line) {
    return summary.source().lacks_watchpoints() && line.HasNoKnownWriter();
  };
  std::erase_if(
      lines, [&](const auto& entry) { return !entry.second.IsContended(samples_stores) && !is_suspect(entry.second); });

  CpuTimeShares cpu_time;
  if (IsCpuTime(summary) && !lines.empty()) RETURN_IF_ERROR(cpu_time.Ask(backend, query, summary));
  for (const auto& [id, line] : lines) {
    v1::SharingReport::Line& added = *report.add_rows();
    line.Write(added);
    added.set_host(std::get<std::string>(id));
    const Estimate share = line.Cost().CostShare(FromProto(summary.total()));
    added.set_share(share.value);
    added.set_share_error(share.margin);
    if (IsCpuTime(summary)) cpu_time.Write(line, added);
    if (is_suspect(line) && added.workload_share() - added.workload_share_error() < kSuspectPercent)
      report.mutable_rows()->RemoveLast();
  }
  report.mutable_summary()->set_row_count(report.rows_size());
  // Those with a verdict go first, and those that another chip served last, since that may be no contention at all.
  KeepTop(*report.mutable_rows(), request.query().limit(), [](const v1::SharingReport::Line& line) {
    return std::tuple(line.verdict() != "unclear", line.contended_loads() > line.other_chip_loads(), line.share(),
                      line.samples());
  });
  AddNotes(samples_stores, report);
  return report;
}

}  // namespace memd

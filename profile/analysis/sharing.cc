#include <map>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/rows.h"
#include "profile/analysis/verdict.h"

namespace memd {
namespace {

constexpr absl::string_view kKeys =
    "line,line_offset,line_place,symbol_daddr,binary_daddr,workload,pid,tid,symbol,code,binary,op,hops,snoop,locked";
// A line that is read from other cores this often, and never written, is merely popular.
constexpr uint64_t kReadOnlyLoads = 20;

// Several values that go together. None has a line feed.
std::string Joined(const NamedRow& row, absl::string_view a, absl::string_view b, absl::string_view c) {
  return absl::StrCat(row[a], "\n", row[b], "\n", row[c]);
}

void Split(const std::string& joined, std::string* a, std::string* b, std::string* c) {
  std::vector<std::string> parts = absl::StrSplit(joined, '\n');
  parts.resize(3, std::string(kUnknownText));
  std::tie(*a, *b, *c) = std::tie(parts[0], parts[1], parts[2]);
}

struct Spot {
  LineUse total;
  Measures loads;
  Votes data;
  Votes code;
  Votes writer;
};

struct Line {
  void Add(const NamedRow& row, uint32_t offset);
  void Write(v1::SharingReport::Line& out) const;

  std::map<uint32_t, Spot> offsets;
  LineUses uses;  // Of the rows whose thread is known.
  std::set<uint64_t> pids;
  Votes workload;
  Votes address;
  uint64_t samples = 0;
  Measures contended;
  Measures other_chip;
  uint64_t stores = 0;
  bool saw_hitm = false;
};

void Line::Add(const NamedRow& row, uint32_t offset) {
  const Measures& measures = row.measures();
  const bool is_load = row["op"] == "load";
  // The load of an atomic update is all that Intel and AMD report of it.
  const bool writes = row["op"] == "store" || row["locked"] == "yes";
  const bool is_near = row["hops"] == "local" || row["hops"] == "core";
  const bool is_contended = is_load && (row["snoop"] == "hitm" || (row["snoop"] == "peer" && is_near));
  Spot& bytes = offsets[offset];
  const std::optional<uint64_t> tid = row.Number("tid");
  LineUse unused;
  for (LineUse* use : {&bytes.total, tid ? &uses[offset][*tid] : &unused}) {
    use->loads += is_load ? measures.samples : 0;
    use->stores += writes ? measures.samples : 0;
    use->contended_loads += is_contended ? measures.samples : 0;
  }
  if (is_load) bytes.loads += measures;
  bytes.data.Add(Joined(row, "symbol_daddr", "line_place", "binary_daddr"), measures.samples);
  if (IsKnown(row["code"])) bytes.code.Add(Joined(row, "symbol", "code", "binary"), measures.cost());
  if (writes) bytes.writer.Add(row["symbol"], measures.samples);

  samples += measures.samples;
  stores += writes ? measures.samples : 0;
  saw_hitm |= row["snoop"] == "hitm";
  if (is_contended) contended += measures;
  if (is_load && !is_contended && row["snoop"] == "peer") other_chip += measures;
  if (const std::optional<uint64_t> pid = row.Number("pid")) pids.insert(*pid);
  workload.Add(row["workload"], measures.samples);
  if (const std::optional<uint64_t> at = row.Number("daddr"))
    address.Add(absl::StrCat("0x", absl::Hex(*at - offset)), measures.samples);
}

// "NAME+0x48" less 8 is "NAME+0x40".
std::string MovedBack(const std::string& place, uint32_t bytes) {
  const size_t plus = place.rfind('+');
  uint64_t offset = 0;
  if (plus == std::string::npos || !absl::SimpleHexAtoi(place.substr(plus + 1), &offset) || offset < bytes)
    return place;
  return absl::StrCat(place.substr(0, plus), "+0x", absl::Hex(offset - bytes));
}

void Line::Write(v1::SharingReport::Line& out) const {
  const SharingVerdict verdict = JudgeLine(uses, other_chip.samples > 0);
  out.set_verdict(verdict.verdict);
  out.set_advice(verdict.advice);
  if (const std::string start = address.Winner(); IsKnown(start)) out.set_address(start);
  out.set_workload(workload.Winner());
  out.set_samples(samples);
  out.set_contended_loads(contended.samples);
  out.set_other_chip_loads(other_chip.samples);
  out.set_stores(stores);
  out.set_processes(pids.size());
  std::set<uint64_t> tids;
  Votes place;
  Votes variable;
  for (const auto& [offset, bytes] : offsets) {
    v1::SharingReport::Offset& added = *out.add_offsets();
    added.set_offset(offset);
    added.set_loads(bytes.total.loads);
    added.set_stores(bytes.total.stores);
    added.set_contended_loads(bytes.total.contended_loads);
    if (const std::optional<double> mean = MeanLatency(bytes.loads)) added.set_mean_latency(*mean);
    Split(bytes.data.Winner(), added.mutable_symbol_daddr(), added.mutable_line_place(), added.mutable_binary_daddr());
    Split(bytes.code.Winner(), added.mutable_symbol(), added.mutable_code(), added.mutable_binary());
    if (bytes.total.stores > 0) added.set_writer_symbol(bytes.writer.Winner());
    place.Add(MovedBack(added.line_place(), offset), 1);
    variable.Add(added.symbol_daddr(), bytes.total.loads + bytes.total.stores);
    if (!uses.contains(offset)) continue;
    for (const auto& [tid, use] : uses.at(offset)) {
      tids.insert(tid);
      added.set_threads(added.threads() + 1);
      added.set_readers(added.readers() + (use.loads > 0 ? 1 : 0));
      added.set_writers(added.writers() + (use.stores > 0 ? 1 : 0));
    }
  }
  out.set_threads(tids.size());
  out.set_place(place.Winner());
  out.set_variable(variable.Winner());
}

}  // namespace

absl::StatusOr<v1::SharingReport> AnalyzeSharing(const v1::AnalysisRequest& request, Backend& backend) {
  if (request.line_bytes() != 0 && request.line_bytes() != 64 && request.line_bytes() != 128) {
    return absl::InvalidArgumentError("a cache line has 64 or 128 bytes");
  }
  // The line size may depend on the source, which comes with the answer.
  v1::Answer answer;
  const v1::QueryRequest query = WithKeys(WithOnlyKeys(request.query(), kKeys),
                                          backend.HasAddresses() ? "daddr" : (backend.HasManyHosts() ? "host" : ""));
  bool samples_stores = false;
  const absl::StatusOr<v1::Summary> summary = AskRows(backend, query, [&](const NamedRow& row) {
    samples_stores |= row["op"] == "store";
    if (IsKnown(row["line"])) *answer.add_rows() = row.row();
  });
  RETURN_IF_ERROR(summary.status());
  const v1::Source& source = summary->source();
  if (source.kind() == "faults") return CannotTell(source, "which core served a load", "SPE, PEBS, IBS or POWER");

  v1::SharingReport report;
  *report.mutable_summary() = *summary;
  const uint32_t line_bytes = request.line_bytes() != 0 ? request.line_bytes() : (source.kind() == "power" ? 128 : 64);
  report.set_line_bytes(line_bytes);
  std::map<std::tuple<std::string, uint64_t, uint64_t>, Line> lines;
  NamedRow row(query.keys());
  for (const v1::Row& each : answer.rows()) {
    row.Set(each);
    const uint64_t offset = row.Number("line_offset").value_or(0);
    lines[{row["host"], row.Number("line").value_or(0), offset / line_bytes}].Add(row, offset % line_bytes);
  }
  for (const auto& [id, line] : lines) {
    const uint64_t from_others = line.contended.samples + line.other_chip.samples;
    const bool is_read_only = samples_stores && line.stores == 0 && !line.saw_hitm && from_others >= kReadOnlyLoads;
    if (is_read_only || (line.contended.samples == 0 && line.other_chip.samples < 2)) continue;
    v1::SharingReport::Line& added = *report.add_rows();
    line.Write(added);
    added.set_host(std::get<std::string>(id));
    added.set_share(CostShare(Measures(line.contended) += line.other_chip, FromProto(summary->total())));
  }
  report.mutable_summary()->set_row_count(report.rows_size());
  // Those that another chip served go last, since that may be no contention at all.
  KeepTop(*report.mutable_rows(), request.query().limit(), [](const v1::SharingReport::Line& line) {
    return std::tuple(line.contended_loads() > line.other_chip_loads(), line.share(), line.samples());
  });

  if (source.kind() == "ibs" && !source.reports_hitm())
    report.add_notes("This processor does not report HITM, so contention can go unseen.");
  if (!samples_stores && summary->total().samples() > 0)
    report.add_notes("No stores were sampled, and a verdict needs them.");
  if (report.rows().empty()) report.add_notes("No contended line was seen.");
  return report;
}

}  // namespace memd

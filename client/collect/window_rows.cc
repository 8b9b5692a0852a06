#include "client/collect/window_rows.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "profile/analysis/cpu_time.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

using google::protobuf::io::CodedOutputStream;

constexpr absl::string_view kOwnColumns =
    "target, covered_seconds, source, processor, latency_kind, simulated, decoded, lost";

// The last key is the timer's, and is among the new columns.
constexpr size_t kNestedKeys = 7;
constexpr std::pair<const char*, std::array<const char*, kNestedKeys>> kNested[] = {
    {"totals", {"workload", "op", "mem", "hops", "snoop", "tlb", "footprint"}},
    {"functions", {"workload", "dso", "symbol", "op", "mem", "hops", "footprint"}}};

// Sums that are scaled by period are floats, since a fleet's would overflow 64 bits.
uint64_t FloatBits(auto number) { return std::bit_cast<uint64_t>(static_cast<double>(number)); }

struct MeasureColumn {
  const char* name;
  uint64_t (*bits)(const Measures&);
};
constexpr MeasureColumn kMeasures[] = {
    {"samples", [](const Measures& sums) { return sums.samples; }},
    {"timed_samples", [](const Measures& sums) { return sums.timed_samples; }},
    {"weight", [](const Measures& sums) { return sums.weight; }},
    {"accesses", [](const Measures& sums) { return FloatBits(sums.accesses); }},
    {"cycles", [](const Measures& sums) { return FloatBits(sums.scaled_weight); }},
    {"kept_samples", [](const Measures& sums) { return sums.kept_samples(); }},
    {"timed_accesses", [](const Measures& sums) { return FloatBits(sums.timed_accesses); }},
    {"accesses_variance", [](const Measures& sums) { return FloatBits(sums.accesses_variance); }},
    {"cycles_variance", [](const Measures& sums) { return FloatBits(sums.cycles_variance); }}};
// So many of them a table of memd 0.3 has.
constexpr size_t kOldMeasures = 5;

size_t KeyCount(bool with_footprint) { return with_footprint ? kNestedKeys : kNestedKeys - 1; }
std::span<const MeasureColumn> MeasureColumns(bool has_new_columns) {
  return {kMeasures, has_new_columns ? std::size(kMeasures) : kOldMeasures};
}

// RowBinary has protobuf's varints and little-endian numbers.
void WriteText(absl::string_view text, CodedOutputStream& out) {
  out.WriteVarint64(text.size());
  out.WriteRaw(text.data(), static_cast<int>(text.size()));
}

// What the limit has cut off becomes a last row of "other", so that the rows add up to the window.
void WriteNested(const v1::Answer& answer, bool has_new_columns, CodedOutputStream& out) {
  std::vector<Measures> measures;
  Measures listed;
  for (const v1::Row& row : answer.rows()) listed += measures.emplace_back(FromProto(row.measures()));
  const Measures rest = FromProto(answer.summary().total()).Less(listed);
  if (rest.samples > 0) measures.push_back(rest);

  for (int key = 0; std::cmp_less(key, KeyCount(has_new_columns)); ++key) {
    out.WriteVarint64(measures.size());
    for (const v1::Row& row : answer.rows()) WriteText(key < row.values_size() ? row.values(key) : kUnknownText, out);
    if (rest.samples > 0) WriteText(kFoldedText, out);
  }
  for (const MeasureColumn& column : MeasureColumns(has_new_columns)) {
    out.WriteVarint64(measures.size());
    for (const Measures& each : measures) out.WriteLittleEndian64(column.bits(each));
  }
}

bool FitsColumns(const v1::Answer& answer) {
  const size_t keys = KeyCount(IsCpuTime(answer.summary()));
  return std::ranges::all_of(answer.rows(),
                             [&](const v1::Row& row) { return std::cmp_equal(row.values_size(), keys); });
}

}  // namespace

void WindowRows::SetQueries(bool is_cpu_time, uint32_t max_functions, v1::CollectRequest& request) {
  request.clear_queries();
  for (const auto& [name, keys] : kNested)
    request.add_queries()->mutable_keys()->Add(keys.begin(), keys.begin() + KeyCount(is_cpu_time));
  // The totals have all of a workload's CPU time, which the time in its accesses is a share of.
  if (is_cpu_time) CountAllCpuTime(*request.mutable_queries(0));
  request.mutable_queries(1)->set_limit(max_functions);
}

std::string WindowRows::Columns() const {
  std::string columns = absl::StrCat(kKeyColumns, ", ", kOwnColumns);
  for (const auto& [name, keys] : kNested) {
    for (const char* key : std::span(keys).first(KeyCount(has_new_columns_)))
      absl::StrAppend(&columns, ", ", name, ".", key);
    for (const MeasureColumn& column : MeasureColumns(has_new_columns_))
      absl::StrAppend(&columns, ", ", name, ".", column.name);
  }
  return columns;
}

absl::Status WindowRows::Append(const HistoryId& id, const std::string& target,
                                const v1::CollectResponse::Window& window, std::string& rows) const {
  if (window.answers_size() != std::ssize(kNested) || !std::ranges::all_of(window.answers(), FitsColumns))
    return absl::DataLossError("it sent a window that does not answer the request");
  google::protobuf::io::StringOutputStream sink(&rows);
  CodedOutputStream out(&sink);
  const auto write_flag = [&](uint8_t flag) { out.WriteRaw(&flag, 1); };
  const v1::Summary& summary = window.answers(0).summary();
  const v1::Source& source = summary.source();
  WriteText(id.host, out);
  WriteText(id.history, out);
  out.WriteLittleEndian32(window.start().seconds());
  out.WriteLittleEndian32(window.length_seconds());
  out.WriteLittleEndian64(window.first_sequence());
  write_flag(0);
  WriteText(target, out);
  out.WriteLittleEndian32(summary.covered().seconds());
  for (const std::string& text : {source.kind(), source.processor(), source.latency_kind()}) WriteText(text, out);
  write_flag(source.simulated() ? 1 : 0);
  out.WriteLittleEndian64(summary.ledger().decoded());
  out.WriteLittleEndian64(summary.ledger().lost() + summary.ledger().overrun());
  for (const v1::Answer& answer : window.answers()) WriteNested(answer, has_new_columns_, out);
  return absl::OkStatus();
}

}  // namespace memd

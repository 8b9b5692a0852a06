#include "client/collect/window_store.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <bit>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "profile/analysis/mix.h"
#include "profile/schema/keys.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

using Window = v1::CollectResponse::Window;
using google::protobuf::io::CodedOutputStream;

constexpr absl::string_view kKeyColumns = "host, history, start, length_seconds, first_sequence, replaced";
constexpr absl::string_view kOwnColumns =
    "target, covered_seconds, source, processor, latency_kind, simulated, decoded, lost";
constexpr size_t kNestedKeys = 6;
constexpr std::pair<const char*, std::array<const char*, kNestedKeys>> kNested[] = {
    {"totals", {"workload", "op", "mem", "hops", "snoop", "tlb"}},
    {"functions", {"workload", "dso", "symbol", "op", "mem", "hops"}}};
struct MeasureColumn {
  const char* name;
  uint64_t Measures::* measure;
  bool is_float;  // A fleet's sum would overflow 64 bits.
};
constexpr MeasureColumn kMeasures[] = {{"samples", &Measures::samples, false},
                                       {"timed_samples", &Measures::timed_samples, false},
                                       {"weight", &Measures::weight, false},
                                       {"accesses", &Measures::accesses, true},
                                       {"cycles", &Measures::scaled_weight, true}};
// A daemon gives windows of this length while it has them, and longer ones for older times.
constexpr int kShortSeconds = 10;
// The table has a partition for each day.
constexpr int kSecondsPerDay = 86400;

// Names come from other hosts, so none appears in a statement as itself.
std::string Literal(absl::string_view text) { return absl::StrCat("unhex('", absl::BytesToHexString(text), "')"); }

// RowBinary has protobuf's varints and little-endian numbers.
void WriteText(absl::string_view text, CodedOutputStream& out) {
  out.WriteVarint64(text.size());
  out.WriteRaw(text.data(), static_cast<int>(text.size()));
}

void WriteNested(const v1::Answer& answer, CodedOutputStream& out) {
  std::vector<Measures> measures;
  Measures listed;
  for (const v1::Row& row : answer.rows()) listed += measures.emplace_back(FromProto(row.measures()));
  Measures rest = FromProto(answer.summary().total());
  for (const MeasureColumn& column : kMeasures) rest.*column.measure -= listed.*column.measure;
  if (rest.samples > 0) measures.push_back(rest);

  for (int key = 0; std::cmp_less(key, kNestedKeys); ++key) {
    out.WriteVarint64(measures.size());
    for (const v1::Row& row : answer.rows()) WriteText(row.values(key), out);
    if (rest.samples > 0) WriteText(kFoldedText, out);
  }
  for (const MeasureColumn& column : kMeasures) {
    out.WriteVarint64(measures.size());
    for (const Measures& each : measures) {
      const uint64_t value = each.*column.measure;
      out.WriteLittleEndian64(column.is_float ? std::bit_cast<uint64_t>(static_cast<double>(value)) : value);
    }
  }
}

bool FitsColumns(const v1::Answer& answer) {
  return std::ranges::all_of(answer.rows(), [](const v1::Row& row) { return row.values_size() == kNestedKeys; });
}

}  // namespace

void WindowStore::AddQueries(uint32_t max_functions, v1::CollectRequest& request) {
  for (const auto& [name, keys] : kNested) request.add_queries()->mutable_keys()->Add(keys.begin(), keys.end());
  request.mutable_queries()->rbegin()->set_limit(max_functions);
}

int64_t WindowStore::PartitionOf(const Window& window) { return window.start().seconds() / kSecondsPerDay; }

absl::Status WindowStore::AppendRow(const HistoryId& id, const std::string& target, const Window& window,
                                    std::string& rows) {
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
  for (const v1::Answer& answer : window.answers()) WriteNested(answer, out);
  return absl::OkStatus();
}

absl::StatusOr<std::map<HistoryId, v1::Position>> WindowStore::Positions(const std::vector<HistoryId>& ids) {
  std::map<HistoryId, v1::Position> positions;
  std::vector<std::string> hosts;
  for (const HistoryId& id : ids) {
    positions[id];
    hosts.push_back(Literal(id.host));
  }
  if (ids.empty()) return positions;
  ASSIGN_OR_RETURN(
      const std::string text,
      server_.Run(absl::StrFormat("SELECT hex(host), hex(history), maxIf(first_sequence, length_seconds <= %d), "
                                  "maxIf(first_sequence, length_seconds > %d) FROM %s WHERE host IN (%s) GROUP BY "
                                  "host, history FORMAT TabSeparated",
                                  kShortSeconds, kShortSeconds, name_, absl::StrJoin(hosts, ", "))));
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const std::vector<absl::string_view> cells = absl::StrSplit(line, '\t');
    uint64_t after_short = 0;
    uint64_t after_long = 0;
    if (cells.size() != 4 || !absl::SimpleAtoi(cells[2], &after_short) || !absl::SimpleAtoi(cells[3], &after_long))
      return absl::UnavailableError("--clickhouse does not answer as ClickHouse does; check its URL");
    v1::Position& position = positions[{absl::HexStringToBytes(cells[0]), absl::HexStringToBytes(cells[1])}];
    position.set_after_short(after_short);
    position.set_after_long(after_long);
  }
  return positions;
}

absl::Status WindowStore::MarkReplaced(const HistoryId& id, const Window& window) {
  const int64_t start = window.start().seconds();
  return server_
      .Run(absl::StrFormat(
          "INSERT INTO %s (%s) SELECT host, history, start, length_seconds, first_sequence, toUInt8(1) FROM %s "
          "WHERE host = %s AND history = %s AND start >= toDateTime(%d) AND start < toDateTime(%d) "
          "AND length_seconds < %d AND first_sequence BETWEEN %d AND %d",
          name_, kKeyColumns, name_, Literal(id.host), Literal(id.history), start, start + window.length_seconds(),
          window.length_seconds(), window.first_sequence(), window.last_sequence()))
      .status();
}

absl::Status WindowStore::Insert(const std::vector<absl::string_view>& rows) {
  std::string request = absl::StrCat("INSERT INTO ", name_, " (", kKeyColumns, ", ", kOwnColumns);
  for (const auto& [name, keys] : kNested) {
    for (const char* key : keys) absl::StrAppend(&request, ", ", name, ".", key);
    for (const MeasureColumn& column : kMeasures) absl::StrAppend(&request, ", ", name, ".", column.name);
  }
  absl::StrAppend(&request, ") FORMAT RowBinary\n", absl::StrJoin(rows, ""));
  return server_.Run(request).status();
}

}  // namespace memd

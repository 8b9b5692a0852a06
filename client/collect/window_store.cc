#include "client/collect/window_store.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"

namespace memd {
namespace {

using Window = v1::CollectResponse::Window;

// A daemon gives windows of this length while it has them, and longer ones for older times.
constexpr int kShortSeconds = 10;
// The table has a partition for each day.
constexpr int kSecondsPerDay = 86400;

// Names come from other hosts, so they are hex-encoded to rule out SQL injection.
std::string Literal(absl::string_view text) { return absl::StrCat("unhex('", absl::BytesToHexString(text), "')"); }

}  // namespace

absl::StatusOr<WindowRows> WindowStore::AskRowFormat() {
  ASSIGN_OR_RETURN(const std::string columns,
                   server_.Run(absl::StrCat("DESCRIBE TABLE ", name_, " FORMAT TabSeparated")));
  return WindowRows(absl::StrContains(columns, absl::StrCat("\n", WindowRows::kNewestColumn, "\t")));
}

int64_t WindowStore::PartitionOf(const Window& window) { return window.start().seconds() / kSecondsPerDay; }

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
          name_, WindowRows::kKeyColumns, name_, Literal(id.host), Literal(id.history), start,
          start + window.length_seconds(), window.length_seconds(), window.first_sequence(), window.last_sequence()))
      .status();
}

absl::Status WindowStore::Insert(const WindowRows& format, const std::vector<absl::string_view>& rows) {
  return server_.Run(absl::StrCat("INSERT INTO ", name_, " (", format.Columns(), ") FORMAT RowBinary\n"), rows)
      .status();
}

}  // namespace memd

// How a window becomes a row of deploy/clickhouse/schema.sql, in ClickHouse's RowBinary format.

#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "proto/memd.pb.h"

namespace memd {

// Whose windows they are. Hosts cloned from one image can have histories of the same name.
struct HistoryId {
  std::string host;
  std::string history;

  auto operator<=>(const HistoryId&) const = default;
};

class WindowRows {
 public:
  static constexpr absl::string_view kKeyColumns = "host, history, start, length_seconds, first_sequence, replaced";
  // The last column that upgrade.sql adds. A table without it was made for memd 0.3.
  static constexpr absl::string_view kNewestColumn = "functions.cycles_variance";

  explicit WindowRows(bool has_new_columns) : has_new_columns_(has_new_columns) {}

  // What to ask a daemon for each window. The timer's queries have keys and filters that memd 0.3 would refuse.
  // 0 is all functions.
  static void SetQueries(bool is_cpu_time, uint32_t max_functions, v1::CollectRequest& request);

  // Separated by commas, in the order in which Append() writes them.
  std::string Columns() const;
  absl::Status Append(const HistoryId& id, const std::string& target, const v1::CollectResponse::Window& window,
                      std::string& rows) const;

 private:
  bool has_new_columns_;
};

}  // namespace memd

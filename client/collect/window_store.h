// The table of deploy/clickhouse/schema.sql. It is the collector's only state: a window's row also marks it as done.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/collect/clickhouse.h"
#include "client/collect/window_rows.h"
#include "proto/memd.pb.h"

namespace memd {

class WindowStore {
 public:
  // `name` is a plain identifier. `server` must outlive it.
  WindowStore(ClickHouse& server, std::string name) : server_(server), name_(std::move(name)) {}

  // The form of row that the table takes, which depends on the version that made it.
  absl::StatusOr<WindowRows> AskRowFormat();
  // Rows of one history and one partition are inserted in order: if an insert fails, only its first ones may be there.
  static int64_t PartitionOf(const v1::CollectResponse::Window& window);

  // Has an entry for each of `ids`.
  absl::StatusOr<std::map<HistoryId, v1::Position>> Positions(const std::vector<HistoryId>& ids);
  // Marks the windows that `window` replaces. It comes before that one's row, and does no harm if repeated.
  absl::Status MarkReplaced(const HistoryId& id, const v1::CollectResponse::Window& window);
  absl::Status Insert(const WindowRows& format, const std::vector<absl::string_view>& rows);

 private:
  ClickHouse& server_;
  const std::string name_;
};

}  // namespace memd

// The table of deploy/clickhouse/schema.sql. It is the collector's only state: a window's row also marks it as done.

#pragma once

#include <compare>
#include <map>
#include <string>
#include <vector>

#include "client/collect/clickhouse.h"
#include "proto/memd.pb.h"

namespace memd {

// Whose windows they are. Hosts cloned from one image can have histories of the same name.
struct HistoryId {
  std::string host;
  std::string history;

  auto operator<=>(const HistoryId&) const = default;
};

class WindowStore {
 public:
  // `name` is a plain identifier. `server` must outlive it.
  WindowStore(ClickHouse& server, std::string name) : server_(server), name_(std::move(name)) {}

  // What to ask a daemon for each window. 0 is all functions.
  static void AddQueries(uint32_t max_functions, v1::CollectRequest& request);
  static absl::Status AppendRow(const HistoryId& id, const std::string& target,
                                const v1::CollectResponse::Window& window, std::string& rows);
  // Rows of one history and one partition are inserted in order: if an insert fails, only its first ones may be there.
  static int64_t PartitionOf(const v1::CollectResponse::Window& window);

  // Has an entry for each of `ids`.
  absl::StatusOr<std::map<HistoryId, v1::Position>> Positions(const std::vector<HistoryId>& ids);
  // Marks the windows that `window` replaces. It comes before that one's row, and does no harm if repeated.
  absl::Status MarkReplaced(const HistoryId& id, const v1::CollectResponse::Window& window);
  absl::Status Insert(const std::vector<absl::string_view>& rows);

 private:
  ClickHouse& server_;
  const std::string name_;
};

}  // namespace memd

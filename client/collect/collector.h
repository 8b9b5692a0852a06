// Moves windows from daemons into ClickHouse, round by round.

#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/backends/daemon_client.h"
#include "client/collect/window_store.h"

namespace memd {

// It trusts a position only while every insert since it was read has succeeded, so it may be killed at any moment.
class Collector {
 public:
  struct Options {
    std::function<std::unique_ptr<DaemonClient>(const std::string& target)> connect;
    std::function<void(const std::string&)> log;
    uint32_t max_functions;
    v1::Moment since;
  };
  struct Progress {
    size_t targets = 0;
    size_t failing_targets = 0;
    uint64_t waiting_windows = 0;
    // Since the start.
    uint64_t windows = 0;
    uint64_t bytes = 0;
  };

  // `store` must outlive it.
  Collector(WindowStore& store, Options options);

  void SetTargets(const std::vector<std::string>& targets);
  // Returns whether more is waiting. An error is ClickHouse's.
  absl::StatusOr<bool> Round();
  Progress progress() const;

 private:
  struct Host {
    std::string target;
    std::unique_ptr<DaemonClient> daemon;
    std::optional<HistoryId> id = {};
    std::optional<v1::Position> position = {};
    uint64_t waiting_windows = 0;
    bool is_cpu_time = false;  // Whether its next window is expected to be the timer's.
    std::string failure = {};
    absl::Duration backoff = {};                     // After a failure, so that dead hosts seldom hold up a round.
    absl::Duration next_try = absl::ZeroDuration();  // By Uptime().
  };
  // What one host gave in one round.
  struct Fetched {
    absl::Status status;
    HistoryId id;
    uint64_t waiting_windows = 0;
    bool is_cpu_time = false;
    uint64_t windows = 0;
    std::string rows;
    v1::Position end;
    std::optional<v1::CollectResponse::Window> replacing;
  };

  absl::Status CollectBatch(std::span<Host* const> hosts);
  absl::Status FindPositions(std::span<Host* const> hosts);
  Fetched Fetch(const Host& host, uint32_t max_windows) const;
  // Moves a host on past what has been inserted.
  void Advance(Host& host, Fetched& fetched);

  WindowStore& store_;
  const Options options_;
  WindowRows format_{/*has_new_columns=*/false};
  std::list<Host> hosts_;
  std::map<HistoryId, std::string> targets_by_id_;
  Progress progress_;
};

}  // namespace memd

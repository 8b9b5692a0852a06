#include "client/collect/collector.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/uptime.h"
#include "client/backends/in_parallel.h"
#include "profile/analysis/cpu_time.h"

namespace memd {
namespace {

// One insert takes at most this many hosts and windows, which at 40 KB a window bounds the collector's memory.
constexpr size_t kMaxHosts = 500, kMaxWindows = 1000;
// A host that is far behind gives this many a round, so that its answer stays within --timeout.
constexpr size_t kMaxHostWindows = 100;
// The longest host name that DNS allows.
constexpr size_t kMaxNameBytes = 255;
// A host that has failed is asked again after 1 s, then 2 s, 4 s and so on, up to this.
constexpr absl::Duration kLongestBackoff = absl::Minutes(1);

}  // namespace

Collector::Collector(WindowStore& store, Options options) : store_(store), options_(std::move(options)) {}

void Collector::SetTargets(const std::vector<std::string>& targets) {
  absl::flat_hash_set<absl::string_view> added(targets.begin(), targets.end());
  std::erase_if(targets_by_id_, [&](const auto& entry) { return !added.contains(entry.second); });
  const size_t removed = hosts_.remove_if([&](const Host& host) { return added.erase(host.target) == 0; });
  for (const std::string& target : targets) {
    if (added.contains(target)) hosts_.push_back({target, options_.connect(target)});
  }
  if (removed + added.size() > 0) options_.log(absl::StrCat("targets: ", hosts_.size()));
}

absl::StatusOr<bool> Collector::Round() {
  std::vector<Host*> due;
  const absl::Duration now = Uptime();
  for (Host& host : hosts_) {
    if (host.next_try <= now) due.push_back(&host);
  }
  for (size_t first = 0; first < due.size(); first += kMaxHosts) {
    absl::Status status = CollectBatch(std::span(due).subspan(first, std::min(kMaxHosts, due.size() - first)));
    if (status.ok()) continue;
    // The insert may have landed all the same, or a crash may have undone earlier ones.
    for (Host& host : hosts_) host.position.reset();
    return status;
  }
  return std::ranges::any_of(
      due, [](const Host* host) { return host->failure.empty() && (!host->position || host->waiting_windows > 0); });
}

absl::Status Collector::CollectBatch(std::span<Host* const> hosts) {
  RETURN_IF_ERROR(FindPositions(hosts));
  const size_t behind = std::ranges::count_if(hosts, [](const Host* host) { return host->waiting_windows > 0; });
  std::vector<Fetched> batch(hosts.size());
  InParallel(hosts.size(), [&](size_t i) {
    const size_t sharers = hosts[i]->waiting_windows > 0 ? behind : hosts.size();
    batch[i] = Fetch(*hosts[i], std::min(kMaxWindows / sharers, kMaxHostWindows));
  });

  std::vector<absl::string_view> rows;
  for (const Fetched& fetched : batch) {
    if (fetched.replacing) RETURN_IF_ERROR(store_.MarkReplaced(fetched.id, *fetched.replacing));
    if (fetched.windows > 0) rows.emplace_back(fetched.rows);
  }
  if (!rows.empty()) RETURN_IF_ERROR(store_.Insert(format_, rows));
  for (size_t i = 0; i < hosts.size(); ++i) Advance(*hosts[i], batch[i]);
  return absl::OkStatus();
}

absl::Status Collector::FindPositions(std::span<Host* const> hosts) {
  std::vector<HistoryId> ids;
  for (const Host* host : hosts) {
    if (host->id && !host->position) ids.push_back(*host->id);
  }
  // Positions are unknown at the start and after a failed round, so an upgrade of the table is noticed then.
  if (!ids.empty()) {
    ASSIGN_OR_RETURN(format_, store_.AskRowFormat());
  }
  ASSIGN_OR_RETURN(const auto positions, store_.Positions(ids));
  for (Host* host : hosts) {
    if (host->id && !host->position) host->position = positions.at(*host->id);
  }
  return absl::OkStatus();
}

Collector::Fetched Collector::Fetch(const Host& host, uint32_t max_windows) const {
  v1::CollectRequest request;
  WindowRows::SetQueries(host.is_cpu_time, options_.max_functions, request);
  *request.mutable_since() = options_.since;
  request.set_max_windows(max_windows);
  if (host.position) {
    request.set_history(host.id->history);
    *request.mutable_position() = *host.position;
  }
  Fetched fetched;
  fetched.is_cpu_time = host.is_cpu_time;
  int64_t partition = 0;
  bool has_enough = false;
  fetched.status = host.daemon->Collect(request, [&](const v1::CollectResponse& response) {
    if (!response.has_window()) {
      const auto name = [](absl::string_view text) {
        return Printable(text.empty() ? kUnknownText : text.substr(0, kMaxNameBytes));
      };
      fetched.id = {name(response.host()), name(response.history())};
      fetched.waiting_windows = response.waiting_windows();
      return absl::OkStatus();
    }
    // A window waits for the next round if it would not be inserted in order, or if the host has switched between
    // CPU time and latency, which need different queries.
    const v1::CollectResponse::Window& window = response.window();
    fetched.is_cpu_time = !window.answers().empty() && IsCpuTime(window.answers(0).summary());
    has_enough = !host.position || fetched.is_cpu_time != host.is_cpu_time || fetched.id != host.id ||
                 fetched.windows == max_windows ||
                 (fetched.windows > 0 && (window.replaces() || WindowStore::PartitionOf(window) != partition));
    if (has_enough) return absl::CancelledError();
    RETURN_IF_ERROR(format_.Append(fetched.id, host.target, window, fetched.rows));
    if (window.replaces()) fetched.replacing = window;
    partition = WindowStore::PartitionOf(window);
    fetched.end = window.position();
    ++fetched.windows;
    return absl::OkStatus();
  });
  if (has_enough) fetched.status = absl::OkStatus();
  return fetched;
}

void Collector::Advance(Host& host, Fetched& fetched) {
  progress_.windows += fetched.windows;
  progress_.bytes += fetched.rows.size();
  host.is_cpu_time = fetched.status.ok() && fetched.is_cpu_time;  // After a failure it may be an older daemon.
  if (fetched.windows > 0) host.position = fetched.end;
  host.waiting_windows = fetched.waiting_windows - std::min(fetched.windows, fetched.waiting_windows);
  if (fetched.status.ok() && fetched.id != host.id) {
    if (host.id) targets_by_id_.erase(*host.id);
    const auto [first, is_new] = targets_by_id_.try_emplace(fetched.id, host.target);
    if (!is_new) fetched.status = absl::AlreadyExistsError(absl::StrCat("it is the same daemon as ", first->second));
    host.id = is_new ? std::optional(fetched.id) : std::nullopt;
    host.position.reset();
  }
  const std::string failure(fetched.status.message());
  if (failure.empty() != std::exchange(host.failure, failure).empty())
    options_.log(absl::StrCat(host.target, ": ", failure.empty() ? "answers again" : failure));
  host.backoff =
      fetched.status.ok() ? absl::ZeroDuration() : std::clamp(2 * host.backoff, absl::Seconds(1), kLongestBackoff);
  host.next_try = Uptime() + host.backoff;
}

Collector::Progress Collector::progress() const {
  Progress progress = progress_;
  progress.targets = hosts_.size();
  for (const Host& host : hosts_) {
    progress.failing_targets += host.failure.empty() ? 0 : 1;
    progress.waiting_windows += host.waiting_windows;
  }
  return progress;
}

}  // namespace memd

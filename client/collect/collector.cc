#include "client/collect/collector.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/backends/in_parallel.h"

namespace memd {
namespace {

// For one insert.
constexpr size_t kMaxHosts = 500, kMaxWindows = 1000;
constexpr size_t kMaxHostWindows = 100;
constexpr size_t kMaxNameBytes = 255;
constexpr absl::Duration kLongestRest = absl::Minutes(1);

}  // namespace

Collector::Collector(WindowStore& store, Options options) : store_(store), options_(std::move(options)) {
  WindowStore::AddQueries(options_.max_functions, request_);
  *request_.mutable_since() = options_.since;
}

void Collector::SetTargets(const std::vector<std::string>& targets) {
  absl::flat_hash_set<absl::string_view> added(targets.begin(), targets.end());
  std::erase_if(targets_by_owner_, [&](const auto& entry) { return !added.contains(entry.second); });
  const size_t removed = hosts_.remove_if([&](const Host& host) { return added.erase(host.target) == 0; });
  for (const std::string& target : targets) {
    if (added.contains(target)) hosts_.push_back({target, options_.connect(target)});
  }
  if (removed + added.size() > 0) options_.log(absl::StrCat("targets: ", hosts_.size()));
}

absl::StatusOr<bool> Collector::Round() {
  std::vector<Host*> due;
  const absl::Time now = absl::Now();
  for (Host& host : hosts_) {
    if (host.resting_until <= now) due.push_back(&host);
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
  absl::Status status = FindPositions(hosts);
  RETURN_IF_ERROR(status);
  const size_t behind = std::ranges::count_if(hosts, [](const Host* host) { return host->waiting_windows > 0; });
  std::vector<Load> loads(hosts.size());
  InParallel(hosts.size(), [&](size_t i) {
    const size_t sharers = hosts[i]->waiting_windows > 0 ? behind : hosts.size();
    loads[i] = Fetch(*hosts[i], std::min(kMaxWindows / sharers, kMaxHostWindows));
  });

  std::vector<absl::string_view> rows;
  for (const Load& load : loads) {
    if (load.replacing && status.ok()) status = store_.Retire(load.owner, *load.replacing);
    if (load.windows > 0) rows.emplace_back(load.rows);
  }
  if (status.ok() && !rows.empty()) status = store_.Insert(rows);
  for (size_t i = 0; status.ok() && i < hosts.size(); ++i) Settle(*hosts[i], loads[i]);
  return status;
}

absl::Status Collector::FindPositions(std::span<Host* const> hosts) {
  std::vector<Owner> owners;
  for (const Host* host : hosts) {
    if (host->owner && !host->position) owners.push_back(*host->owner);
  }
  const absl::StatusOr<std::map<Owner, v1::Position>> positions = store_.Positions(owners);
  RETURN_IF_ERROR(positions.status());
  for (Host* host : hosts) {
    if (host->owner && !host->position) host->position = positions->at(*host->owner);
  }
  return absl::OkStatus();
}

Collector::Load Collector::Fetch(const Host& host, uint32_t max_windows) const {
  v1::CollectRequest request = request_;
  request.set_max_windows(max_windows);
  if (host.position) {
    request.set_history(host.owner->history);
    *request.mutable_position() = *host.position;
  }
  Load load;
  int64_t partition = 0;
  bool has_enough = false;
  load.status = host.daemon->Collect(request, [&](const v1::CollectResponse& response) {
    if (!response.has_window()) {
      const auto name = [](absl::string_view text) {
        return Printable(text.empty() ? kUnknownText : text.substr(0, kMaxNameBytes));
      };
      load.owner = {name(response.host()), name(response.history())};
      load.waiting_windows = response.waiting_windows();
      return absl::OkStatus();
    }
    // What would not be inserted in order is left for the next round.
    const v1::CollectResponse::Window& window = response.window();
    has_enough = !host.position || load.owner != host.owner || load.windows == max_windows ||
                 (load.windows > 0 && (window.replaces() || WindowStore::PartitionOf(window) != partition));
    if (has_enough) return absl::CancelledError();
    RETURN_IF_ERROR(WindowStore::AppendRow(load.owner, host.target, window, load.rows));
    if (window.replaces()) load.replacing = window;
    partition = WindowStore::PartitionOf(window);
    load.end = window.position();
    ++load.windows;
    return absl::OkStatus();
  });
  if (has_enough) load.status = absl::OkStatus();
  return load;
}

void Collector::Settle(Host& host, Load& load) {
  progress_.windows += load.windows;
  progress_.bytes += load.rows.size();
  if (load.windows > 0) host.position = load.end;
  host.waiting_windows = load.waiting_windows - std::min(load.windows, load.waiting_windows);
  if (load.status.ok() && load.owner != host.owner) {
    if (host.owner) targets_by_owner_.erase(*host.owner);
    const auto [first, is_new] = targets_by_owner_.try_emplace(load.owner, host.target);
    if (!is_new) load.status = absl::AlreadyExistsError(absl::StrCat("it is the same daemon as ", first->second));
    host.owner = is_new ? std::optional(load.owner) : std::nullopt;
    host.position.reset();
  }
  const std::string failure(load.status.message());
  if (failure.empty() != std::exchange(host.failure, failure).empty())
    options_.log(absl::StrCat(host.target, ": ", failure.empty() ? "answers again" : failure));
  host.rest = load.status.ok() ? absl::ZeroDuration() : std::clamp(2 * host.rest, absl::Seconds(1), kLongestRest);
  host.resting_until = load.status.ok() ? absl::InfinitePast() : absl::Now() + host.rest;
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

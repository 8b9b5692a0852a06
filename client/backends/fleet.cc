#include "client/backends/fleet.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "base/uptime.h"
#include "client/backends/in_parallel.h"
#include "profile/query/stream_part.h"

namespace memd {
namespace {

// Each host that `watch` follows takes a thread.
constexpr size_t kMaxFollowed = 1000;

bool UsesHost(const auto& request) {
  return std::ranges::count(request.keys(), kHostKey) > 0 ||
         std::ranges::count(request.filters(), kHostKey, &v1::Filter::key) > 0;
}

absl::Status NeedsOneHost(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat(what, " is for one host; give one --target, and not the key host"));
}

}  // namespace

std::unique_ptr<Fleet> Fleet::OfOne(std::string target, std::unique_ptr<Backend> backend) {
  std::vector<Host> hosts;
  hosts.push_back({std::move(target), std::move(backend)});
  return std::make_unique<Fleet>(std::move(hosts));
}

absl::Status Fleet::OutageOf(const std::string& target) const {
  const auto outage = outages_.find(target);
  return outage != outages_.end() && Uptime() < outage->second.until ? outage->second.status : absl::OkStatus();
}

void Fleet::NoteFailure(const std::string& target, const absl::Status& status) {
  if (HasManyHosts() && absl::IsUnavailable(status) && OutageOf(target).ok())
    outages_[target] = {status, Uptime() + retry_after_};
}

absl::Status Fleet::Gather(FleetQuery& query, absl::FunctionRef<absl::Status(Backend&, FleetQuery::Slices&)> ask) {
  absl::Status gathered = query.Gather(ask);
  for (const auto& [target, status] : query.failures()) NoteFailure(target, status);
  return gathered;
}

std::vector<Fleet::HostStatus> Fleet::GetStatuses() {
  std::vector<HostStatus> all(hosts_.size());
  InParallel(hosts_.size(), [&](size_t i) {
    const absl::Status outage = OutageOf(hosts_[i].target);
    all[i] = {hosts_[i].target, hosts_[i].target, outage.ok() ? hosts_[i].backend->GetStatus() : outage};
  });
  for (const HostStatus& each : all) NoteFailure(each.target, each.status.status());
  std::map<std::string, std::map<std::string, std::string>> histories;  // Targets, by name and history.
  repeated_targets_.clear();
  for (const HostStatus& each : all) {
    if (!each.status.ok()) continue;
    const std::string& history = each.status->daemon().history();
    const auto [first, is_new] = histories[each.status->source().host()].try_emplace(history, each.target);
    if (!is_new && !history.empty()) repeated_targets_[each.target] = first->second;
  }
  names_.clear();
  for (HostStatus& each : all) {
    if (!each.status.ok()) continue;
    if (const std::string& own = each.status->source().host(); !own.empty() && histories[own].size() == 1)
      each.name = own;
    names_.push_back(each.name);
  }
  if (names_.size() < hosts_.size()) names_.clear();
  return all;
}

std::vector<FleetQuery::Host> Fleet::HostsFor(const v1::QueryRequest& request) {
  std::vector<HostStatus> statuses;
  if (UsesHost(request) && names_.empty()) statuses = GetStatuses();
  std::vector<FleetQuery::Host> hosts;
  for (size_t i = 0; i < hosts_.size(); ++i) {
    absl::StatusOr<std::string> name = names_.empty() ? hosts_[i].target : names_[i];
    if (!statuses.empty()) name = statuses[i].name;
    if (!statuses.empty() && !statuses[i].status.ok()) name = statuses[i].status.status();
    if (const absl::Status outage = OutageOf(hosts_[i].target); !outage.ok()) name = outage;
    hosts.push_back({hosts_[i].target, std::move(name), hosts_[i].backend.get()});
  }
  return hosts;
}

bool Fleet::PassesOn(const v1::QueryRequest& request) const { return !HasManyHosts() && !UsesHost(request); }

absl::Status Fleet::Query(const v1::QueryRequest& request, AnswerSink sink) {
  if (PassesOn(request)) return hosts_.front().backend->Query(request, sink);
  FleetQuery query(request, HostsFor(request));
  RETURN_IF_ERROR(Gather(query, [&](Backend& host, FleetQuery::Slices& slices) {
    return host.Query(query.for_hosts(), [&answer = slices[0].emplace_back()](const v1::Answer& part, bool /*last*/) {
      answer.Append(part);
      return absl::OkStatus();
    });
  }));
  return query.Finish([&](size_t /*slice*/, const v1::Answer& part, bool last) { return sink(part, last); });
}

void Fleet::Expect(const v1::QueryRequest& request, uint32_t slices) {
  // Only a recording gains, and that is always a single host.
  if (!HasManyHosts()) hosts_.front().backend->Expect(FleetQuery(request, {}).for_hosts(), slices);
}

std::vector<v1::MissingHost> Fleet::VisitHosts(const v1::QueryRequest& request, HostVisitor visit) {
  v1::QueryRequest named = request;
  named.add_keys(std::string(kHostKey));  // So that hosts get their names.
  FleetQuery query(named, HostsFor(named));
  Mutex mutex;  // Guards the failures of `query` while the threads run.
  InParallel(query.chosen().size(), [&](size_t i) {
    const FleetQuery::Host& host = query.chosen()[i];
    const auto repeated = repeated_targets_.find(host.target);
    const absl::Status status = repeated == repeated_targets_.end() ? visit(*host.name, host.target, *host.backend)
                                                                    : SameDaemonAs(repeated->second);
    const MutexLock lock(mutex);
    if (!status.ok()) query.AddFailure(host.target, status);
  });
  for (const auto& [target, status] : query.failures()) NoteFailure(target, status);
  return query.MissingHosts();
}

absl::Status Fleet::Watch(const v1::WatchRequest& request, WatchSink sink) {
  if (PassesOn(request.query())) return hosts_.front().backend->Watch(request, sink);
  return request.slices() == 0 ? Follow(request, sink) : AnswerInSlices(request, sink);
}

// Each host slices the time that it has, and its slices go to those of the whole range in which they lie.
absl::Status Fleet::AnswerInSlices(const v1::WatchRequest& request, WatchSink sink) {
  v1::QueryRequest whole = request.query();
  whole.clear_keys();
  v1::Summary range;
  RETURN_IF_ERROR(Query(whole, [&](const v1::Answer& part, bool /*last*/) {
    range.MergeFrom(part.summary());
    return absl::OkStatus();
  }));
  const absl::Time start = FromProto(range.start());
  const absl::Duration length =
      absl::Ceil(std::max((FromProto(range.end()) - start) / request.slices(), absl::Nanoseconds(1)),
                 HasAddresses() ? absl::Nanoseconds(1) : absl::Seconds(1));

  FleetQuery query(request.query(), HostsFor(request.query()));
  v1::WatchRequest asked = request;
  *asked.mutable_query() = query.for_hosts();
  RETURN_IF_ERROR(Gather(query, [&](Backend& host, FleetQuery::Slices& slices) {
    HostAnswer answer;
    return host.Watch(asked, [&](const v1::WatchResponse& response) {
      answer.Append(response.answer());
      if (response.cursor().empty()) return absl::OkStatus();
      const int64_t slice = (FromProto(answer.summary().start()) - start) / length;
      slices[std::clamp<int64_t>(slice, 0, request.slices() - 1)].push_back(std::exchange(answer, {}));
      return absl::OkStatus();
    });
  }));
  return query.Finish([&](size_t slice, const v1::Answer& part, bool last) {
    return SendStreamPart(part, /*late=*/false, last ? absl::StrCat(slice) : "", sink);
  });
}

absl::Status Fleet::Follow(const v1::WatchRequest& request, WatchSink sink) {
  if (HasManyHosts() && !request.cursor().empty()) return NeedsOneHost("a cursor");
  if (hosts_.size() > kMaxFollowed)
    return absl::InvalidArgumentError(
        absl::StrCat("watch follows up to ", kMaxFollowed, " hosts; use `memctl collect`"));
  v1::QueryRequest named = request.query();
  if (!UsesHost(named)) named.add_keys(std::string(kHostKey));  // So that hosts get their names.
  FleetQuery query(named, HostsFor(named));
  const KeyList keys(query.keys().begin(), query.keys().begin() + request.query().keys_size());
  v1::WatchRequest asked = request;
  *asked.mutable_query() = query.for_hosts();
  asked.mutable_query()->set_limit(request.query().limit());

  Mutex mutex;  // Guards `sink`, `query`, `taken` and `ended_well` while the threads run.
  absl::Status taken;
  size_t ended_well = 0;
  const auto give = [&](const v1::WatchResponse& response) {
    if (taken.ok()) taken = sink(response);
    for (size_t i = 0; !taken.ok() && i < hosts_.size(); ++i) hosts_[i].backend->Cancel();
    return taken;
  };
  const auto give_gap = [&](const std::string& name, absl::string_view reason, uint64_t windows = 0) {
    v1::WatchResponse response;
    response.mutable_gap()->set_windows(windows);
    response.mutable_gap()->set_reason(absl::StrCat(name, ": ", reason));
    return give(response);
  };
  if (query.chosen().empty()) return query.NoAnswer();
  for (const auto& [target, status] : query.failures()) give_gap(target, status.message()).IgnoreError();

  const auto follow = [&](size_t i) {
    const FleetQuery::Host& host = query.chosen()[i];
    HostAnswer window;
    const absl::Status status = host.backend->Watch(asked, [&](const v1::WatchResponse& response) {
      window.Append(response.answer());
      const MutexLock lock(mutex);
      if (response.has_gap()) return give_gap(*host.name, response.gap().reason(), response.gap().windows());
      if (response.cursor().empty()) return absl::OkStatus();
      HostSum sum(keys);
      sum.Add(*host.name, {&window, 1});
      window.summary().mutable_source()->set_host(*host.name);
      return sum.rows().Finish(std::exchange(window, {}).summary(), 0, [&](const v1::Answer& part, bool last) {
        return SendStreamPart(part, response.late(), last ? response.cursor() : "", give);
      });
    });
    const MutexLock lock(mutex);
    if (status.ok()) return void(++ended_well);
    query.AddFailure(host.target, status);
    if (HasManyHosts()) give_gap(*host.name, status.message()).IgnoreError();
  };
  InParallel(query.chosen().size(), follow, kMaxFollowed);
  return !taken.ok() || ended_well > 0 ? taken : query.NoAnswer();
}

absl::Status Fleet::ListSamples(const v1::SamplesRequest& request, SamplesSink sink) {
  if (HasManyHosts() || UsesHost(request)) return NeedsOneHost("a list of samples");
  return hosts_.front().backend->ListSamples(request, sink);
}

absl::Status Fleet::Snapshot(const v1::SnapshotRequest& request, BytesSink sink) {
  return HasManyHosts() ? NeedsOneHost("a snapshot") : hosts_.front().backend->Snapshot(request, sink);
}

absl::StatusOr<v1::Status> Fleet::GetStatus() {
  if (HasManyHosts()) return NeedsOneHost("this");
  return hosts_.front().backend->GetStatus();
}

}  // namespace memd

#include "client/backends/fleet_query.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "client/backends/in_parallel.h"
#include "profile/query/missing_hosts.h"
#include "profile/query/name_filter.h"
#include "profile/schema/abilities.h"

namespace memd {

FleetQuery::FleetQuery(const v1::QueryRequest& request, const std::vector<Host>& hosts)
    : request_(request), for_hosts_(request) {
  for (const std::string& name : request.keys()) keys_.push_back(KeyNamed(name));
  for_hosts_.clear_limit();
  auto& keys = *for_hosts_.mutable_keys();
  keys.erase(std::ranges::remove(keys, kHostKey).begin(), keys.end());
  auto& filters = *for_hosts_.mutable_filters();
  filters.erase(std::ranges::remove(filters, kHostKey, &v1::Filter::key).begin(), filters.end());

  // Host names match whatever their case, and targets are paths, which do not.
  NameFilter allowed;
  for (const v1::Filter& filter : request.filters()) {
    if (filter.key() != kHostKey) continue;
    allowed.Add(filter);
    v1::Filter lower = filter;
    absl::AsciiStrToLower(filter.has_exclude()   ? lower.mutable_exclude()
                          : filter.has_pattern() ? lower.mutable_pattern()
                                                 : lower.mutable_value());
    allowed.Add(lower);
  }
  for (const Host& host : hosts) {
    if (!host.name.ok()) {
      AddFailure(host.target, host.name.status());
    } else if (allowed.AllowsAnyOf({absl::AsciiStrToLower(*host.name), host.target})) {
      chosen_.push_back(host);
    }
  }
}

absl::Status FleetQuery::Gather(absl::FunctionRef<absl::Status(Backend&, Slices&)> ask) {
  Mutex mutex;  // Guards all members while the threads run.
  InParallel(chosen_.size(), [&](size_t i) {
    Slices slices;
    absl::Status status = ask(*chosen_[i].backend, slices);
    const MutexLock lock(mutex);
    if (status.ok() && !slices.empty()) status = Add(chosen_[i], slices);
    if (!status.ok()) AddFailure(chosen_[i].target, status);
  });
  if (groups_.empty()) return failures_.empty() && !chosen_.empty() ? absl::OkStatus() : NoAnswer();
  KeepBestGroup();
  return absl::OkStatus();
}

absl::Status FleetQuery::Add(const Host& host, const Slices& slices) {
  const v1::Summary& summary = slices.rbegin()->second.back().summary();
  const auto [first, is_new] = daemons_.try_emplace({summary.history(), summary.source().host()}, host.target);
  if (!is_new && !summary.history().empty()) return SameDaemonAs(first->second);
  auto group =
      std::ranges::find_if(groups_, [&](const Group& each) { return CheckAlike(each.source, summary.source()).ok(); });
  if (group == groups_.end()) group = groups_.insert(group, Group{summary.source()});
  group->targets.push_back(host.target);
  for (const auto& [slice, answers] : slices)
    group->sums.try_emplace(slice, keys_).first->second.Add(*host.name, answers);
  return absl::OkStatus();
}

void FleetQuery::KeepBestGroup() {
  // Any source of memory accesses beats page faults; then most hosts win. The target only makes a tie repeatable.
  const auto rank = [](const Group& group) {
    const bool has_latency = !group.source.latency_kind().empty();
    const bool has_accesses = has_latency || group.source.abilities().cost() == v1::Abilities::COST_CPU_TIME;
    return std::tuple(has_accesses, group.targets.size(), has_latency, std::ranges::max(group.targets));
  };
  std::iter_swap(groups_.begin(), std::ranges::max_element(groups_, {}, rank));
  for (; groups_.size() > 1; groups_.pop_back()) {
    const absl::Status why = absl::FailedPreconditionError(absl::StrCat(
        "its samples do not add up with the others' (", CheckAlike(groups_.back().source, groups_[0].source).message(),
        "); ask it apart, as with --filter host="));
    for (const std::string& target : groups_.back().targets) AddFailure(target, why);
  }
}

absl::Status FleetQuery::Finish(absl::FunctionRef<absl::Status(size_t, const v1::Answer&, bool)> sink) {
  if (groups_.empty()) return absl::OkStatus();
  for (const auto& [slice, sum] : groups_[0].sums) {
    ASSIGN_OR_RETURN(v1::Summary summary, sum.Summary());
    Describe(summary);
    const auto give = [&, at = slice](const v1::Answer& part, bool last) { return sink(at, part, last); };
    RETURN_IF_ERROR(sum.rows().Finish(summary, request_.limit(), give));
  }
  return absl::OkStatus();
}

void FleetQuery::Describe(v1::Summary& summary) const {
  *summary.mutable_filters() = request_.filters();
  summary.set_hosts(groups_[0].targets.size());
  NoteMissingHosts(MissingHosts(), summary);
}

std::vector<v1::MissingHost> FleetQuery::MissingHosts() const {
  std::vector<v1::MissingHost> missing;
  for (const auto& [target, status] : failures_) {
    missing.emplace_back().set_target(target);
    missing.back().set_reason(std::string(status.message()));
  }
  std::ranges::sort(missing, {}, &v1::MissingHost::target);
  return missing;
}

absl::Status FleetQuery::NoAnswer() const {
  if (failures_.empty()) return absl::NotFoundError("no host has that name; `memctl status` lists them");
  const auto& [target, status] = failures_.front();
  if (failures_.size() == 1) return status;
  return {status.code(),
          absl::StrCat("none of ", failures_.size(), " hosts answered; ", target, ": ", status.message())};
}

}  // namespace memd

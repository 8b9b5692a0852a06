#include "client/backends/fleet.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/backends/host_sum.h"
#include "client/backends/in_parallel.h"

namespace memd {
namespace {

constexpr absl::string_view kHost = "host";
constexpr size_t kMaxFollowed = 1000;

bool UsesHost(const auto& request) {
  return std::ranges::count(request.keys(), kHost) + std::ranges::count(request.filters(), kHost, &v1::Filter::key) > 0;
}

absl::Status NeedsOneHost(absl::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat(what, " is for one host; give one --target, and not the key host"));
}

// Samples add up only if this is the same. The first field is what is preferred.
auto KindOf(const v1::Source& source) {
  return std::tuple(!source.latency_kind().empty(), source.simulated(), source.kind(), source.latency_kind(),
                    source.min_latency_cycles());
}
using Kind = decltype(KindOf({}));

}  // namespace

// One request, on its way to the hosts and back.
class Fleet::Question {
 public:
  using Slices = std::map<size_t, std::vector<v1::Answer>>;
  using Ask = absl::FunctionRef<absl::Status(Backend&, Slices&)>;

  Question(Fleet& fleet, const v1::QueryRequest& request) : fleet_(fleet), request_(request), asked_(request) {
    for (const std::string& name : request.keys()) keys_.push_back(KeyNamed(name));
    asked_.clear_limit();
    auto& keys = *asked_.mutable_keys();
    keys.erase(std::ranges::remove(keys, kHost).begin(), keys.end());
    auto& filters = *asked_.mutable_filters();
    filters.erase(std::ranges::remove(filters, kHost, &v1::Filter::key).begin(), filters.end());
    Choose();
  }

  const v1::QueryRequest& asked() const { return asked_; }
  const KeyList& keys() const { return keys_; }
  // By index, with their names.
  const std::vector<std::pair<size_t, std::string>>& chosen() const { return chosen_; }
  const std::vector<std::pair<std::string, absl::Status>>& failures() const { return failures_; }

  absl::Status Gather(Ask ask) {
    std::mutex mutex;
    InParallel(chosen_.size(), [&](size_t i) {
      const auto& [index, name] = chosen_[i];
      Slices slices;
      absl::Status status = ask(*fleet_.hosts_[index].backend, slices);
      const std::lock_guard lock(mutex);
      if (status.ok() && !slices.empty()) status = Add(fleet_.hosts_[index].target, name, slices);
      if (!status.ok()) Fail(index, status);
    });
    if (groups_.empty()) return failures_.empty() && !chosen_.empty() ? absl::OkStatus() : NoAnswer();
    const auto rank = [](const auto& each) { return std::pair(std::get<0>(each.first), each.second.hosts.size()); };
    best_ = std::move(groups_.extract(std::ranges::max_element(groups_, {}, rank)).mapped());
    for (const auto& [kind, group] : groups_) {
      const absl::Status why = absl::FailedPreconditionError(
          absl::StrCat("its samples (", std::get<2>(kind),
                       ") do not add up with the others'; ask it apart, as with --filter host="));
      for (const std::string& target : group.hosts) failures_.emplace_back(target, why);
    }
    return absl::OkStatus();
  }

  // Gives `sink` the answer for each slice.
  absl::Status Finish(absl::FunctionRef<absl::Status(size_t slice, const v1::Answer&, bool last)> sink) {
    std::ranges::sort(failures_, {}, [](const auto& each) { return each.first; });
    for (const auto& [slice, sum] : best_.sums) {
      ASSIGN_OR_RETURN(v1::Summary summary, sum.Summary());
      Describe(summary);
      absl::Status status = sum.rows().Finish(
          summary, request_.limit(), [&, at = slice](const auto& part, bool last) { return sink(at, part, last); });
      RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  void Fail(size_t index, const absl::Status& status) { failures_.emplace_back(fleet_.hosts_[index].target, status); }

  absl::Status NoAnswer() const {
    if (failures_.empty()) return absl::NotFoundError("no host has that name; `memctl status` lists them");
    const absl::Status& first = failures_.front().second;
    if (failures_.size() == 1) return first;
    return {first.code(), absl::StrCat("none of ", failures_.size(), " hosts answered; ", failures_.front().first, ": ",
                                       first.message())};
  }

 private:
  struct Group {
    std::vector<std::string> hosts;
    std::map<size_t, HostSum> sums;  // By slice.
  };

  void Choose() {
    std::vector<Roll> roll;
    if (UsesHost(request_) && fleet_.names_.empty()) roll = fleet_.CallRoll();
    const bool is_filtered = asked_.filters_size() < request_.filters_size();
    for (size_t i = 0; i < fleet_.hosts_.size(); ++i) {
      const std::string& target = fleet_.hosts_[i].target;
      const std::string& name = !roll.empty() ? roll[i].name : (fleet_.names_.empty() ? target : fleet_.names_[i]);
      const auto names_it = [&](const v1::Filter& filter) {
        return filter.key() == kHost && (absl::EqualsIgnoreCase(filter.value(), name) || filter.value() == target);
      };
      if (!roll.empty() && !roll[i].status.ok()) {
        Fail(i, roll[i].status.status());
      } else if (!is_filtered || std::ranges::any_of(request_.filters(), names_it)) {
        chosen_.emplace_back(i, name);
      }
    }
  }

  absl::Status Add(const std::string& target, const std::string& name, const Slices& slices) {
    const v1::Summary& summary = slices.rbegin()->second.back().summary();
    const auto [first, is_new] = daemons_.try_emplace({summary.history(), summary.source().host()}, target);
    if (!is_new && !summary.history().empty())
      return absl::AlreadyExistsError(absl::StrCat("it is the same daemon as ", first->second));
    Group& group = groups_[KindOf(summary.source())];
    group.hosts.push_back(target);
    for (const auto& [slice, answers] : slices) group.sums.try_emplace(slice, keys_).first->second.Add(name, answers);
    return absl::OkStatus();
  }

  void Describe(v1::Summary& summary) const {
    *summary.mutable_filters() = request_.filters();
    const size_t answered = best_.hosts.size();
    summary.set_hosts(answered);
    if (answered + failures_.size() > 1) {
      summary.mutable_source()->set_host(
          absl::StrCat(answered, failures_.empty() ? "" : absl::StrCat(" of ", answered + failures_.size()), " hosts"));
    }
    std::map<std::string, std::vector<std::string>> by_reason;
    for (const auto& [target, status] : failures_) {
      v1::MissingHost& missing = *summary.add_missing_hosts();
      missing.set_target(target);
      missing.set_reason(std::string(status.message()));
      by_reason[absl::StrReplaceAll(status.message(), {{absl::StripPrefix(target, "unix:"), "it"}})].push_back(target);
    }
    for (const auto& [reason, targets] : by_reason)
      summary.mutable_source()->add_warnings(absl::StrCat("left out ", SomeNames(targets), ": ", reason));
  }

  Fleet& fleet_;
  const v1::QueryRequest& request_;
  v1::QueryRequest asked_;
  KeyList keys_;
  std::vector<std::pair<size_t, std::string>> chosen_;
  std::vector<std::pair<std::string, absl::Status>> failures_;          // By target.
  std::map<std::pair<std::string, std::string>, std::string> daemons_;  // Targets, by history and host.
  std::map<Kind, Group> groups_;
  Group best_;
};

std::unique_ptr<Fleet> Fleet::OfOne(std::string target, std::unique_ptr<Backend> backend) {
  std::vector<Host> hosts;
  hosts.push_back({std::move(target), std::move(backend)});
  return std::make_unique<Fleet>(std::move(hosts));
}

std::vector<Fleet::Roll> Fleet::CallRoll() {
  std::vector<Roll> roll(hosts_.size());
  InParallel(hosts_.size(),
             [&](size_t i) { roll[i] = {hosts_[i].target, hosts_[i].target, hosts_[i].backend->GetStatus()}; });
  std::map<std::string, std::set<std::string>> histories;  // By name.
  for (const Roll& each : roll) {
    if (each.status.ok()) histories[each.status->source().host()].insert(each.status->daemon().history());
  }
  names_.clear();
  for (Roll& each : roll) {
    if (!each.status.ok()) continue;
    if (const std::string& own = each.status->source().host(); !own.empty() && histories[own].size() == 1)
      each.name = own;
    names_.push_back(each.name);
  }
  if (names_.size() < hosts_.size()) names_.clear();
  return roll;
}

bool Fleet::PassesOn(const v1::QueryRequest& request) const { return !HasManyHosts() && !UsesHost(request); }

absl::Status Fleet::Query(const v1::QueryRequest& request, AnswerSink sink) {
  if (PassesOn(request)) return hosts_.front().backend->Query(request, sink);
  Question question(*this, request);
  absl::Status status = question.Gather([&](Backend& host, Question::Slices& slices) {
    return host.Query(question.asked(), [&answer = slices[0].emplace_back()](const v1::Answer& part, bool /*last*/) {
      answer.MergeFrom(part);
      return absl::OkStatus();
    });
  });
  RETURN_IF_ERROR(status);
  return question.Finish([&](size_t /*slice*/, const v1::Answer& part, bool last) { return sink(part, last); });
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
  absl::Status status = Query(whole, [&](const v1::Answer& part, bool /*last*/) {
    range.MergeFrom(part.summary());
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  const absl::Time start = FromProto(range.start());
  const absl::Duration length =
      absl::Ceil(std::max((FromProto(range.end()) - start) / request.slices(), absl::Nanoseconds(1)),
                 HasAddresses() ? absl::Nanoseconds(1) : absl::Seconds(1));

  Question question(*this, request.query());
  v1::WatchRequest asked = request;
  *asked.mutable_query() = question.asked();
  status = question.Gather([&](Backend& host, Question::Slices& slices) {
    v1::Answer answer;
    return host.Watch(asked, [&](const v1::WatchResponse& response) {
      answer.MergeFrom(response.answer());
      if (response.cursor().empty()) return absl::OkStatus();
      const int64_t slice = (FromProto(answer.summary().start()) - start) / length;
      slices[std::clamp<int64_t>(slice, 0, request.slices() - 1)].push_back(std::exchange(answer, {}));
      return absl::OkStatus();
    });
  });
  RETURN_IF_ERROR(status);
  return question.Finish([&](size_t slice, const v1::Answer& part, bool last) {
    return sink(StreamPart(part, /*late=*/false, last ? absl::StrCat(slice) : ""));
  });
}

absl::Status Fleet::Follow(const v1::WatchRequest& request, WatchSink sink) {
  if (HasManyHosts() && !request.cursor().empty()) return NeedsOneHost("a cursor");
  if (hosts_.size() > kMaxFollowed)
    return absl::InvalidArgumentError(
        absl::StrCat("watch follows up to ", kMaxFollowed, " hosts; use `memctl collect`"));
  v1::QueryRequest named = request.query();
  if (!UsesHost(named)) named.add_keys(std::string(kHost));  // So that hosts get their names.
  Question question(*this, named);
  const KeyList keys(question.keys().begin(), question.keys().begin() + request.query().keys_size());
  v1::WatchRequest asked = request;
  *asked.mutable_query() = question.asked();
  asked.mutable_query()->set_limit(request.query().limit());

  std::mutex mutex;
  absl::Status taken;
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
  if (question.chosen().empty()) return question.NoAnswer();
  for (const auto& [target, status] : question.failures()) give_gap(target, status.message()).IgnoreError();

  size_t ended_well = 0;
  const auto follow = [&](size_t i) {
    const auto& [index, name] = question.chosen()[i];
    v1::Answer window;
    const absl::Status status =
        hosts_[index].backend->Watch(asked, [&, &host = name](const v1::WatchResponse& response) {
          window.MergeFrom(response.answer());
          const std::lock_guard lock(mutex);
          if (response.has_gap()) return give_gap(host, response.gap().reason(), response.gap().windows());
          if (response.cursor().empty()) return absl::OkStatus();
          HostSum sum(keys);
          sum.Add(host, {&window, 1});
          window.mutable_summary()->mutable_source()->set_host(host);
          return sum.rows().Finish(std::exchange(window, {}).summary(), 0, [&](const v1::Answer& part, bool last) {
            return give(StreamPart(part, response.late(), last ? response.cursor() : ""));
          });
        });
    const std::lock_guard lock(mutex);
    if (status.ok()) return void(++ended_well);
    question.Fail(index, status);
    if (HasManyHosts()) give_gap(name, status.message()).IgnoreError();
  };
  InParallel(question.chosen().size(), follow, kMaxFollowed);
  return !taken.ok() || ended_well > 0 ? taken : question.NoAnswer();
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

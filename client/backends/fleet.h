// Asks many hosts as if they were one, and adds the key `host`.

#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/backends/fleet_query.h"
#include "profile/query/backend.h"

namespace memd {

// Rows are merged before they are cut to a limit. An answer covers the hosts that answered and whose samples add up,
// and names the rest. With one host and no use of that key, it changes nothing.
class Fleet final : public Backend {
 public:
  struct Host {
    std::string target;
    std::unique_ptr<Backend> backend;
  };

  // Of many hosts, one that has not answered is left out of later answers for `retry_after`, without being waited for.
  explicit Fleet(std::vector<Host> hosts, absl::Duration retry_after = absl::InfiniteDuration())
      : hosts_(std::move(hosts)), retry_after_(retry_after) {}
  static std::unique_ptr<Fleet> OfOne(std::string target, std::unique_ptr<Backend> backend);

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  // Slices are merged. Single windows are not: each is one host's, which its source names.
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  // These three are for one host.
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;
  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override;
  absl::StatusOr<v1::Status> GetStatus() override;

  void Expect(const v1::QueryRequest& request, uint32_t slices) override;
  std::vector<v1::MissingHost> VisitHosts(const v1::QueryRequest& request, HostVisitor visit) override;

  bool HasAddresses() const override { return hosts_.front().backend->HasAddresses(); }
  bool HasManyHosts() const override { return hosts_.size() > 1; }
  absl::Time Now() const override { return hosts_.front().backend->Now(); }

  struct HostStatus {
    std::string target;
    std::string name;  // The value of the key `host`.
    absl::StatusOr<v1::Status> status;
  };
  std::vector<HostStatus> GetStatuses();

 private:
  struct Outage {
    absl::Status status;
    absl::Duration until;  // By Uptime().
  };

  // OK unless the host is being left out.
  absl::Status OutageOf(const std::string& target) const;
  void NoteFailure(const std::string& target, const absl::Status& status);
  absl::Status Gather(FleetQuery& query, absl::FunctionRef<absl::Status(Backend&, FleetQuery::Slices&)> ask);
  // Asks the hosts for their names if `request` needs them.
  std::vector<FleetQuery::Host> HostsFor(const v1::QueryRequest& request);
  bool PassesOn(const v1::QueryRequest& request) const;
  absl::Status AnswerInSlices(const v1::WatchRequest& request, WatchSink sink);
  absl::Status Follow(const v1::WatchRequest& request, WatchSink sink);

  const std::vector<Host> hosts_;
  const absl::Duration retry_after_;
  std::map<std::string, Outage> outages_;  // By target.
  // For a target that reaches the same daemon as an earlier one: that one.
  std::map<std::string, std::string> repeated_targets_;
  std::vector<std::string> names_;  // Empty until every host has told its own.
};

}  // namespace memd

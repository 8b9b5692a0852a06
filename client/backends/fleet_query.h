// One request to a fleet: which hosts it goes to, and how their answers become one.

#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/backends/host_sum.h"
#include "profile/query/backend.h"

namespace memd {

inline constexpr absl::string_view kHostKey = "host";

inline absl::Status SameDaemonAs(const std::string& target) {
  return absl::AlreadyExistsError("it is the same daemon as " + target);
}

class FleetQuery {
 public:
  struct Host {
    std::string target;
    absl::StatusOr<std::string> name;  // The value of the key `host`, or why the host is not to be asked.
    Backend* backend;
  };
  struct Failure {
    std::string target;
    absl::Status status;
  };
  // One host's answers, by the slice of time that they lie in. A plain query has only slice 0.
  using Slices = std::map<size_t, std::vector<HostAnswer>>;

  // `request` must outlive it.
  FleetQuery(const v1::QueryRequest& request, const std::vector<Host>& hosts);

  // The request as a host takes it: with no limit, and without the key `host`.
  const v1::QueryRequest& for_hosts() const { return for_hosts_; }
  const KeyList& keys() const { return keys_; }
  // The hosts that the filters allow. All have names.
  const std::vector<Host>& chosen() const { return chosen_; }
  const std::vector<Failure>& failures() const { return failures_; }
  std::vector<v1::MissingHost> MissingHosts() const;
  void AddFailure(const std::string& target, const absl::Status& status) { failures_.push_back({target, status}); }

  // Calls `ask` for each chosen host, on many threads at once. Fails only if no host answers.
  absl::Status Gather(absl::FunctionRef<absl::Status(Backend&, Slices&)> ask);
  // Gives `sink` the merged answer for each slice.
  absl::Status Finish(absl::FunctionRef<absl::Status(size_t slice, const v1::Answer&, bool last)> sink);

  // The error for when no host has answered.
  absl::Status NoAnswer() const;

 private:
  // Hosts whose samples may be added up.
  struct Group {
    v1::Source source;
    std::vector<std::string> targets = {};
    std::map<size_t, HostSum> sums = {};  // By slice.
  };

  absl::Status Add(const Host& host, const Slices& slices);
  // Leaves the group that will answer, and counts the other groups' hosts as failures.
  void KeepBestGroup();
  void Describe(v1::Summary& summary) const;

  const v1::QueryRequest& request_;
  v1::QueryRequest for_hosts_;
  KeyList keys_;
  std::vector<Host> chosen_;
  std::vector<Failure> failures_;
  std::map<std::pair<std::string, std::string>, std::string> daemons_;  // Targets, by history and host.
  std::vector<Group> groups_;
};

}  // namespace memd

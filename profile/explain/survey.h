// The first look at one host: what each workload did in the time asked about. It decides which analyses are worth
// running, and it is what every finding's cost is a share of.

#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/explain/activity.h"
#include "profile/explain/evidence_command.h"
#include "profile/explain/finding.h"

namespace memd {

class Survey {
 public:
  // Takes the times and filters of `query`. `backend` is one host, and must outlive the result.
  static absl::StatusOr<Survey> Take(const v1::QueryRequest& query, Backend& backend, Address address);

  Backend& backend() const { return *backend_; }
  const Address& address() const { return address_; }
  // Its total is all latency, all page faults, or for the timer all CPU time.
  const v1::Summary& summary() const { return summary_; }
  const v1::Abilities& abilities() const { return summary_.source().abilities(); }
  bool is_cpu_time() const { return abilities().cost() == v1::Abilities::COST_CPU_TIME; }
  const Measures& total() const { return total_; }
  const Activities& workloads() const { return workloads_; }
  const Activity& ActivityOf(const std::string& workload) const { return memd::ActivityOf(workloads_, workload); }
  // The time that has samples, but at least a second.
  double seconds() const;

  // The times and filters as they were asked.
  const v1::QueryRequest& asked() const { return asked_; }
  // The same windows and filters, by `keys`.
  v1::QueryRequest QueryBy(absl::string_view keys) const;

  // A time of this answer, in a form that the backend takes. A recording may not know the time of day.
  v1::Moment MomentOf(absl::Time time) const;

  Cost CostOf(const Measures& part) const { return {part.CostShare(total_), part.kept_samples()}; }
  // Turns a share of another answer's total, which is a part of this one's, into a share of this one's.
  Estimate Rescaled(Estimate share, const v1::Summary& answer) const;
  // Whether a cost is worth a finding: at least `least_percent` of the workload's own, and not tiny by any other
  // measure.
  bool Matters(const std::string& workload, const Cost& cost, double least_percent) const;
  // The workloads for which that holds of the part that `part_of` gives.
  std::vector<std::string> WorkloadsWith(absl::FunctionRef<Cost(const Activity&)> part_of, double least_percent) const;

  // With its kind, workload and shares.
  Finding NewFinding(absl::string_view kind, const std::string& workload, const Cost& cost) const;
  // Adds the source, the times and the filters, narrowed to the workload.
  EvidenceCommand CommandFor(EvidenceCommand command, const std::string& workload) const;

 private:
  Survey(Backend& backend, Address address, v1::QueryRequest asked)
      : backend_(&backend), address_(std::move(address)), asked_(std::move(asked)) {}

  Backend* backend_;
  Address address_;
  v1::QueryRequest asked_;
  v1::Summary summary_;
  Measures total_;
  Activities workloads_;
};

}  // namespace memd

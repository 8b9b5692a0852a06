// What all findings have in common: their cost, their certainty, and how their data and code are named.

#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "profile/explain/kinds.h"
#include "profile/schema/measures.h"
#include "proto/analysis.pb.h"

namespace memd {

using Finding = v1::ExplainReport::Finding;
using Findings = std::vector<Finding>;
using Site = v1::ExplainReport::Site;

struct Cost {
  Cost& operator+=(const Cost& other) {
    share = {share.value + other.share.value, std::hypot(share.margin, other.share.margin)};
    samples += other.samples;
    return *this;
  }

  Estimate share;        // In percent of all cost in the answer.
  uint64_t samples = 0;  // The kept samples that it rests on.
};

// With its kind, workload and shares. `of_workload` is all that the workload cost within `summary`.
Finding NewFinding(absl::string_view kind, const std::string& workload, const Cost& cost, const v1::Summary& summary,
                   const Measures& of_workload);

// How directly the source shows the problem.
enum class Evidence : uint8_t { kMeasured, kInferred, kSuspected };

// Sets `confidence` and `basis`. Few samples lower the confidence by a step. `how` is a clause without a full stop.
void SetConfidence(Evidence evidence, absl::string_view how, Finding& finding);

// Multiplies both shares, their errors and the samples.
void ScaleCost(double factor, Finding& finding);

// Adds the share and the samples of `other`, and for the same workload on the same host its share of that too.
void AddShare(const Finding& other, Finding& finding);

void EraseSitesIf(absl::FunctionRef<bool(const Site&)> applies, Finding& finding);

// The sites' functions that take at least `least_part` of the cost of all sites, costliest first.
struct FunctionCost {
  std::string symbol;
  double share;
  const Site* costliest;
};
std::vector<FunctionCost> FunctionsOf(const Finding& finding, double least_part);

// "unknown" if there is none.
std::string CostliestFunction(const Finding& finding);

// Sorts the sites, and sets `code` from them. If they have fields, those replace `where`.
void NameFromSites(Finding& finding);

// A global's name, or else its mapping's.
std::string DataName(const std::string& symbol_daddr, const std::string& dso_daddr);

}  // namespace memd

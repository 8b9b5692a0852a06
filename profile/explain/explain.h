// Runs every analysis that a source allows, and ranks what they find. docs/explain.md gives the rules.

#pragma once

#include "absl/status/statusor.h"
#include "profile/explain/evidence_command.h"
#include "profile/query/backend.h"
#include "proto/analysis.pb.h"

namespace memd {

class SourceNames;

// What only memctl can add.
struct ExplainContext {
  // For the findings' commands. Each host of a fleet has its own name.
  Address address = {};
  SourceNames* names = nullptr;
  // One host or file to compare with, in place of the time before.
  Backend* baseline = nullptr;
  Address baseline_address = {};
};

absl::StatusOr<v1::ExplainReport> Explain(const v1::ExplainRequest& request, Backend& backend,
                                          const ExplainContext& context = {});

// Announces its questions, for a caller that asks a recording others first. See Backend::Expect().
void ExpectExplain(const v1::ExplainRequest& request, Backend& backend);

}  // namespace memd

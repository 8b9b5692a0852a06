// The findings of `explain`, with the members and source lines that debug information adds.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/debug/debug_backend.h"
#include "profile/explain/evidence_command.h"
#include "proto/analysis.pb.h"

namespace memd {

struct FindingsOptions {
  // Whether to compare with the time before.
  bool compares = true;
  // Where the findings' commands look for their evidence. By default, at the local daemon.
  Address address = {};
  // What to compare with in place of the time before.
  Backend* baseline = nullptr;
  Address baseline_address = {};
};

// Takes the times and filters of `query`, and its limit as the most findings.
absl::StatusOr<v1::ExplainReport> AskFindings(const v1::QueryRequest& query, DebugBackend& backend,
                                              const FindingsOptions& options = {});
// Announces its questions. See Backend::Expect().
void ExpectFindings(const v1::QueryRequest& query, Backend& backend, const FindingsOptions& options = {});

}  // namespace memd

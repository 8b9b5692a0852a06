// The analyses. Each asks a backend, so it is the same for a daemon, a recording and a snapshot.

#pragma once

#include "absl/status/statusor.h"
#include "profile/query/backend.h"
#include "proto/analysis.pb.h"

namespace memd {

absl::StatusOr<v1::SharingReport> AnalyzeSharing(const v1::AnalysisRequest& request, Backend& backend);
absl::StatusOr<v1::LatencyReport> AnalyzeLatency(const v1::AnalysisRequest& request, Backend& backend);
absl::StatusOr<v1::TlbReport> AnalyzeTlb(const v1::AnalysisRequest& request, Backend& backend);
absl::StatusOr<v1::NumaReport> AnalyzeNuma(const v1::AnalysisRequest& request, Backend& backend);
absl::StatusOr<v1::InstructionReport> AnalyzeInstructions(const v1::AnalysisRequest& request, Backend& backend);
absl::StatusOr<v1::DiffReport> AnalyzeDiff(const v1::DiffRequest& request, Backend& before, Backend& after);

// These announce an analysis's questions, so that a recording is read once for several analyses. See Backend::Expect().
void ExpectSharing(const v1::AnalysisRequest& request, Backend& backend);
void ExpectLatency(const v1::AnalysisRequest& request, Backend& backend);
void ExpectTlb(const v1::AnalysisRequest& request, Backend& backend);
void ExpectNuma(const v1::AnalysisRequest& request, Backend& backend);

}  // namespace memd

// memctl's commands. INVALID_ARGUMENT means wrong usage.

#pragma once

#include "absl/status/status.h"
#include "client/debug/debug_backend.h"
#include "client/fleet/fleet.h"
#include "client/options.h"
#include "client/render/console.h"

namespace memd {

absl::Status Report(const Options& options, DebugBackend& backend, Console& console);
absl::Status Samples(const Options& options, Backend& backend, Console& console);
absl::Status Watch(const Options& options, Backend& backend, Console& console);
absl::Status Hazards(const Options& options, Backend& backend, Console& console);
absl::Status Sharing(const Options& options, DebugBackend& backend, Console& console);
absl::Status Latency(const Options& options, Backend& backend, Console& console);
absl::Status Tlb(const Options& options, Backend& backend, Console& console);
absl::Status Numa(const Options& options, Backend& backend, Console& console);
absl::Status Annotate(const Options& options, DebugBackend& backend, Console& console);
// Returns the exit status, which is not 0 if the change is above --fail-above.
absl::StatusOr<int> Diff(const Options& options, Backend& before, Backend& after, Console& console);
absl::Status Snapshot(const Options& options, Backend& backend, Console& console);
absl::Status ShowStatus(const Options& options, Fleet& fleet, Console& console);
absl::Status ListKeys(Console& console);

// Under a table, or on standard error beside CSV; JSON has it within. Then the warnings.
void WriteSummary(const v1::Summary& summary, uint64_t shown_rows, Format format, Console& console);

}  // namespace memd

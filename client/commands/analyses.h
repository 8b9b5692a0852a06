// The commands that print a report of analysis.proto.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/commands/question.h"
#include "client/debug/debug_backend.h"
#include "proto/analysis.pb.h"

namespace memd {

// `line_bytes` is 0 for the source's own size of line.
absl::Status Sharing(uint32_t line_bytes, const Question& question, DebugBackend& backend, Console& console);
absl::Status Latency(const Question& question, Backend& backend, Console& console);
absl::Status Tlb(const Question& question, Backend& backend, Console& console);
absl::Status Numa(const Question& question, Backend& backend, Console& console);
// With any limit but 0, a long function shows only the instructions near samples.
absl::Status Annotate(const std::string& symbol, const Question& question, DebugBackend& backend, Console& console);

struct DiffOptions {
  v1::DiffRequest sides = {};
  Format format = Format::kTable;
  std::optional<double> fail_above_percent = {};
};

// Returns the exit status, which is not 0 if the change is above `fail_above_percent`.
absl::StatusOr<int> Diff(const DiffOptions& options, Backend& before, Backend& after, Console& console);

}  // namespace memd

// `memctl report`.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/commands/question.h"
#include "client/debug/debug_backend.h"

namespace memd {

struct WrittenRows {
  v1::Summary summary = {};
  uint64_t rows = 0;
  std::vector<std::string> notes = {};  // On a table's columns.
};

// The rows alone, as a table, CSV or JSON. `only_ranked` leaves out those that have too few samples for a rank.
absl::StatusOr<WrittenRows> WriteRows(const Question& question, Backend& backend, Console& console,
                                      bool only_ranked = false);

absl::Status Report(const Question& question, DebugBackend& backend, Console& console);

}  // namespace memd

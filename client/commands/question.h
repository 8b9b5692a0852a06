// What the commands that print rows have in common. In all commands, INVALID_ARGUMENT means wrong usage.

#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "client/render/console.h"
#include "client/render/format.h"
#include "profile/explain/evidence_command.h"
#include "profile/query/backend.h"

namespace memd {

struct Question {
  // The query, with `default_keys` unless the user chose keys. They are separated by commas.
  v1::QueryRequest QueryOr(absl::string_view default_keys) const;

  v1::QueryRequest query = {};
  Format format = Format::kTable;
  bool has_keys = false;  // True even if the user chose none, for one row of totals.
  std::string file = {};  // The file that is asked; empty for daemons.
  Address address = {};   // How a printed command reaches the same samples.
};

// Whether the source in the question's time range is the timer, whose rows call for other keys. A recording's never is.
absl::StatusOr<bool> CostsCpuTime(const Question& question, Backend& backend);

// Warns of each key that the user chose and the source cannot tell.
void NoteUntoldKeys(const Question& question, const v1::Source& source, Console& console);

// Under a table, or on standard error beside CSV; JSON has it within. Then the warnings.
void WriteSummary(const v1::Summary& summary, uint64_t shown_rows, Format format, Console& console);

}  // namespace memd

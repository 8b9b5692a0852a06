// The questions that memctl may ask of a file, and what must hold for their answers.

#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "profile/query/backend.h"

namespace memd::fuzz {

// Unless the query fails. The ledger must add up, and all text be printable.
std::optional<v1::Answer> CheckedAnswer(Backend& backend, absl::string_view keys, absl::string_view filters = "");

absl::StatusOr<std::string> SnapshotOf(Backend& backend);

inline constexpr size_t kQuestions = 13;
void AskQuestion(size_t index, Backend& backend);

// A hundred made-up samples in each second, with something for each analysis to find.
std::string SimulatedSnapshot(uint32_t seconds);

}  // namespace memd::fuzz

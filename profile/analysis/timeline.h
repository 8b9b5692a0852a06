// An answer for each of some consecutive slices of a time range.

#pragma once

#include <cstdint>
#include <vector>

#include "profile/analysis/rows.h"

namespace memd {

// `take` gets each row with the index of its slice. Returns a summary for each; there may be fewer than `slices`.
absl::StatusOr<std::vector<v1::Summary>> AskSlices(Backend& backend, const v1::QueryRequest& query, uint32_t slices,
                                                   absl::FunctionRef<void(size_t, const TypedRow&)> take);

// Of consecutive slices together.
v1::Summary Combined(const std::vector<v1::Summary>& slices);

}  // namespace memd

// A table as it is kept: serialized and compressed, with a checksum.

#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/window.pb.h"

namespace memd {

// Before compression.
inline constexpr size_t kMaxTableBytes = size_t{64} << 20;

std::string PackTable(const v1::Table& table);

// Trusts nothing: the result is safe to index and to print. Columns of keys that are not known here are left out.
// Fails with DATA_LOSS.
absl::StatusOr<v1::Table> UnpackTable(absl::string_view packed);

}  // namespace memd

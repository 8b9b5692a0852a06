// A table as it is kept in memory and on disk: serialized, in a zstd frame.

#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "profile/schema/keys.h"
#include "proto/window.pb.h"

namespace memd {

inline constexpr size_t kMaxTableBytes = size_t{64} << 20;

std::string PackTable(const v1::Table& table);

// Unpacking takes two steps, since several sets of keys may be wanted of one table.
absl::StatusOr<std::string> DecompressTable(absl::string_view packed);
// The bytes may come from anywhere. The result has those of `keys` that they have, and is safe to use and to print.
absl::StatusOr<v1::Table> ParseTable(absl::string_view bytes, KeySet keys);

}  // namespace memd

// A table as it is kept in memory and on disk: serialized as a `v1::Table`, in a zstd frame.

#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "profile/schema/keys.h"
#include "profile/table/table.h"

namespace memd {

inline constexpr size_t kMaxTableBytes = size_t{64} << 20;

std::string PackTable(const Table& table);

// Unpacking takes two steps, since several sets of keys may be wanted of one table.
absl::StatusOr<std::string> DecompressTable(absl::string_view packed);
// The bytes may come from anywhere. The result has those of `keys` that they have, and is safe to use and to print.
absl::StatusOr<Table> ParseTable(absl::string_view bytes, KeySet keys);

}  // namespace memd

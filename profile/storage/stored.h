// The one format of history and snapshots: records, one after another. See docs/format.md.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/byte_reader.h"
#include "profile/window/window.h"

namespace memd {

inline constexpr uint32_t kStoredVersion = 2;

// Whether a file that starts with these bytes, at least eight, is in this format.
bool IsStored(Bytes start);

std::string EncodeRecord(const v1::Record& head, absl::string_view body = {});
// The tables are the last bytes of the result. Fails if they cannot be read.
absl::StatusOr<std::string> EncodeWindow(const Window& window);

// What a file holds. Its tables have not been read, and so not checked.
struct StoredFile {
  std::vector<WindowPtr> windows;
  std::optional<v1::Source> snapshot_source;
  bool has_snapshot_end = false;
  // What had to be skipped: damage, and records of a later version.
  uint64_t damaged_bytes = 0;
  bool has_later_version = false;
};

// The windows keep `file`, which must be seekable. Fails only if it cannot be read.
absl::StatusOr<StoredFile> ReadStored(const std::shared_ptr<Input>& file);

}  // namespace memd

// Opens what `-i` and `--replay` name.

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/input.h"

namespace memd {

// `path` is a file, a FIFO, or "-" for standard input. A file that needs seeking, by its format or by `needs_seeking`,
// but comes through a pipe is first copied to a nameless temporary file.
absl::StatusOr<std::unique_ptr<Input>> OpenInput(const std::string& path, bool needs_seeking = false);

}  // namespace memd

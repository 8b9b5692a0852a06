// The daemon's pipeline without the daemon: answers questions about a recording.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "decoders/spe/classify.h"
#include "profile/query/backend.h"

namespace memd {

struct EngineOptions {
  std::string path;
  std::string symfs = {};
  // For Arm cores whose own is not known.
  std::optional<spe::SourceTable> spe_table = {};
  // Called often while reading, with the total if it is known.
  std::function<void(uint64_t bytes_read, std::optional<uint64_t> total_bytes)> progress = {};
  // For OpenFile(): there may be several passes, so a pipe is copied first.
  bool rereads = false;
};

// Each question reads the recording anew, and counts only the keys that it asks for. Times are the recording's own,
// taken as times since 1970, and a time `ago` counts back from its last sample.
std::unique_ptr<Backend> NewEngine(EngineOptions options);

// The same for a recording, or else a snapshot.
absl::StatusOr<std::unique_ptr<Backend>> OpenFile(EngineOptions options);

}  // namespace memd

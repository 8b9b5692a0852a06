// How to read a recording.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "decoders/spe/classify.h"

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

}  // namespace memd

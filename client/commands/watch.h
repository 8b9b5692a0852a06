// `memctl watch`.

#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "client/commands/question.h"
#include "profile/query/backend.h"

namespace memd {

struct WatchOptions {
  uint64_t count = 0;  // Of windows; 0 is no end.
  std::string cursor;
};

absl::Status Watch(const WatchOptions& options, const Question& question, Backend& backend, Console& console);

}  // namespace memd

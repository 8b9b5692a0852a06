// What is sent to the opener process.

#pragma once

#include <array>
#include <climits>
#include <cstdint>

#include "daemon/kernel/opener.h"
#include "decoders/perf/attr.h"

namespace memd {

// It comes with a socket for the reply, and an event perhaps with its leader. The reply is an errno, or 0 and the
// descriptor. For kCode and kThreadPointer it is 0 and then a second message with the bytes.
struct OpenerRequest {
  enum class Kind : uint8_t {
    kEvent,
    kMaps,
    kBinary,
    kJitMap,
    kKernelSymbols,
    kContainerNames,
    kWatchpoint,
    kPagemap,
    kPageFlags,
    kCode,
    kThreadPointer,
  };

  Kind kind = Kind::kEvent;
  perf::Attr attr = {};
  uint32_t cpu_or_pid = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  BinaryLocation::Via via = BinaryLocation::Via::kPath;
  User reader = {};
  std::array<char, PATH_MAX> path{};
};

}  // namespace memd

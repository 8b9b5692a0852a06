// Which events the privileged opener will open, and for whom.

#pragma once

#include <cstdint>
#include <string>

#include "decoders/perf/attr.h"

namespace memd {

// For the process that listens. Only what memd's sources use: nothing that copies a stack or general registers, probes
// code, or signals a task. `devices` is sysfs's directory of PMUs.
bool IsAllowedEvent(const perf::Attr& attr, const std::string& devices);

// For the resolver: the CPU clock, and watchpoints on writes in user mode, each with the general registers and no
// stack.
bool IsAllowedTimer(const perf::Attr& attr);
bool IsAllowedWatchpoint(const perf::Attr& attr);

}  // namespace memd

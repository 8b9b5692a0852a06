// Which events the privileged opener will open, and for whom.

#pragma once

#include <cstdint>
#include <string>

#include "decoders/perf/attr.h"

namespace memd {

// For the process that listens. Only what memd's sources use: nothing that copies a stack or general registers, probes
// code, or signals a task. `devices` is sysfs's directory of PMUs. The kernel's walk of frame pointers can copy
// words of a program's memory, so a PMU's samples get call chains only with `call_chains`.
bool IsAllowedEvent(const perf::Attr& attr, const std::string& devices, bool call_chains = false);

// For the resolver: the CPU clock and page faults, with the general registers and stacks; and watchpoints on writes in
// user mode, with those registers alone.
bool IsAllowedTimer(const perf::Attr& attr);
bool IsAllowedWatchpoint(const perf::Attr& attr);

}  // namespace memd

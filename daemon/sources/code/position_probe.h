// Measures which instruction a timer sample means on this host.

#pragma once

#include <cstdint>

#include "decoders/instructions/architecture.h"

namespace memd {

// Interrupts of a loop that waits for loads, by where they left the instruction pointer.
struct PositionCounts {
  uint32_t at = 0;
  uint32_t after = 0;
  uint32_t elsewhere = 0;

  // kUnknown unless one position clearly wins. An emulator that takes interrupts only at branches gives that.
  SamplePosition Verdict() const;
};

// Takes a few milliseconds on the calling thread, and needs no privilege and no perf event: a POSIX timer raises the
// same interrupt as perf's CPU clock. It handles SIGRTMIN for that time. Call it before seccomp forbids timers.
PositionCounts ProbeSamplePosition();

}  // namespace memd

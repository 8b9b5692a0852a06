// A timer sample, a watchpoint's hit or a page fault, once its registers and its stack have been turned into addresses
// and discarded.

#pragma once

#include <cstdint>

#include "base/byte_reader.h"
#include "decoders/access.h"
#include "decoders/raw_stack.h"
#include "decoders/sample_batch.h"

namespace memd {

struct ResolvedSample {
  uint64_t time_ns = 0;
  // For the timer, the nanoseconds of CPU time that the sample stands for. For Op::kWatch, how many writes it stands
  // for, counting the time between bursts. For Op::kFault, how many faults.
  uint64_t period = 0;
  uint64_t ip = kUnknown;  // Of the instruction that waited or wrote, if that is known.
  // Each is exact or kUnknown.
  uint64_t address = kUnknown;
  uint64_t physical = kUnknown;
  uint64_t page_bytes = kUnknown;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint16_t cpu = 0;
  uint16_t access_bytes = 0;  // 0 if unknown.
  // An atomic update is a locked load, as PEBS and IBS report it. Any other update of memory is a store.
  Op op = Op::kUnknown;
  Locked locked = Locked::kUnknown;
  Mode mode = Mode::kUser;
  StackEnd stack_end = StackEnd::kNoStack;
  // Its part of a list of callers that comes with it.
  uint32_t first_caller = 0;
  uint32_t caller_count = 0;
};

// The format of a chunk that holds them.
struct ResolvedSamples {
  const uint64_t* callers = nullptr;
  bool has_stacks = false;
  // Another event counts the same page faults, more often. These samples tell only how they divide among stacks.
  bool are_only_for_stacks = false;
};

// Moves up to a batch of samples from the start of `bytes` into `batch`.
void DecodeResolvedSamples(const ResolvedSamples& format, Bytes& bytes, SampleBatch& batch);

}  // namespace memd

// What a sample holds of its call stack, before anything has been looked up.

#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/byte_reader.h"

namespace memd {

// The most callers that a stack keeps. A deeper one loses its outermost frames, and is marked as cut.
inline constexpr size_t kMaxCallers = 255;

// What is known about the outer end of a stack.
enum class StackEnd : uint8_t {
  kNoStack,     // The sample has none.
  kComplete,    // It reaches the thread's first function.
  kCut,         // It has more callers, which are not known.
  kUnverified,  // It is a chain from the kernel or the hardware, which do not say why they stopped.
};

// Each part is empty if the sample lacks it, and points into the sample's record.
struct RawStack {
  // From the resolver: an address within each call instruction, innermost first, and how they end.
  Bytes callers = {};
  StackEnd end = StackEnd::kNoStack;

  // From a perf record.
  std::endian order = std::endian::native;
  Bytes chain = {};  // PERF_SAMPLE_CALLCHAIN.
  // Intel's last branch records, if they were kept as a call stack.
  Bytes calls = {};
  // The registers in `register_mask`, and the stack's memory from the stack pointer on.
  Bytes registers = {};
  uint64_t register_mask = 0;
  Bytes memory = {};
};

}  // namespace memd

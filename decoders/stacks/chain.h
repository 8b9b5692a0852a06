// Reads the callers that the kernel or the hardware has listed in a sample.

#pragma once

#include <cstdint>
#include <vector>

#include "decoders/raw_stack.h"

namespace memd::stacks {

// Both append an address within each call instruction, innermost first, until `callers` has kMaxCallers. They leave
// out the sampled instruction itself.
void AppendKernelCallers(const RawStack& stack, std::vector<uint64_t>& callers);
// From the last branch records if there are any, and else from the kernel's walk along frame pointers. With
// `from_kernel`, the first is where the thread entered the kernel. The addresses may be anything but the kernel's.
void AppendUserCallers(const RawStack& stack, bool from_kernel, std::vector<uint64_t>& callers);

}  // namespace memd::stacks

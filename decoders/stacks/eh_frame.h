// Reads the call frame information in .eh_frame, which compilers write for exceptions and stripping leaves in place.

#pragma once

#include <cstdint>

#include "decoders/stacks/frame_rule.h"

namespace memd::stacks {

// The rule at `address`, from the frame description at `description`, which is for the function that starts at
// `function`. The bytes are untrusted, and little-endian.
FrameRule EhFrameRule(Architecture architecture, ReadBinary read, uint64_t description, uint64_t function,
                      uint64_t address);

}  // namespace memd::stacks

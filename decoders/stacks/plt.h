// The stubs through which a binary calls its libraries. Only GNU ld describes them in .eh_frame, and only on x86.

#pragma once

#include <cstdint>

#include "decoders/stacks/frame_rule.h"

namespace memd::stacks {

// For a stub that only jumps, or one that has pushed so many bytes on its way to the dynamic linker.
inline FrameRule StubRule(Architecture architecture, int32_t pushed_bytes = 0) {
  FrameRule rule{
      .kind = FrameRule::Kind::kTable, .base = FrameRegistersOf(architecture).stack_pointer, .offset = pushed_bytes};
  if (architecture == Architecture::kX86) {
    rule.offset += sizeof(uint64_t);
    rule.return_address = {.kind = SavedValue::Kind::kAtFrame, .offset = -int32_t{sizeof(uint64_t)}};
  }
  return rule;
}

// For `offset` within .plt. With `has_landing_pads`, each x86 stub there starts with endbr64 and has no first jump.
inline FrameRule PltRule(Architecture architecture, uint64_t offset, bool has_landing_pads) {
  if (architecture != Architecture::kX86) {
    // The code that all stubs share pushes 16 bytes, as its first or second instruction.
    constexpr uint64_t kSharedBytes = 32;
    return architecture == Architecture::kArm64 && offset >= kSharedBytes ? StubRule(architecture) : FrameRule();
  }
  // A stub pushes its number, and jumps to the first 16 bytes, which push one more word.
  constexpr uint64_t kStubBytes = 16, kSharedPushEnd = 6;
  if (offset < kStubBytes) return StubRule(architecture, offset < kSharedPushEnd ? 8 : 16);
  const uint64_t push_end = has_landing_pads ? 9 : 11;
  return StubRule(architecture, offset % kStubBytes < push_end ? 0 : 8);
}

}  // namespace memd::stacks

// Finds a thread's callers in its registers and a copy of the top of its stack.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "decoders/raw_stack.h"
#include "decoders/stacks/frame_rule.h"

namespace memd::stacks {

// The rule for the code at an address of the thread's process, or nothing if no code is mapped there.
using FindRule = absl::FunctionRef<std::optional<FrameRule>(uint64_t address)>;

// Where the thread was in user mode. Nothing if `stack` lacks the registers that unwinding takes.
std::optional<uint64_t> UserInstruction(const RawStack& stack);

// Appends an address within each call instruction, innermost first, until `callers` has kMaxCallers. With
// `from_kernel`, the first is UserInstruction() itself. Each lies in code, so no other word of the stack gets out.
StackEnd Unwind(const RawStack& stack, bool from_kernel, FindRule find_rule, std::vector<uint64_t>& callers);

}  // namespace memd::stacks

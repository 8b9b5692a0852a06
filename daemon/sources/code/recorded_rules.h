// Unwinding tables for the binaries of a recording made with `perf record --call-graph dwarf`.

#pragma once

#include <cstdint>
#include <functional>

#include "daemon/naming/finder.h"
#include "decoders/stacks/frame_rule.h"

namespace memd {

// For Plan::open_frame_rules. It reads only the very files that ran. `finder` must outlive the result.
std::function<std::function<stacks::FrameRule(uint64_t file_offset)>(const MappedFile&)> FrameRulesFrom(Finder& finder);

}  // namespace memd

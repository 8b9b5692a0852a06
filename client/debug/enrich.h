// Adds to reports what only binaries and their debug information can tell.

#pragma once

#include "client/debug/debug_keys.h"
#include "proto/analysis.pb.h"

namespace memd {

// By its costliest instruction. It refers to `at`.
SampledAccess AccessAt(const v1::SharingReport::Offset& at);

// Fields and source lines.
void Enrich(DebugKeys& keys, v1::SharingReport& report);

// Instructions, source lines and the data that each accesses. Of a long function, unless `whole`, only the parts that
// have samples.
void Enrich(DebugKeys& keys, v1::InstructionReport& report, bool whole);

}  // namespace memd

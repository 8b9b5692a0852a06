// Adds to reports what only binaries and their debug information can tell.

#pragma once

#include "client/debug/debug_keys.h"
#include "proto/analysis.pb.h"

namespace memd {

// Fields and source lines, for the lines that have a verdict.
void Enrich(DebugKeys& keys, v1::SharingReport& report);

// Instructions and source lines. Of a long function, unless `whole`, only the parts that have samples.
void Enrich(DebugKeys& keys, v1::InstructionReport& report, bool whole);

}  // namespace memd

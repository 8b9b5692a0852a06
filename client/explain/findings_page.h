// A report of findings for the terminal, the live view and the HTML page.

#pragma once

#include "client/render/page.h"
#include "proto/analysis.pb.h"

namespace memd {

// The findings, or the one line that says there are none, and then what changed. It leaves out ClosingLines().
Page PageOf(const v1::ExplainReport& report);

}  // namespace memd

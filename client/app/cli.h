#pragma once

#include "client/render/console.h"

namespace memd {

// Runs memctl, and returns its exit status: 0 for an answer, 1 when there can be none, 2 for wrong usage.
int RunMemctl(int argc, const char* const* argv, Console& console);

}  // namespace memd

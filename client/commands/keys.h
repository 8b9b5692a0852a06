// `memctl keys`.

#pragma once

#include "absl/status/status.h"
#include "client/render/console.h"

namespace memd {

absl::Status ListKeys(Console& console);

}  // namespace memd

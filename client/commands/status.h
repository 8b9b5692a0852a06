// `memctl status`.

#pragma once

#include "absl/status/status.h"
#include "client/backends/fleet.h"
#include "client/render/console.h"
#include "client/render/format.h"

namespace memd {

absl::Status ShowStatus(Format format, Fleet& fleet, Console& console);

}  // namespace memd

// How a command that memctl prints reaches the file or daemon that was asked.

#pragma once

#include "client/backends/open.h"
#include "profile/explain/evidence_command.h"

namespace memd {

Address AddressOf(const BackendOptions& where);

}  // namespace memd

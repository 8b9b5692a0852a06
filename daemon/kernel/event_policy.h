// Which events the privileged opener will open.

#pragma once

#include <string>

#include "decoders/perf/attr.h"

namespace memd {

// Only what memd's sources use: nothing that copies a stack or general registers, probes code, or signals a task.
// `devices` is sysfs's directory of PMUs.
bool IsAllowedEvent(const perf::Attr& attr, const std::string& devices);

}  // namespace memd

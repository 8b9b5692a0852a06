// Why a machine cannot be sampled as well as it might, and what to do. The daemon and `memctl doctor` say the same.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "daemon/kernel/machine.h"

namespace memd {

struct Diagnosis {
  std::string cause;
  std::string fix;

  std::string Text() const { return fix.empty() ? cause : cause + "; " + fix; }
};

// For a machine where sysfs shows no PMU that samples memory accesses.
Diagnosis ExplainMissingPmu(const Machine& machine);

// For an event that could not be opened or mapped.
Diagnosis ExplainRefusal(const absl::Status& error, const Machine& machine);

}  // namespace memd

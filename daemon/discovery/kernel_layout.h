// Follows where the kernel's code and its modules lie. No record tells of a module.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kernel/machine.h"
#include "daemon/kernel/opener.h"
#include "decoders/perf/side_band.h"

namespace memd {

class KernelLayout {
 public:
  // Both must outlive it.
  KernelLayout(Opener& opener, const Machine& machine) : opener_(opener), machine_(machine) {}

  // The kernel's mappings, at the first call and whenever the set of modules has changed.
  std::vector<perf::SideBand> ReadIfChanged();

 private:
  Opener& opener_;
  const Machine& machine_;
  std::optional<std::string> modules_;
  uint64_t generation_ = 0;
};

}  // namespace memd

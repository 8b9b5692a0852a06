// Follows where the kernel's code and its modules lie. No record tells of a module.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "daemon/kernel/machine.h"
#include "decoders/perf/side_band.h"

namespace memd {

class KernelLayout {
 public:
  // `machine` must outlive it. `open_symbols` gives /proc/kallsyms, or a descriptor that is not open.
  KernelLayout(std::function<Fd()> open_symbols, const Machine& machine)
      : open_symbols_(std::move(open_symbols)), machine_(machine) {}

  // The kernel's mappings, at the first call and whenever the set of modules has changed.
  std::vector<perf::SideBand> ReadIfChanged();

 private:
  const std::function<Fd()> open_symbols_;
  const Machine& machine_;
  std::optional<std::string> modules_;
  uint64_t generation_ = 0;
};

}  // namespace memd

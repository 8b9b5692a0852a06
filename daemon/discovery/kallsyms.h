// The kernel's list of its own symbols.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/fd.h"
#include "decoders/perf/side_band.h"

namespace memd {

struct Kallsym {
  uint64_t address;
  // The most that it can take; the list has no sizes. 0 for the linker's marks, at which the symbol before ends.
  uint32_t max_size;
  bool is_global;
  absl::string_view name;
  absl::string_view module;  // Empty in the kernel proper.
};

// Skips what has no address, which without the right to see them is everything.
void ReadKallsyms(const Fd& file, absl::FunctionRef<void(const Kallsym&)> take);

// The kernel, its modules and its BPF programs, as the side band of a recording has them.
std::vector<perf::SideBand> DescribeKernel(const Fd& kallsyms, uint64_t generation);

}  // namespace memd

#include "daemon/discovery/kernel_layout.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/discovery/kallsyms.h"

namespace memd {

std::vector<perf::SideBand> KernelLayout::ReadIfChanged() {
  std::string modules;
  for (const absl::string_view line : absl::StrSplit(machine_.Read("/proc/modules"), '\n')) {
    absl::StrAppend(&modules, line.substr(0, line.find(' ') + 1));
  }
  if (modules == std::exchange(modules_, modules)) return {};
  const Fd kallsyms = open_symbols_();
  return kallsyms.valid() ? DescribeKernel(kallsyms, ++generation_) : std::vector<perf::SideBand>();
}

}  // namespace memd

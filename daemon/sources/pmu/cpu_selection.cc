#include "daemon/sources/pmu/cpu_selection.h"

#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "base/printable.h"

namespace memd {
namespace {

using Cpus = std::vector<uint32_t>;

Cpus Without(const Cpus& all, const Cpus& some) {
  Cpus rest;
  std::ranges::set_difference(all, some, std::back_inserter(rest));
  return rest;
}

// "CPU 3 is" or "CPUs 2-5,8 are".
std::string Subject(const Cpus& cpus) {
  std::string text = cpus.size() == 1 ? "CPU " : "CPUs ";
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    absl::StrAppend(&text, first == 0 ? "" : ",", cpus[first], first == last ? "" : absl::StrCat("-", cpus[last]));
  }
  return text + (cpus.size() == 1 ? " is" : " are");
}

}  // namespace

CpuSelection CpuSelection::Of(const Machine& machine, const Cpus& online, const Cpus& wanted) {
  const Cpus scheduled = Without(online, machine.IsolatedCpus());
  CpuSelection selection;
  selection.tickless = machine.TicklessCpus();
  if (wanted.empty()) {
    selection.sampled = Without(scheduled, selection.tickless);
  } else {
    std::ranges::set_intersection(online, wanted, std::back_inserter(selection.sampled));
  }
  std::ranges::set_union(scheduled, selection.sampled, std::back_inserter(selection.heard));
  if (const Cpus left_out = Without(online, selection.sampled); !left_out.empty()) {
    selection.note =
        Subject(left_out) + (wanted.empty() ? " isolated or nohz_full, and so left alone; --cpus overrides that"
                                            : " not in --cpus, and so not sampled");
  }
  return selection;
}

absl::StatusOr<Cpus> ParseCpusFlag(absl::string_view text) {
  Cpus cpus = ParseCpuList(text).value_or(Cpus());
  if (cpus.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("'", Printable(text), "' is no list of CPUs; give numbers below ",
                                                   kMaxCpus, " and rising ranges, as in 0-3,8"));
  }
  std::ranges::sort(cpus);
  cpus.erase(std::unique(cpus.begin(), cpus.end()), cpus.end());
  return cpus;
}

void AvoidReservedCpus(const Machine& machine) {
  const Cpus isolated = machine.IsolatedCpus();
  const Cpus tickless = machine.TicklessCpus();
  std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE> allowed{};
  if ((isolated.empty() && tickless.empty()) || sched_getaffinity(0, sizeof(allowed), allowed.data()) != 0) return;
  // Whenever khugepaged joins some of our pages into a huge one, it interrupts every CPU.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  for (const Cpus& reserved : {isolated, tickless}) {
    for (const uint32_t cpu : reserved) CPU_CLR_S(cpu, sizeof(allowed), allowed.data());
  }
  sched_setaffinity(0, sizeof(allowed), allowed.data());  // The kernel refuses an empty set, and then nothing changes.
}

}  // namespace memd

#include "daemon/discovery/process_refresher.h"

#include <sys/prctl.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "daemon/discovery/proc.h"

namespace memd {
namespace {

// Reading a process's maps takes its lock for a moment, so the interval doubles from the first of these to the second.
constexpr absl::Duration kFirstInterval = absl::Seconds(1), kLongestInterval = absl::Minutes(5);
constexpr size_t kMaxSchedules = 4096;  // Then all start over, which is cheaper than following exits.

// The kernel refuses the empty range only if it does not know the request.
bool KernelNamesMemory() {
  constexpr int kSetVma = 0x53564D41;
  static const bool known = prctl(kSetVma, 0, 0, 0, 0) == 0;
  return known;
}

}  // namespace

std::vector<perf::SideBand> ProcessRefresher::Refresh(uint32_t pid) {
  std::vector<perf::SideBand> records;
  if (std::optional<perf::Cgroup> cgroup = workloads_.Of(pid)) records.push_back({0, *std::move(cgroup)});
  if (!KernelNamesMemory() || !AreMapsDue(pid)) return records;
  for (perf::Mmap& mmap : ReadMaps(opener_, pid)) {
    if (mmap.path.starts_with("[anon")) records.push_back({0, std::move(mmap)});
  }
  return records;
}

bool ProcessRefresher::AreMapsDue(uint32_t pid) {
  const absl::Duration now = clock_.Uptime();
  if (maps_schedules_.size() > kMaxSchedules) maps_schedules_.clear();
  Schedule& schedule = maps_schedules_.try_emplace(pid, Schedule{now, kFirstInterval}).first->second;
  if (now < schedule.next) return false;
  schedule = {now + schedule.interval, std::min(2 * schedule.interval, kLongestInterval)};
  return true;
}

}  // namespace memd

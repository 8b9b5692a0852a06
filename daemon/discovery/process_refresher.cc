#include "daemon/discovery/process_refresher.h"

#include "absl/strings/str_cat.h"
#include "daemon/discovery/proc.h"

namespace memd {
namespace {

constexpr absl::Duration kCgroupInterval = absl::Milliseconds(900);  // Once for each second's round.
constexpr size_t kMaxRemembered = 1024;  // Then all start over, which is cheaper than following exits.

}  // namespace

std::optional<perf::Cgroup> ProcessRefresher::ReadCgroup(uint32_t pid) {
  const absl::Duration now = clock_.Uptime();
  if (cgroup_read_at_.size() > kMaxRemembered) cgroup_read_at_.clear();
  const auto [last, is_new] = cgroup_read_at_.try_emplace(pid);
  if (!is_new && now - last->second < kCgroupInterval) return std::nullopt;
  last->second = now;
  return workloads_.Of(pid);
}

std::optional<perf::Maps> ProcessRefresher::ReadMaps(uint32_t pid, uint64_t as_of_ns) {
  std::optional<perf::Maps> maps = DescribeMaps(opener_, pid);
  if (!maps) return std::nullopt;
  maps->as_of_ns = as_of_ns;
  // It may have called exec on an isolated CPU, where memd does not listen.
  maps->comm = ReadComm(machine_.PathOf(absl::StrCat("/proc/", pid))).value_or("");
  return maps;
}

}  // namespace memd

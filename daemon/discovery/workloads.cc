#include "daemon/discovery/workloads.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/kernel/container_names.h"
#include "daemon/kernel/process_facts.h"

namespace memd {
namespace {

constexpr size_t kMaxKnownBytes = size_t{1} << 20;
// A name may be written down only after its container has started.
constexpr absl::Duration kRetryAfter = absl::Seconds(2);
constexpr absl::Duration kTrustFor = absl::Minutes(10);

// Version 1 of cgroups shows a process that is exiting at the root of each of its hierarchies.
bool MayBeExiting(absl::string_view cgroups) {
  bool has_version1 = false;
  for (const absl::string_view line : absl::StrSplit(cgroups, '\n', absl::SkipEmpty())) {
    if (absl::StartsWith(line, "0::")) continue;
    if (!absl::EndsWith(line, ":/")) return false;
    has_version1 = true;
  }
  return has_version1;
}

}  // namespace

std::optional<perf::Cgroup> Workloads::Of(uint32_t pid) {
  const std::string text = machine_.Read(absl::StrCat("/proc/", pid, "/cgroup"));
  if (text.empty()) return std::nullopt;
  if (MayBeExiting(text) && !ProcessFacts::Read(machine_.PathOf("/proc"), pid)) return std::nullopt;

  const MutexLock lock(mutex_);
  if (known_bytes_ > kMaxKnownBytes) {
    known_.clear();
    known_bytes_ = 0;
  }
  const auto [entry, added] = known_.try_emplace(text);
  if (added) known_bytes_ += sizeof(*entry) + 2 * text.size();
  if (added || entry->second.expires < clock_.Uptime()) entry->second = Name(OwnerOfProcess(text), pid);
  perf::Cgroup cgroup = entry->second.cgroup;
  cgroup.task = {pid, pid};
  return cgroup;
}

Workloads::Entry Workloads::Name(const CgroupOwner& owner, uint32_t pid) const {
  perf::Cgroup cgroup = owner.Names();
  if (owner.pod_uid.empty() && !owner.has_random_id()) return {std::move(cgroup), clock_.Uptime() + kTrustFor};

  const ContainerIds ids{owner.pod_uid, owner.container_id, pid};
  const absl::StatusOr<Fd> file =
      opener_ != nullptr ? opener_->OpenContainerNames(ids) : OpenContainerNamesUnder(machine_.PathOf(""), ids);
  const ContainerNames names = file.ok() ? ContainerNames::Read(*file) : ContainerNames();
  if (!names.container.empty()) cgroup.container = names.container;
  if (!names.pod.empty()) {
    cgroup.pod = absl::StrCat(names.pod_namespace, "/", names.pod);
    cgroup.workload = absl::StrCat(names.pod_namespace, "/", StablePodName(names.pod, names.is_indexed_job));
  } else if (owner.pod_uid.empty()) {
    cgroup.workload = absl::StrCat(owner.runtime, "/", cgroup.container);
  }
  return {std::move(cgroup), clock_.Uptime() + (names.container.empty() ? kRetryAfter : kTrustFor)};
}

}  // namespace memd

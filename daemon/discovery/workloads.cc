#include "daemon/discovery/workloads.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "daemon/kernel/process_facts.h"

namespace memd {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxKnownBytes = size_t{1} << 20;
// A name may be written down only after its container has started.
constexpr absl::Duration kRetryAfter = absl::Seconds(2);
constexpr absl::Duration kTrustFor = absl::Minutes(10);

std::string TextAt(const Json& json, const char* pointer) {
  const Json::json_pointer at(pointer);
  return json.contains(at) && json[at].is_string() ? json[at].get<std::string>() : "";
}

std::string DockerName(const Machine& machine, const std::string& id) {
  const Json config = Json::parse(machine.Read(absl::StrCat("/var/lib/docker/containers/", id, "/config.v2.json")),
                                  nullptr, /*allow_exceptions=*/false);
  return std::string(absl::StripPrefix(TextAt(config, "/Name"), "/"));
}

std::string PodmanName(const Machine& machine, const std::string& id) {
  for (const char* file : {"containers.json", "volatile-containers.json"}) {
    for (const Json& container :
         Json::parse(machine.Read(absl::StrCat("/var/lib/containers/storage/overlay-containers/", file)), nullptr,
                     /*allow_exceptions=*/false)) {
      if (TextAt(container, "/id") == id) return TextAt(container, "/names/0");
    }
  }
  return "";
}

// The parts between underscores of the entry whose name ends so.
std::vector<std::string> FindEntry(const Machine& machine, absl::string_view directory, const std::string& ending) {
  for (const std::string& name : machine.List(directory)) {
    if (absl::EndsWith(name, ending)) return absl::StrSplit(absl::StripSuffix(name, ending), '_');
  }
  return {};
}

}  // namespace

std::optional<perf::Cgroup> Workloads::Of(uint32_t pid) {
  const std::string text = machine_.Read(absl::StrCat("/proc/", pid, "/cgroup"));
  if (text.empty()) return std::nullopt;
  // Version 1 shows a process that is exiting at the root of every hierarchy.
  const bool has_version1 = !absl::StartsWith(text, "0::");
  if (has_version1 && !ProcessFacts::Read(machine_.PathOf("/proc"), pid)) return std::nullopt;

  const MutexLock lock(mutex_);
  if (known_bytes_ > kMaxKnownBytes) {
    known_.clear();
    known_bytes_ = 0;
  }
  const auto [entry, added] = known_.try_emplace(text);
  if (added) known_bytes_ += sizeof(*entry) + 2 * text.size();
  if (added || entry->second.expires < clock_.Uptime()) entry->second = Name(OwnerOfProcess(text));
  perf::Cgroup cgroup = entry->second.cgroup;
  cgroup.task = {pid, pid};
  return cgroup;
}

Workloads::Entry Workloads::Name(const CgroupOwner& owner) const {
  perf::Cgroup cgroup = owner.Names();
  bool is_complete = true;
  if (!owner.pod_uid.empty()) {
    is_complete = NamePod(owner, cgroup);
  } else if (!owner.container_id.empty()) {
    is_complete = NameContainer(owner, cgroup);
  }
  return {std::move(cgroup), clock_.Uptime() + (is_complete ? kTrustFor : kRetryAfter)};
}

// The kubelet keeps /var/log/pods/NAMESPACE_POD_UID and /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log.
bool Workloads::NamePod(const CgroupOwner& owner, perf::Cgroup& cgroup) const {
  std::vector<std::string> pod = FindEntry(machine_, "/var/log/pods", "_" + owner.pod_uid);
  const std::vector<std::string> container =
      FindEntry(machine_, "/var/log/containers", absl::StrCat("-", owner.container_id, ".log"));
  if (container.size() == 3) {
    pod = {container[1], container[0]};
    cgroup.container = container[2];
  }
  if (pod.size() != 2) return false;
  cgroup.pod = absl::StrCat(pod[0], "/", pod[1]);
  cgroup.workload = absl::StrCat(pod[0], "/", StablePodName(pod[1]));
  return container.size() == 3;
}

bool Workloads::NameContainer(const CgroupOwner& owner, perf::Cgroup& cgroup) const {
  const std::string name = (owner.runtime == "docker" ? DockerName : PodmanName)(machine_, owner.container_id);
  if (name.empty()) return false;
  cgroup.container = name;
  cgroup.workload = absl::StrCat(owner.runtime, "/", name);
  return true;
}

}  // namespace memd

#include "daemon/discovery/cgroup_path.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace memd {
namespace {

// A uid has dashes, or under systemd underscores; a static pod's is a plain hash.
constexpr const char* kPod = R"((?:^|-)pod([0-9a-f]{8}[-_0-9a-f]{24,28})(?:$|\.slice))";
// "docker-ID.scope" under systemd, "ID" or "libpod-ID" without, and "POD.slice:cri-containerd:ID" from containerd.
constexpr const char* kContainer = R"((?:.*:)??(?:([a-z-]+)[-:])?([0-9a-f]{64})(?:\.scope)?)";
// A login session is no workload: its commands say more.
constexpr const char* kUnit = R"(.+\.(?:service|scope|socket|mount|swap))";
constexpr const char* kSession = R"(session-\w+\.scope)";

// By a container's prefix, or else its parent.
constexpr std::pair<absl::string_view, absl::string_view> kRuntimes[] = {
    {"docker", "docker"},        {"moby", "docker"},          {"cri-containerd", "containerd"},
    {"nerdctl", "containerd"},   {"default", "containerd"},   {"k8s.io", "containerd"},
    {"crio", "cri-o"},           {"crio-conmon", "cri-o"},    {"libpod", "podman"},
    {"libpod-conmon", "podman"}, {"libpod-payload", "podman"}};

std::string RuntimeOf(absl::string_view hint) {
  const auto* known = std::ranges::find_if(kRuntimes, [&](const auto& entry) { return entry.first == hint; });
  return std::string(known == std::end(kRuntimes) ? "container" : known->second);
}

}  // namespace

perf::Cgroup CgroupOwner::Names() const {
  constexpr size_t kShortIdDigits = 12;
  perf::Cgroup names{.task = {}, .path = path, .workload = unit, .container = container_id.substr(0, kShortIdDigits)};
  if (!container_id.empty()) names.workload = runtime + "/" + names.container;
  if (!pod_uid.empty()) names.workload = names.pod = "pod/" + pod_uid;
  return names;
}

CgroupOwner OwnerOfPath(absl::string_view path) {
  static const auto& [pod, container, unit, session] = *new std::array<RE2, 4>{kPod, kContainer, kUnit, kSession};
  CgroupOwner owner{std::string(path)};
  std::string parent;
  for (const absl::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    const std::string name(part);
    std::string uid;
    std::string prefix;
    std::string id;
    // What lies within a container is its own business, unless the container is a node with pods of its own.
    if (owner.pod_uid.empty() && RE2::PartialMatch(name, pod, &uid)) {
      owner = {owner.path, absl::StrReplaceAll(uid, {{"_", "-"}})};
    }
    if (!owner.container_id.empty()) continue;
    if (RE2::FullMatch(name, container, &prefix, &id)) {
      owner.container_id = id;
      owner.runtime = RuntimeOf(prefix.empty() ? parent : prefix);
    } else if (RE2::FullMatch(name, unit) && !RE2::FullMatch(name, session)) {
      owner.unit = absl::StrReplaceAll(name, {{"\\x2d", "-"}});
    }
    parent = name;
  }
  return owner;
}

CgroupOwner OwnerOfProcess(absl::string_view text) {
  CgroupOwner best;
  std::tuple<bool, bool, bool, bool, int> best_rank;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3) continue;
    CgroupOwner owner = OwnerOfPath(fields[2]);
    const int preference = fields[1].empty() ? 3 : (fields[1] == "name=systemd" ? 2 : 1);
    const std::tuple rank(!owner.pod_uid.empty(), !owner.container_id.empty(), !owner.unit.empty(), owner.path != "/",
                          preference);
    if (rank <= best_rank) continue;
    best_rank = rank;
    best = std::move(owner);
  }
  return best;
}

std::string StablePodName(absl::string_view pod) {
  // Kubernetes draws its suffixes from letters and digits that spell no words.
  static const auto& suffixed = *new std::array<RE2, 5>{
      R"((.+)-\d{8,}-[b-df-hj-np-tv-xz24-9]{5})",                        // A CronJob's.
      R"((.+)-[b-df-hj-np-tv-xz24-9]{6,10}-[b-df-hj-np-tv-xz24-9]{5})",  // A Deployment's.
      R"((.{47,})-[b-df-hj-np-tv-xz24-9]{6,15})",                        // The same, cut to 63 characters.
      R"((.+?)(?:-\d+)?-[b-df-hj-np-tv-xz24-9]{5})",                     // A DaemonSet's or a Job's.
      R"((.+)-\d+)",                                                     // A StatefulSet's.
  };
  const std::string name(pod);
  std::string stable;
  return std::ranges::any_of(suffixed, [&](const RE2& pattern) { return RE2::FullMatch(name, pattern, &stable); })
             ? stable
             : name;
}

}  // namespace memd

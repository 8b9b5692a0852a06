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

// containerd's own clients put a container into /NAMESPACE/ID, where the id may be a name that its user chose.
constexpr absl::string_view kContainerdNamespace = "default";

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
  perf::Cgroup names{.task = {}, .path = path, .workload = unit, .container = container_id};
  if (has_random_id()) names.container.resize(kShortIdDigits);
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
    const bool is_podmans_pod = parent == "libpod_parent" && !name.starts_with("libpod-");
    if (!is_podmans_pod && RE2::FullMatch(name, container, &prefix, &id)) {
      owner.container_id = id;
      owner.runtime = RuntimeOf(prefix.empty() ? parent : prefix);
    } else if (parent == kContainerdNamespace && path.substr(1, parent.size()) == parent) {
      owner.container_id = name;
      owner.runtime = "containerd";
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

std::string StablePodName(absl::string_view pod, bool is_indexed_job) {
  // Kubernetes draws a random suffix from letters and digits that spell no words, and a template's hash from ten of
  // them.
  static const auto& [random, index, generated, cut, ordinal] = *new std::array<RE2, 5>{
      R"((.+?)(-?)[b-df-hj-np-tv-xz24-9]{5})",
      R"(-\d+$)",
      R"(-(?:\d{8,}|[4-9bcdf]{6,10})$)",   // A CronJob's time in minutes, or a Deployment's hash.
      R"(-(?:\d{5,8}|[4-9bcdf]{1,10})$)",  // What is left of either in a name that was cut.
      R"((.+)-\d+)",                       // A StatefulSet's.
  };
  // A generated name is cut to 58 characters, and then gets its five random ones.
  constexpr size_t kCutNameSize = 63;
  const std::string name(pod);
  std::string stable;
  std::string dash;
  if (!RE2::FullMatch(name, random, &stable, &dash) || (dash.empty() && name.size() != kCutNameSize))
    return RE2::FullMatch(name, ordinal, &stable) ? stable : name;
  if (is_indexed_job) RE2::Replace(&stable, index, "");
  // To make room for its index, a Job's name is cut even before a dash.
  const bool was_cut = dash.empty() || (is_indexed_job && name.size() == kCutNameSize);
  RE2::Replace(&stable, was_cut ? cut : generated, "");
  return stable;
}

}  // namespace memd

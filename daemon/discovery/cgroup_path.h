// Finds the pod, container or systemd unit in a cgroup's path. Each runtime spells such paths in its own way.

#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "decoders/perf/side_band.h"

namespace memd {

struct CgroupOwner {
  std::string path;
  // Each is empty if the path has none.
  std::string pod_uid = {};
  std::string runtime = {};       // "docker", "containerd", "cri-o" or "podman"; "container" if the path does not tell.
  std::string container_id = {};  // 64 hexadecimal digits, or under containerd perhaps a name.
  std::string unit = {};

  bool has_random_id() const { return container_id.size() == 64; }
  // With ids for the names of pods and containers.
  perf::Cgroup Names() const;
};

CgroupOwner OwnerOfPath(absl::string_view path);

// Takes the text of /proc/PID/cgroup. Of several hierarchies, it picks the one whose path names the owner best.
CgroupOwner OwnerOfProcess(absl::string_view text);

// A pod's name without what its controller appends, and so the same for all pods of a rollout.
std::string StablePodName(absl::string_view pod, bool is_indexed_job = false);

}  // namespace memd

// Looks up the names of pods and containers in the files of the kubelet and of container runtimes.
//
// Only root may read most of those files, and some hold a container's environment with its secrets. So the opener reads
// them, and hands on nothing but the names.

#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/fd.h"

namespace memd {

// As a cgroup's path has them. Either id may be empty.
struct ContainerIds {
  std::string pod_uid;
  std::string container_id;
  uint32_t pid = 0;  // Of any process in the container.

  // The ids as one text, for a request to the opener.
  std::string Text() const { return pod_uid + "/" + container_id; }
  static ContainerIds Parse(absl::string_view text, uint32_t pid);
};

// A name that was not found is empty.
struct ContainerNames {
  std::string pod_namespace;
  std::string pod;
  std::string container;
  bool is_indexed_job = false;  // If so, the pod's name has its index in the Job.

  // From a file that OpenContainerNamesUnder() made.
  static ContainerNames Read(const Fd& file);
};

// A file in memory with the names, found with the rights of the calling process. `root` is empty except in tests.
absl::StatusOr<Fd> OpenContainerNamesUnder(const std::string& root, const ContainerIds& ids);

}  // namespace memd

// What /proc/PID/stat and /proc/PID/status tell anyone about a process.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace memd {

struct ProcessFacts {
  // Gives nothing if the process is gone, or on its way out.
  static std::optional<ProcessFacts> Read(const std::string& proc, uint32_t pid);

  uint32_t inner_pid = 0;  // In its own namespace.
  // Those that its files get.
  uint32_t uid = 0;
  uint32_t gid = 0;
  absl::Duration age;
};

// The fields of /proc/PID/stat that follow the name, so the state comes first. None if the process is gone.
std::vector<std::string> ReadStatFields(const std::string& proc, uint32_t pid);

// Once a process's first thread has exited, /proc/PID shows neither mappings nor a root directory, while /proc/TID of
// any other thread does. Gives such a thread's id in that case, and else `pid`.
uint32_t RunningThreadOf(const std::string& proc, uint32_t pid);

}  // namespace memd

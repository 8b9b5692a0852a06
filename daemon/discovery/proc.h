// Describes running processes as the side band that the kernel would have sent, had we been listening.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "daemon/kernel/opener.h"
#include "decoders/perf/side_band.h"

namespace memd {

// The lines of /proc/PID/maps, as mappings of `pid`.
std::vector<perf::Mmap> ParseMaps(absl::string_view text, uint32_t pid);
// Empty if the process is gone.
std::vector<perf::Mmap> ReadMaps(Opener& opener, uint32_t pid);

// The entries of a directory whose names are numbers: the processes in /proc, or the threads in /proc/PID/task.
std::vector<uint32_t> ListIds(const std::string& directory);

// What tells how likely a process is to be sampled soon. The greater, the likelier.
struct Activity {
  bool is_running = false;  // Or waiting for a disk. Only its first thread's state is told.
  uint64_t cpu_ticks = 0;   // Of all its threads, since it began.

  auto operator<=>(const Activity&) const = default;
};
Activity ReadActivity(const std::string& proc, uint32_t pid);

// `directory` is that of a process or a thread.
std::optional<std::string> ReadComm(const std::string& directory);

// Appends a fork and a name for each thread, without times. Returns false if the process is gone.
bool DescribeTasks(const std::string& proc, uint32_t pid, std::vector<perf::SideBand>& records);
// Nothing if the process is gone, or is a kernel thread.
std::optional<perf::Maps> DescribeMaps(Opener& opener, uint32_t pid);

// Code that a program has copied onto huge pages shows as other memory between two parts of its binary. This gives it
// back to the binary.
void RestoreCopiedCode(std::vector<perf::Mmap>& mappings);

}  // namespace memd

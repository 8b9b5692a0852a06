// Describes running processes as the side band that the kernel would have sent, had we been listening.

#pragma once

#include <cstdint>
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

// Appends records without times, or nothing if the process is gone.
void DescribeProcess(const std::string& proc, uint32_t pid, Opener& opener, std::vector<perf::SideBand>& records);

}  // namespace memd

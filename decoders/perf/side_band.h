// The kernel's records other than samples: what tasks did, and what was lost.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "decoders/perf/event_set.h"
#include "decoders/perf/record.h"

namespace memd::perf {

// The kernel writes this for a task that it can no longer name.
inline constexpr uint32_t kNoTask = ~uint32_t{0};

struct TaskId {
  uint32_t pid = kNoTask;
  uint32_t tid = kNoTask;

  bool operator==(const TaskId&) const = default;
};

// What tells a mapped file from any other at the same path. Any part may be missing.
struct FileId {
  std::string build_id;  // Bytes, not hex.
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint64_t generation = 0;
  // Changes when the file is overwritten in place. No record of the kernel has it.
  uint64_t stamp = 0;

  bool operator==(const FileId&) const = default;
};

struct Fork {
  TaskId child;
  TaskId parent;
  // False for a task that was already running, whose mappings are reported separately.
  bool inherits = true;
};

struct Exit {
  TaskId task;
};

struct Comm {
  TaskId task;
  std::string name;
  bool exec = false;
};

struct Mmap {
  TaskId task;
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t file_offset = 0;
  std::string path;
  FileId file = {};
  bool executable = false;
  bool kernel = false;
  bool shared = false;
  bool writable = false;  // Only an MMAP2 record tells.
};

// From /proc: all that a process had mapped, a little after `as_of_ns`.
struct Maps {
  TaskId task;
  std::vector<Mmap> mappings;  // By address.
  uint64_t as_of_ns = 0;
  std::string comm = {};  // Empty if it was not read.
};

// From a look at a binary just after a process mapped it: the file, with its stamp.
struct StampedFile {
  TaskId task;
  FileId file;
};

// A process has mapped data between two addresses, and the mmap records were skipped to save CPU time.
struct SkippedMmaps {
  TaskId task;
  uint64_t start = 0;
  uint64_t end = 0;
  bool has_files = false;  // If not, all of it was anonymous memory.
};

// The kernel has made code at run time.
struct KernelSymbol {
  uint64_t start = 0;
  uint64_t size = 0;
  std::string name;
  bool is_bpf = false;
};

// From /proc, the cgroup that a process is in. From a record, the one that samples with `id` are in. A name that is not
// known is empty.
struct Cgroup {
  TaskId task;
  std::string path;
  std::string workload = {};
  std::string pod = {};
  std::string container = {};
  uint64_t id = 0;
};

// From now on `cpu` runs `next`.
struct Switch {
  uint32_t cpu = 0;
  TaskId next;
};

// The hardware has written a stretch of trace.
struct Aux {
  uint64_t end_offset = 0;
  uint64_t flags = 0;
  uint64_t cpu = kUnknown;
  uint64_t tid = kUnknown;
};

struct Loss {
  enum class Cause : uint8_t {
    kFullRing,
    kDriver,
    kTotal,     // perf's closing count, which repeats what kFullRing records said.
    kThrottle,  // `count` is 1: the number of samples is not known.
  };
  Cause cause = Cause::kFullRing;
  uint64_t count = 0;
};

struct SideBand {
  uint64_t time_ns = kUnknown;
  // The empty alternative is a record that does not matter here.
  std::variant<std::monostate, Fork, Exit, Comm, Mmap, KernelSymbol, Cgroup, Switch, Aux, Loss, Maps, StampedFile,
               SkippedMmaps>
      what;
};

// Gives nothing for a malformed record.
std::optional<SideBand> ParseSideBand(const Record& record, const EventSet& events);
// The same for a fork, exit, comm or mmap record in this machine's byte order, whose time is known already.
std::optional<SideBand> ParseSideBand(const Record& record, uint64_t time_ns);

}  // namespace memd::perf

#include "daemon/kernel/process_facts.h"

#include <ctime>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"

namespace memd {
namespace {

// Of the line that starts with `name`. The process's name is the only text in the file, and has its line feeds escaped.
bool LastNumber(absl::string_view status, absl::string_view name, uint32_t& number) {
  const size_t start = status.find(absl::StrCat("\n", name, ":"));
  if (start == absl::string_view::npos) return false;
  const absl::string_view line = status.substr(start + 1, status.find('\n', start + 1) - start - 1);
  return absl::SimpleAtoi(line.substr(line.rfind('\t') + 1), &number);
}

}  // namespace

std::vector<std::string> ReadStatFields(const std::string& proc, uint32_t pid) {
  const std::string stat = ReadText(absl::StrCat(proc, "/", pid, "/stat")).value_or("");
  return absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
}

std::optional<ProcessFacts> ProcessFacts::Read(const std::string& proc, uint32_t pid) {
  const std::string status = ReadText(absl::StrCat(proc, "/", pid, "/status")).value_or("");
  const std::vector<std::string> fields = ReadStatFields(proc, pid);
  constexpr size_t kFlagsField = 6, kStartField = 19;
  constexpr uint32_t kExiting = 4;
  ProcessFacts facts;
  uint32_t flags = 0;
  int64_t start_ticks = 0;
  if (fields.size() <= kStartField || !absl::SimpleAtoi(fields[kFlagsField], &flags) || (flags & kExiting) != 0 ||
      !absl::SimpleAtoi(fields[kStartField], &start_ticks) || !LastNumber(status, "Uid", facts.uid) ||
      !LastNumber(status, "Gid", facts.gid)) {
    return std::nullopt;
  }
  if (!LastNumber(status, "NStgid", facts.inner_pid)) facts.inner_pid = pid;
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  facts.age = absl::DurationFromTimespec(uptime) - absl::Seconds(start_ticks) / sysconf(_SC_CLK_TCK);
  return facts;
}

uint32_t RunningThreadOf(const std::string& proc, uint32_t pid) {
  // Its first number is the size of the address space, which anyone may read.
  const auto has_memory = [&](uint32_t id) {
    return !ReadText(absl::StrCat(proc, "/", id, "/statm")).value_or("0 ").starts_with("0 ");
  };
  if (has_memory(pid)) return pid;
  for (const std::string& name : ListDirectory(absl::StrCat(proc, "/", pid, "/task"))) {
    if (uint32_t tid = 0; absl::SimpleAtoi(name, &tid) && tid != pid && has_memory(tid)) return tid;
  }
  return pid;
}

}  // namespace memd

#include "daemon/discovery/proc.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace memd {
namespace {

// "7f00a000-7f00c000 r-xp 00002000 fe:00 1234    /usr/lib/with spaces.so"
std::optional<perf::Mmap> ParseMapsLine(absl::string_view line, uint32_t pid) {
  const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(' ', 5));
  if (fields.size() < 5) return std::nullopt;
  const std::pair<absl::string_view, absl::string_view> range = absl::StrSplit(fields[0], '-');
  const std::pair<absl::string_view, absl::string_view> device = absl::StrSplit(fields[3], ':');
  perf::Mmap mmap;
  uint64_t end = 0;
  if (!absl::SimpleHexAtoi(range.first, &mmap.start) || !absl::SimpleHexAtoi(range.second, &end) || end < mmap.start ||
      !absl::SimpleHexAtoi(fields[2], &mmap.file_offset) || !absl::SimpleHexAtoi(device.first, &mmap.file.major) ||
      !absl::SimpleHexAtoi(device.second, &mmap.file.minor) || !absl::SimpleAtoi(fields[4], &mmap.file.inode)) {
    return std::nullopt;
  }
  mmap.task = {pid, pid};
  mmap.size = end - mmap.start;
  mmap.executable = fields[1].find('x') != absl::string_view::npos;
  mmap.writable = fields[1].find('w') != absl::string_view::npos;
  mmap.shared = fields[1].find('s') != absl::string_view::npos;
  if (fields.size() > 5) mmap.path = std::string(absl::StripLeadingAsciiWhitespace(fields[5]));
  return mmap;
}

}  // namespace

std::vector<perf::Mmap> ParseMaps(absl::string_view text, uint32_t pid) {
  std::vector<perf::Mmap> mappings;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (std::optional<perf::Mmap> mmap = ParseMapsLine(line, pid)) mappings.push_back(*std::move(mmap));
  }
  return mappings;
}

std::vector<perf::Mmap> ReadMaps(Opener& opener, uint32_t pid) {
  const absl::StatusOr<Fd> maps = opener.OpenMaps(pid);
  if (!maps.ok()) return {};
  // Twice what the kernel's default number of mappings takes with usual paths. Paths have no limit here.
  constexpr uint64_t kMaxBytes = uint64_t{16} << 20;
  std::vector<perf::Mmap> mappings;
  const uint64_t end = ReadLines(*maps, 0, kMaxBytes, [&](absl::string_view line) {
    if (std::optional<perf::Mmap> mmap = ParseMapsLine(line, pid)) mappings.push_back(*std::move(mmap));
  });
  if (end > kMaxBytes / 2 && !mappings.empty()) mappings.pop_back();  // It may have been cut.
  return mappings;
}

std::vector<uint32_t> ListIds(const std::string& directory) {
  std::vector<uint32_t> ids;
  for (const std::string& name : ListDirectory(directory)) {
    if (uint32_t id = 0; absl::SimpleAtoi(name, &id)) ids.push_back(id);
  }
  return ids;
}

void DescribeProcess(const std::string& proc, uint32_t pid, Opener& opener, std::vector<perf::SideBand>& records) {
  const std::string tasks = absl::StrCat(proc, "/", pid, "/task/");
  std::vector<uint32_t> tids = ListIds(tasks);
  if (std::erase(tids, pid) == 0) return;
  tids.insert(tids.begin(), pid);
  const auto add = [&](auto what) { records.emplace_back().what = std::move(what); };
  for (const uint32_t tid : tids) {
    add(perf::Fork{.child = {pid, tid}, .parent = {}, .inherits = false});
    absl::StatusOr<std::string> name = ReadText(absl::StrCat(tasks, tid, "/comm"));
    if (name.ok()) add(perf::Comm{{pid, tid}, *std::move(name)});
  }
  for (perf::Mmap& mmap : ReadMaps(opener, pid)) add(std::move(mmap));
}

}  // namespace memd

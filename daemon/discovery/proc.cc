#include "daemon/discovery/proc.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/kernel/process_facts.h"

namespace memd {
namespace {

// Takes a number and the character after it from the front of `text`. A host can have millions of lines to parse.
template <typename Number>
bool TakeNumber(absl::string_view& text, int base, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  text.remove_prefix(std::min<size_t>(end - text.data() + 1, text.size()));
  return error == std::errc();
}

// "7f00a000-7f00c000 r-xp 00002000 fe:00 1234    /usr/lib/with spaces.so"
std::optional<perf::Mmap> ParseMapsLine(absl::string_view line, uint32_t pid) {
  constexpr int kHex = 16, kDecimal = 10;
  constexpr size_t kModeBytes = 5;  // With the space after it.
  perf::Mmap mmap;
  uint64_t end = 0;
  if (!TakeNumber(line, kHex, mmap.start) || !TakeNumber(line, kHex, end) || end < mmap.start ||
      line.size() < kModeBytes)
    return std::nullopt;
  mmap.task = {pid, pid};
  mmap.size = end - mmap.start;
  mmap.writable = line[1] == 'w';
  mmap.executable = line[2] == 'x';
  mmap.shared = line[3] == 's';
  line.remove_prefix(kModeBytes);
  if (!TakeNumber(line, kHex, mmap.file_offset) || !TakeNumber(line, kHex, mmap.file.major) ||
      !TakeNumber(line, kHex, mmap.file.minor) || !TakeNumber(line, kDecimal, mmap.file.inode)) {
    return std::nullopt;
  }
  mmap.path = std::string(absl::StripLeadingAsciiWhitespace(line));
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

Activity ReadActivity(const std::string& proc, uint32_t pid) {
  constexpr size_t kUserTicksField = 11, kSystemTicksField = 12;
  const std::vector<std::string> fields = ReadStatFields(proc, pid);
  uint64_t user = 0;
  uint64_t system = 0;
  if (fields.size() <= kSystemTicksField || !absl::SimpleAtoi(fields[kUserTicksField], &user) ||
      !absl::SimpleAtoi(fields[kSystemTicksField], &system)) {
    return {};
  }
  return {fields[0] == "R" || fields[0] == "D", user + system};
}

std::optional<std::string> ReadComm(const std::string& directory) {
  absl::StatusOr<std::string> name = ReadText(directory + "/comm");
  return name.ok() ? std::optional(*std::move(name)) : std::nullopt;
}

bool DescribeTasks(const std::string& proc, uint32_t pid, std::vector<perf::SideBand>& records) {
  const std::string tasks = absl::StrCat(proc, "/", pid, "/task/");
  std::vector<uint32_t> tids = ListIds(tasks);
  if (std::erase(tids, pid) == 0) return false;
  tids.insert(tids.begin(), pid);
  const auto add = [&](auto what) { records.emplace_back().what = std::move(what); };
  for (const uint32_t tid : tids) {
    add(perf::Fork{.child = {pid, tid}, .parent = {}, .inherits = false});
    if (std::optional<std::string> name = ReadComm(absl::StrCat(tasks, tid)))
      add(perf::Comm{{pid, tid}, *std::move(name)});
  }
  return true;
}

std::optional<perf::Maps> DescribeMaps(Opener& opener, uint32_t pid) {
  perf::Maps maps{{pid, pid}, ReadMaps(opener, pid)};
  if (maps.mappings.empty()) return std::nullopt;
  RestoreCopiedCode(maps.mappings);
  return maps;
}

void RestoreCopiedCode(std::vector<perf::Mmap>& mappings) {
  constexpr uint64_t kHugePageBytes = uint64_t{1} << 21;
  const auto origin = [](const perf::Mmap& mmap) { return mmap.start - mmap.file_offset; };
  for (size_t i = 0; i + 1 < mappings.size(); ++i) {
    perf::Mmap& copy = mappings[i];
    const perf::Mmap& above = mappings[i + 1];
    if (!copy.executable || copy.writable || (copy.start | copy.size) % kHugePageBytes != 0 || above.file.inode == 0 ||
        above.shared || above.file.inode == copy.file.inode || above.file_offset < copy.size) {
      continue;
    }
    // The file's offsets leave room for the copy. Where some of the code stayed in place, it tells the copy's offset.
    const perf::Mmap* below = i > 0 && mappings[i - 1].file == above.file ? &mappings[i - 1] : nullptr;
    const perf::Mmap* model = above.executable ? &above : nullptr;
    if (below != nullptr && (below->executable || origin(*below) == origin(above))) model = below;
    if (model == nullptr) continue;
    copy.file_offset = copy.start - origin(*model);
    copy.path = model->path;
    copy.file = model->file;
    copy.shared = false;
  }
}

}  // namespace memd

#include "daemon/sources/timer/code_map.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "daemon/discovery/proc.h"
#include "daemon/naming/identity.h"

namespace memd {
namespace {

using Via = BinaryLocation::Via;

// Starting over costs one read of /proc for each process that is sampled afterwards.
constexpr size_t kMaxBytes = 4 << 20;
constexpr size_t kMaxProcesses = 16384;
// A process with more, such as a JIT with a mapping for each function, has its oldest ones read from /proc again.
constexpr size_t kMaxMappings = 2048;
// How many generations of parents may lend their root directory to a process that has gone.
constexpr int kMaxAncestors = 4;

static_assert(ProcessCode::kMaxReadBytes <= Inspector::kMaxCodeBytes);

// A program that is run from a memfd maps it privately.
bool IsSharedMemory(const perf::Mmap& mmap) {
  return mmap.shared && (mmap.path.starts_with("/memfd:") || mmap.path.starts_with("/dev/zero"));
}

}  // namespace

void CodeMap::OnFork(uint32_t pid, uint32_t parent) {
  const auto known = processes_.find(parent);
  Process child{known == processes_.end() ? nullptr : known->second.mappings, parent};
  processes_[pid] = std::move(child);
}

void CodeMap::OnExec(uint32_t pid) { processes_[pid].mappings = std::make_shared<MappingList>(); }

void CodeMap::OnMmap(const perf::Mmap& mmap) {
  const auto known = processes_.find(mmap.task.pid);
  if (known == processes_.end() || known->second.mappings == nullptr) return;
  std::shared_ptr<MappingList>& mappings = known->second.mappings;
  if (mappings.use_count() > 1) {
    mappings = std::make_shared<MappingList>(*mappings);
    for (const Mapping& each : *mappings) added_bytes_ += sizeof(each) + each.path.size();
  }
  // Of a mapping that the new one overlaps, what lies on either side stays.
  const uint64_t start = mmap.start, end = mmap.start + mmap.size;
  MappingList rests;
  std::erase_if(*mappings, [&](const Mapping& old) {
    if (old.code.end <= start || end <= old.code.start) return false;
    if (old.code.start < start) rests.emplace_back(old).code.end = start;
    if (end < old.code.end) {
      CodeMapping& after = rests.emplace_back(old).code;
      after.file_offset += end - std::exchange(after.start, end);
    }
    return true;
  });
  mappings->insert(mappings->end(), rests.begin(), rests.end());
  Add(mmap, *mappings);
  if (mappings->size() > kMaxMappings) mappings->erase(mappings->begin(), mappings->end() - kMaxMappings / 2);
}

void CodeMap::Add(const perf::Mmap& mmap, MappingList& mappings) {
  if (!mmap.executable) return;
  const bool is_file = mmap.file.inode != 0;
  mappings.push_back({{.start = mmap.start,
                       .end = mmap.start + mmap.size,
                       .file_offset = is_file ? mmap.file_offset : 0,
                       .device = makedev(mmap.file.major, mmap.file.minor),
                       .inode = mmap.file.inode,
                       .is_writable = mmap.writable,
                       .is_shared_memory = IsSharedMemory(mmap)},
                      mmap.path,
                      mmap.file});
  added_bytes_ += sizeof(Mapping) + mmap.path.size();
}

bool CodeMap::Knows(uint32_t pid) const {
  const auto known = processes_.find(pid);
  return known != processes_.end() && known->second.mappings != nullptr;
}

bool CodeMap::IsFull() const { return added_bytes_ > kMaxBytes || processes_.size() > kMaxProcesses; }

std::vector<uint32_t> CodeMap::ForgetAll() {
  std::vector<uint32_t> pids;
  for (const auto& [pid, process] : std::exchange(processes_, {})) pids.push_back(pid);
  added_bytes_ = 0;
  return pids;
}

const CodeMap::Mapping* CodeMap::Find(const Process& process, uint64_t address) {
  if (process.mappings == nullptr) return nullptr;
  const auto found = std::ranges::find_if(
      *process.mappings, [&](const Mapping& each) { return each.code.start <= address && address < each.code.end; });
  return found == process.mappings->end() ? nullptr : &*found;
}

void CodeMap::ReadFromProc(uint32_t pid, Process& process) {
  std::vector<perf::Mmap> maps = ReadMaps(opener_, pid);
  // A process whose first thread has exited shows its mappings only through the others.
  if (maps.empty() && sample_.tid != pid) maps = ReadMaps(opener_, sample_.tid);
  if (maps.empty()) return;
  process.mappings = std::make_shared<MappingList>();
  for (const perf::Mmap& mmap : maps) Add(mmap, *process.mappings);
}

std::vector<CodeMapping> CodeMap::Mappings(uint32_t pid) {
  Process& process = processes_[pid];
  if (!has_ended_ && Find(process, sample_.ip) == nullptr) ReadFromProc(pid, process);
  std::vector<CodeMapping> mappings;
  if (process.mappings == nullptr) return mappings;
  for (const Mapping& each : *process.mappings) mappings.push_back(each.code);
  return mappings;
}

absl::StatusOr<Fd> CodeMap::OpenFile(uint32_t pid, const CodeMapping& mapping) {
  auto process = processes_.find(pid);
  const Mapping* const known = process == processes_.end() ? nullptr : Find(process->second, mapping.start);
  if (known == nullptr) return ErrnoStatus(ENOENT, "the mapping");
  std::vector<BinaryLocation> places = {{Via::kMapping, known->path, sample_.tid, mapping.start, mapping.end},
                                        {Via::kProcessRoot, known->path, sample_.tid},
                                        {Via::kOwnRoot, known->path}};
  for (int i = 0; i < kMaxAncestors && process != processes_.end() && process->second.parent != 0; ++i) {
    places.push_back({Via::kProcessRoot, known->path, process->second.parent});
    process = processes_.find(process->second.parent);
  }
  for (const BinaryLocation& place : places) {
    if (has_ended_ && place.pid == sample_.tid) continue;
    Fd file = opener_.OpenBinary(place).value_or(Fd());
    if (!file.valid()) continue;
    // On btrfs and overlayfs, stat() and a mapping disagree about the device. Under the process's own root, the path
    // and the inode are enough.
    perf::FileId id = known->file;
    if (place.via != Via::kOwnRoot) {
      const dev_t device = StatusOf(file).st_dev;
      id.major = major(device);
      id.minor = minor(device);
    }
    if (HasInode(file, id)) return file;
  }
  return ErrnoStatus(ENOENT, known->path);
}

bool CodeMap::Read(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) {
  if (has_ended_) return false;
  return inspector_.ReadCode(pid, address, bytes).ok() ||
         (sample_.tid != pid && inspector_.ReadCode(sample_.tid, address, bytes).ok());
}

std::optional<uint64_t> CodeMap::ThreadPointer(uint32_t /*pid*/, uint32_t tid) {
  if (has_ended_) return std::nullopt;
  const absl::StatusOr<uint64_t> pointer = inspector_.ThreadPointer(tid);
  return pointer.ok() ? std::optional(*pointer) : std::nullopt;
}

}  // namespace memd

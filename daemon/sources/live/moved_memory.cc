#include "daemon/sources/live/moved_memory.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "daemon/host/object.h"
#include "daemon/sources/side_band_backlog.h"

namespace memd {
namespace {

constexpr uint64_t kLeastFileBytes = 128 << 10;  // glibc moves no smaller block with mremap.
// Beyond these, a move is found only by the next comparison of the whole process with /proc.
constexpr size_t kMaxProcesses = 4096, kMaxFiles = 64, kMaxBinaries = 256, kMaxReadEachRound = 16;
// Looking through more samples than this would cost as much as reading a process's mappings.
constexpr size_t kMaxSearchedBytes = 1 << 20;

// Libraries, locales and shared memory stay mapped.
bool MayBeUnmapped(const perf::Mmap& mmap) {
  const auto is_under = [&](const char* prefix) { return mmap.path.starts_with(prefix); };
  return mmap.size >= kLeastFileBytes && !mmap.executable && IsFilePath(mmap.path) &&
         std::ranges::none_of(std::array{"/usr/", "/lib", "/dev/", "/SYSV", "/memfd:"}, is_under);
}

bool IsAnonymous(const perf::Mmap& mmap) { return !mmap.executable && (mmap.path.empty() || mmap.path == "//anon"); }

bool Overlaps(const perf::Mmap& mmap, uint64_t start, uint64_t end) {
  return mmap.start < end && start < mmap.start + mmap.size;
}

// Nothing tells when a move happened, but a buffer cannot move before it has been mapped. This is the time of the
// process's first buffer after `seen_ns` that has left its place, or else `seen_ns`.
uint64_t EarliestMoveNs(const perf::Maps& maps, uint64_t seen_ns, const Round& round) {
  for (const perf::SideBand& record : round.side_band) {
    const auto* buffer = std::get_if<perf::Mmap>(&record.what);
    if (buffer == nullptr || record.time_ns <= seen_ns || buffer->task.pid != maps.task.pid || !IsAnonymous(*buffer))
      continue;
    const auto holds_it = [&](const perf::Mmap& now) { return Overlaps(now, buffer->start, buffer->start + 1); };
    if (std::ranges::none_of(maps.mappings, holds_it)) return record.time_ns;
  }
  return seen_ns;
}

}  // namespace

void MovedMemory::Correct(Round& round, MapsReader read_maps) {
  for (const perf::SideBand& record : round.side_band) Follow(record);
  const std::vector<uint32_t> due = TakeDue(round);
  if (due.empty()) return;
  for (const perf::Maps& maps : read_maps(due)) Compare(maps, processes_.at(maps.task.pid), round);
}

void MovedMemory::Follow(const perf::SideBand& record) {
  if (const auto* mmap = std::get_if<perf::Mmap>(&record.what)) {
    Follow(record.time_ns, *mmap);
  } else if (const auto* maps = std::get_if<perf::Maps>(&record.what)) {
    if (processes_.contains(maps->task.pid)) return;
    // A binary's data lies on both sides of its code, so it takes two passes to tell it from files of data.
    for (const bool takes_code : {false, true}) {
      for (const perf::Mmap& each : maps->mappings) {
        if (each.executable == takes_code) Follow(maps->as_of_ns, each);
      }
    }
  } else if (const auto* exit = std::get_if<perf::Exit>(&record.what)) {
    processes_.erase(exit->task.tid);
  } else if (const auto* comm = std::get_if<perf::Comm>(&record.what); comm != nullptr && comm->exec) {
    processes_.erase(comm->task.pid);
  } else if (const auto* skipped = std::get_if<perf::SkippedMmaps>(&record.what)) {
    processes_.erase(skipped->task.pid);  // A skipped record may explain what would look like a move.
  } else if (std::holds_alternative<perf::Loss>(record.what)) {
    processes_.clear();
  }
}

void MovedMemory::Follow(uint64_t time_ns, const perf::Mmap& mmap) {
  const bool is_data_file = MayBeUnmapped(mmap);
  const auto found = is_data_file && processes_.size() < kMaxProcesses ? processes_.try_emplace(mmap.task.pid).first
                                                                       : processes_.find(mmap.task.pid);
  if (found == processes_.end()) return;
  auto& [files, binaries, is_new] = found->second;
  const uint64_t inode = mmap.file.inode;
  const auto is_replaced = [&](const File& file) {
    return Overlaps(mmap, file.start, file.end) || (mmap.executable && file.inode == inode);
  };
  files.erase(std::remove_if(files.begin(), files.end(), is_replaced), files.end());
  const bool is_binary = std::ranges::count(binaries, inode) > 0;
  if (mmap.executable && inode != 0 && !is_binary && binaries.size() < kMaxBinaries) binaries.push_back(inode);
  if (!is_data_file || is_binary || files.size() == kMaxFiles) return;
  files.push_back({mmap.start, mmap.start + mmap.size, inode, time_ns});
  is_new = true;
}

std::vector<uint32_t> MovedMemory::TakeDue(const Round& round) {
  std::vector<uint32_t> due;
  const auto has_files = [](const auto& entry) { return !entry.second.files.empty(); };
  size_t bytes = 0;
  for (const Chunk& chunk : round.chunks) bytes += chunk.size;
  if (bytes == 0 || std::ranges::none_of(processes_, has_files)) return due;
  const std::optional<SampledTasks> sampled =
      bytes <= kMaxSearchedBytes ? SampledTasks::In(round.chunks, round.ledger_ns) : std::nullopt;
  for (auto& [pid, process] : processes_) {
    const bool is_new = std::exchange(process.is_new, false);
    const bool is_sampled =
        sampled ? sampled->ids.contains(pid) : is_new || std::ranges::count(sampled_before_, pid) > 0;
    if (is_sampled && !process.files.empty() && due.size() < kMaxReadEachRound) due.push_back(pid);
  }
  return due;
}

void MovedMemory::Compare(const perf::Maps& maps, Process& process, Round& round) {
  for (File& file : std::exchange(process.files, {})) {
    bool is_there = false;
    for (const perf::Mmap& now : maps.mappings) {
      if (!Overlaps(now, file.start, file.end)) continue;
      is_there |= now.file.inode == file.inode;
      if (!IsAnonymous(now)) continue;
      const uint64_t start = std::max(now.start, file.start);
      const uint64_t time_ns = EarliestMoveNs(maps, file.seen_ns, round) + 1;
      const perf::Mmap moved{.task = maps.task,
                             .start = start,
                             .size = std::min(now.start + now.size, file.end) - start,
                             .path = "//anon",
                             .writable = now.writable};
      round.side_band.insert(std::ranges::upper_bound(round.side_band, time_ns, {}, &perf::SideBand::time_ns),
                             {time_ns, moved});
      is_there = false;
      break;
    }
    if (!is_there) continue;
    file.seen_ns = std::max(file.seen_ns, round.ledger_ns);
    process.files.push_back(file);
  }
}

}  // namespace memd

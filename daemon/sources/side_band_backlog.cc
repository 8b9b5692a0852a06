#include "daemon/sources/side_band_backlog.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

namespace memd {
namespace {

using perf::RecordType;

// What it takes to parse a record and apply it to the host model, with caches that the workload has emptied.
constexpr absl::Duration kRecordCost = absl::Nanoseconds(1500);
// What it takes to copy one from its ring and to sift it.
constexpr absl::Duration kSiftingCost = absl::Nanoseconds(70);
// Unspent time is saved for bursts, such as a large program that starts, for this long.
constexpr absl::Duration kSavedOver = absl::Seconds(20);
constexpr absl::Duration kDeepDebt = absl::Milliseconds(10);
// In a second, for a process, however great the debt. A program with forty libraries maps as much when it starts.
constexpr uint32_t kLeastDataRecords = 256;
constexpr size_t kFullBytes = size_t{4} << 20;
constexpr size_t kMostKeptCapacity = 4096;  // Under a megabyte, and enough for a second within the default budget.
// A task is still sampled for a moment after its exit record, while the kernel tears it down.
constexpr uint64_t kTearDownNs = 10'000'000;
constexpr absl::Duration kSkippingReportedFor = absl::Seconds(10);

// Where fields lie in the bodies of records. A fork or an exit has pid, parent's pid, tid and parent's tid.
constexpr size_t kTidOffset = 4, kParentPidOffset = 4, kChildTidOffset = 8, kParentTidOffset = 12;
constexpr size_t kStartOffset = 8, kSizeOffset = 16, kInodeOffset = 40, kMmapPathOffset = 64;

template <typename T>
T Field(const perf::Record& record, size_t offset) {
  return Load<T>(&record.body[offset], std::endian::native);
}

uint32_t RecordsFor(absl::Duration time) {
  return static_cast<uint32_t>(std::clamp<double>(absl::FDivDuration(time, kRecordCost), kLeastDataRecords, 1e9));
}

}  // namespace

std::optional<SampledTasks> SampledTasks::In(std::span<const Chunk> chunks, uint64_t until_ns) {
  SampledTasks sampled{.ids = {}, .until_ns = until_ns};
  uint64_t last_tid = kUnknown;
  const auto add = [&](uint64_t pid, uint64_t tid) {
    if (std::exchange(last_tid, tid) != tid)
      sampled.ids.insert({static_cast<uint32_t>(pid), static_cast<uint32_t>(tid)});
  };
  for (const Chunk& chunk : chunks) {
    if (std::holds_alternative<ResolvedSamples>(chunk.format)) {
      for (const ResolvedSample& sample :
           std::span(reinterpret_cast<const ResolvedSample*>(chunk.memory), chunk.size / sizeof(ResolvedSample)))
        add(sample.pid, sample.tid);
      continue;
    }
    const auto* events = std::get_if<const perf::EventSet*>(&chunk.format);
    if (events == nullptr) return std::nullopt;
    Bytes bytes(chunk.memory, chunk.size);
    while (const std::optional<perf::Record> record = perf::TakeRecord(bytes, std::endian::native)) {
      const perf::Event* event = record->type == RecordType::kSample ? (*events)->OfSample(record->body) : nullptr;
      perf::SampleFields fields{};
      if (event != nullptr && event->layout.Read(record->body, std::endian::native, fields))
        add(fields.pid, fields.tid);
    }
  }
  return sampled;
}

SideBandBacklog::SideBandBacklog(double cores)
    : allowance_(cores, kSavedOver * cores), max_data_records_(RecordsFor(kSavedOver * cores)) {}

void SideBandBacklog::Skipped::Add(const perf::Record& record) {
  const auto start = Field<uint64_t>(record, kStartOffset);
  mmaps.start = std::min(mmaps.start, start);
  mmaps.end = std::max(mmaps.end, start + Field<uint64_t>(record, kSizeOffset));
  mmaps.has_files |= Field<uint64_t>(record, kInodeOffset) != 0;
}

bool SideBandBacklog::Add(const perf::Record& record, const perf::EventSet& events) {
  const bool is_mmap = record.type == RecordType::kMmap2;
  const bool is_task = record.type == RecordType::kFork || record.type == RecordType::kExit;
  if (!is_mmap && !is_task && record.type != RecordType::kComm) return false;
  if (record.body.size() < (is_mmap ? kMmapPathOffset : kParentTidOffset + sizeof(uint32_t))) return false;
  const perf::TaskId task{Field<uint32_t>(record, 0), Field<uint32_t>(record, is_task ? kChildTidOffset : kTidOffset)};

  Kind kind = record.type == RecordType::kFork ? Kind::kFork : is_task ? Kind::kExit : Kind::kComm;
  if (is_mmap) kind = (record.misc & perf::misc::kMmapData) != 0 ? Kind::kData : Kind::kCode;
  if (kind == Kind::kData) {
    Flow& flow = flows_[task.pid];
    if (++flow.data_records > max_data_records_) {
      if (flow.skipped.first_ns == kUnknown)
        flow.skipped.first_ns = events.ReadTrailer(record.body).value_or(perf::Trailer()).time_ns;
      flow.skipped.Add(record);
      return true;
    }
  }
  const std::optional<perf::Trailer> trailer = events.ReadTrailer(record.body);
  if (!trailer) return false;
  newest_ns_ = std::max(newest_ns_, trailer->time_ns);
  entries_.push_back({trailer->time_ns, static_cast<uint32_t>(bytes_.size()), task, kind});
  const size_t at = bytes_.size();
  bytes_.insert(bytes_.end(), record.body.data() - perf::kHeaderSize, record.body.data() + record.body.size());
  std::memcpy(&bytes_[at + perf::kMiscOffset], &record.misc, sizeof(record.misc));  // The listener may have mended it.
  return true;
}

perf::Record SideBandBacklog::RecordOf(const Entry& entry) const {
  Bytes rest = Bytes(bytes_).subspan(entry.offset);
  return perf::TakeRecord(rest, std::endian::native).value();
}

SideBandBacklog::Lives SideBandBacklog::FindLives(std::span<const Entry> entries,
                                                  const std::optional<SampledTasks>& sampled) const {
  Lives lives;
  const auto note = [](const Entry& entry, uint32_t id, absl::flat_hash_map<uint32_t, Life>& all) {
    const auto [found, is_first] = all.try_emplace(id);
    Life& life = found->second;
    if (is_first) life.began = entry.kind == Kind::kFork && entry.task.tid == id;
    if (entry.kind == Kind::kFork) ++life.tasks;
    if (entry.kind != Kind::kExit) return;
    --life.tasks;
    life.last_exit_ns = entry.time_ns;
  };
  perf::TaskId last;
  for (const Entry& entry : entries) {
    // Most records are mmaps, which follow another record of their task and so add nothing.
    if (std::exchange(last, entry.task) == entry.task && entry.kind > Kind::kExit && &entry != entries.data()) continue;
    note(entry, entry.task.pid, lives.processes);
    if (entry.task.tid != entry.task.pid) note(entry, entry.task.tid, lives.threads);
  }
  for (auto* all : {&lives.processes, &lives.threads}) {
    for (auto& [id, life] : *all) {
      life.is_needed = !sampled || !life.HasEnded() || life.last_exit_ns + kTearDownNs >= sampled->until_ns ||
                       sampled->ids.contains(id);
    }
  }
  // A task inherits from its parent, which began before it.
  for (const Entry& entry : std::views::reverse(entries)) {
    if (entry.kind != Kind::kFork) continue;
    const bool is_thread = entry.task.tid != entry.task.pid;
    if (!(is_thread ? lives.threads : lives.processes).at(entry.task.tid).is_needed) continue;
    const perf::Record record = RecordOf(entry);
    for (const auto& [all, offset] :
         {std::pair(&lives.processes, kParentPidOffset), {&lives.threads, kParentTidOffset}}) {
      if (const auto parent = all->find(Field<uint32_t>(record, offset)); parent != all->end())
        parent->second.is_needed = true;
    }
  }
  return lives;
}

void SideBandBacklog::Release(uint64_t until_ns, const std::optional<SampledTasks>& sampled, absl::Duration now,
                              absl::FunctionRef<void(perf::SideBand)> take) {
  std::ranges::stable_sort(entries_, {}, &Entry::time_ns);
  const std::span due(entries_.begin(), std::ranges::upper_bound(entries_, until_ns, {}, &Entry::time_ns));
  const Lives lives = FindLives(due, sampled);
  const absl::Duration left = allowance_.Left(now);
  const auto skips_data = [&](uint32_t pid, const Life& life) {
    if (left >= absl::ZeroDuration()) return false;
    const bool is_unsampled = sampled && !sampled->ids.contains(pid);
    return is_unsampled || (life.HasEnded() && left < -kDeepDebt);
  };

  // A note of what was skipped takes the place of the first skipped record, and of the first after each exec.
  absl::flat_hash_map<uint32_t, std::pair<size_t, Skipped>> notes;  // By pid, with the index in `kept_`.
  auto life = lives.processes.begin();
  for (const Entry& entry : due) {
    const auto [pid, tid] = entry.task;
    if (life->first != pid) life = lives.processes.find(pid);
    const Life& process = life->second;
    const bool has_thread = tid == pid || lives.threads.at(tid).is_needed;
    const bool is_mmap = entry.kind == Kind::kCode || entry.kind == Kind::kData;
    if (!process.is_needed || (!has_thread && !is_mmap)) continue;
    const perf::Record record = RecordOf(entry);
    if (entry.kind == Kind::kData && skips_data(pid, process)) {
      const auto [note, is_new] = notes.try_emplace(pid, kept_.size(), Skipped());
      auto& [index, skipped] = note->second;
      if (is_new) kept_.emplace_back().time_ns = entry.time_ns;
      skipped.mmaps.task = {pid, pid};
      skipped.Add(record);
      kept_[index].what = skipped.mmaps;
      skipped_at_ = now;
    } else if (std::optional<perf::SideBand> parsed = perf::ParseSideBand(record, entry.time_ns)) {
      if (auto* mmap = std::get_if<perf::Mmap>(&parsed->what); mmap != nullptr && !has_thread) mmap->task.tid = pid;
      if (entry.kind == Kind::kComm) notes.erase(pid);
      kept_.push_back(*std::move(parsed));
    }
  }
  // Forks and code are never skipped, and a long storm of them must not leave a debt that outlasts it.
  const absl::Duration cost = kRecordCost * std::ssize(kept_) + kSiftingCost * std::ssize(due);
  allowance_.Spend(now, std::clamp(left + 2 * kDeepDebt, absl::ZeroDuration(), cost));
  for (perf::SideBand& record : kept_) take(std::move(record));
  kept_.clear();
  if (kept_.capacity() > kMostKeptCapacity) kept_.shrink_to_fit();
  ReleaseFlows(until_ns, now, take);
  KeepFrom(due.size());
}

void SideBandBacklog::ReleaseFlows(uint64_t until_ns, absl::Duration now,
                                   absl::FunctionRef<void(perf::SideBand)> take) {
  for (auto& [pid, flow] : flows_) {
    if (flow.skipped.first_ns == kUnknown) continue;
    flow.skipped.mmaps.task = {pid, pid};
    take({std::min(flow.skipped.first_ns, until_ns), flow.skipped.mmaps});
    flow.skipped = {};
    skipped_at_ = now;
  }
  if (now - second_began_ >= absl::Milliseconds(900)) {  // Rounds come about once a second, or more often.
    second_began_ = now;
    flows_.clear();
    // One process may take half of what is left, so that it alone never makes a debt for the others.
    max_data_records_ = RecordsFor(allowance_.Left(now) / 2);
  }
}

void SideBandBacklog::KeepFrom(size_t first_entry) {
  std::vector<uint8_t> bytes;
  entries_.erase(entries_.begin(), entries_.begin() + static_cast<ptrdiff_t>(first_entry));
  for (Entry& entry : entries_) {
    const auto record = bytes_.begin() + entry.offset;
    const auto size = static_cast<ptrdiff_t>(RecordOf(entry).size());
    entry.offset = bytes.size();
    bytes.insert(bytes.end(), record, record + size);
  }
  bytes_.assign(bytes.begin(), bytes.end());  // It keeps its pages, which would each cost a fault again.
}

bool SideBandBacklog::IsFull() const { return bytes_.size() >= kFullBytes; }

bool SideBandBacklog::IsSkipping(absl::Duration now) const { return now - skipped_at_ < kSkippingReportedFor; }

}  // namespace memd

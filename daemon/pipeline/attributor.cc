#include "daemon/pipeline/attributor.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/numeric/int128.h"
#include "base/hot.h"
#include "daemon/pipeline/prefetch.h"
#include "decoders/access.h"
#include "profile/schema/keys.h"
#include "profile/schema/latency_bucket.h"

namespace memd {
namespace {

using enum Column;

// On every 64-bit architecture, the kernel has the upper half.
constexpr Interval kUpperHalf{Bit(63), kUnknown};
constexpr Interval kLowerHalf{0, Bit(63)};

constexpr ColumnSet kLayout = {kMappingSize, kHotRange, kLine, kLineOffset, kLinePlace};
constexpr ColumnSet kFromTask = {kPid, kTid, kComm, kWorkload, kCgroup, kCode, kData, kTargetCode, kStack, kCaller};

constexpr uint64_t Location(ObjectId object, uint64_t offset) {
  return location::kObject.Put(object) | location::kOffset.Put(offset);
}

constexpr uint64_t Widen(uint32_t id) { return id == perf::kNoTask ? kUnknown : id; }

// A worker remembers the ranges of one address space, in up to 6 KiB, for each so many bytes that the model may take.
// That makes 512 spaces for a daemon with the default budget, and 8,192 for a recording.
constexpr size_t kModelBytesPerSpace = 64 << 10;
constexpr RangeCache::Range kNowhere{{0, 0}, kUnknown, 0};

// A value of `hot_range` is a hash of this many bits, so that even a terabyte has few ranges that hash alike.
constexpr int kRangeHashBits = 24;
// A value of `line` likewise. Two of the few thousand lines of an answer have the same once in millions of answers.
constexpr int kLineHashBits = 47;

// What a sample adds to its line's claim to be watched. On Neoverse "another chip" may be plain memory, and there is
// much of that.
uint64_t ContentionScore(const Access& access) {
  constexpr uint64_t kContended = 4, kFromOtherChip = 1;
  if (access.IsContended() || access.op == Op::kWatch) return kContended;
  return access.snoop == Snoop::kHitm || access.snoop == Snoop::kPeer ? kFromOtherChip : 0;
}

uint64_t SecretHash(uint64_t value, const std::array<uint64_t, 4>& secret) {
  for (size_t i = 0; i < secret.size(); i += 2) {
    const absl::uint128 product = absl::uint128(value ^ secret[i]) * (secret[i + 1] | 1);
    value = absl::Uint128High64(product) ^ absl::Uint128Low64(product);
  }
  return value;
}

MEMD_HOT void FillLatencyBuckets(const uint64_t* cycles, size_t count, uint64_t* buckets) {
  for (size_t i = 0; i < count; ++i) buckets[i] = LatencyBucket(cycles[i]) | -uint64_t{cycles[i] == kUnknown};
}

MEMD_HOT size_t CountOf(uint64_t value, const uint64_t* values, size_t count) {
  size_t found = 0;
  for (size_t i = 0; i < count; ++i) found += size_t{values[i] == value};
  return found;
}

// A guest's addresses mean nothing in the host's mappings.
MEMD_HOT size_t CountUncachedOrGuests(const uint64_t* locations, const uint64_t* accesses, size_t count) {
  size_t found = 0;
  for (size_t i = 0; i < count; ++i) {
    found += size_t{locations[i] == RangeCache::kNotCached} |
             size_t{Access::kMode.Get(accesses[i]) == static_cast<uint64_t>(Mode::kGuest)};
  }
  return found;
}

// It may also overwrite some values after `end`. Most runs are short, and a loop would mispredict the end of each.
void FillRun(uint64_t* column, size_t begin, size_t end, uint64_t value) {
  constexpr size_t kShortRun = 16;
  if (end - begin <= kShortRun && begin + kShortRun <= SampleBatch::kCapacity) {
    std::fill_n(column + begin, kShortRun, value);
  } else {
    std::fill(column + begin, column + end, value);
  }
}

template <typename T>
void Prefetch(const T* object) {
  if (object != nullptr) PrefetchBytes(object, sizeof(T));
}

RangeCache& Made(std::unique_ptr<RangeCache>& cache) {
  if (cache == nullptr) cache = std::make_unique<RangeCache>();
  return *cache;
}

template <typename Derive>
void FillFrom(SampleBatch& batch, Column from, Column to, Derive derive) {
  if (batch.Wants(to)) std::transform(batch[from], batch[from] + batch.size(), batch[to], derive);
}

}  // namespace

Attributor::Attributor(const HostModel& model, const Plan& plan, const WatchList& watched)
    : model_(model),
      plan_(plan),
      watched_(watched),
      contended_(watched.capacity()),
      tracer_(model, plan),
      ranges_(std::bit_ceil(model.max_mapping_bytes() / kModelBytesPerSpace)) {}

ColumnSet Attributor::WithInputs(ColumnSet columns) {
  if (columns.HasAny(kLayout)) columns |= {kLine, kAddress};          // kLine stands for all of them.
  if (columns.HasAny({kStack, kCaller})) columns |= {kStack, kCode};  // kStack stands for both.
  constexpr std::pair<Column, Column> kInputs[] = {
      {kCode, kIp}, {kData, kAddress}, {kTargetCode, kTarget}, {kCpuNode, kCpu}, {kDataNode, kPhysical}};
  for (const auto& [derived, input] : kInputs) {
    if (columns.Has(derived)) columns |= {input};
  }
  if (NeedsModel(columns)) columns |= {kPid, kTid, kTime};
  return columns;
}

bool Attributor::NeedsModel(ColumnSet columns) { return columns.HasAny(kFromTask) || columns.HasAny(kLayout); }

void Attributor::TakeSampledPids(std::vector<uint32_t>& pids) {
  for (uint32_t& slot : sampled_pids_) {
    const uint32_t pid = std::exchange(slot, 0);
    if (pid != 0 && pid != perf::kNoTask && std::ranges::count(pids, pid) == 0) pids.push_back(pid);
  }
}

Attributor::Ranges& Attributor::RangesOfTask() {
  std::unique_ptr<Ranges>& ranges = RangesOf(task_.space_id);
  if (ranges == nullptr) ranges = std::make_unique<Ranges>();
  const std::array version = {task_.space_id, task_.space == nullptr ? 0 : task_.space->version(),
                              model_.kernel_space().version(), model_.epoch()};
  if (std::exchange(ranges->version, version) != version) {
    ranges->code.Clear();
    if (ranges->data != nullptr) ranges->data->Clear();
    if (ranges->callers != nullptr) ranges->callers->Clear();
  }
  return *ranges;
}

void Attributor::Attribute(const Chunk& chunk, const Topology& topology, SampleTimes times, SampleBatch& batch) {
  FillFrom(batch, kCpu, kCpu, [&](uint64_t cpu) { return cpu == kUnknown ? chunk.cpu : cpu; });
  FillFrom(batch, kCpu, kCpuNode, [&](uint64_t cpu) { return topology.NodeOfCpu(cpu); });
  FillFrom(batch, kPhysical, kDataNode, [&](uint64_t address) { return topology.NodeOfPhysical(address); });
  if (batch.Wants(kLatencyBucket)) FillLatencyBuckets(batch[kLatency], batch.size(), batch[kLatencyBucket]);
  if (!batch.Wants(kTid)) return;
  if (batch.Wants(kStack) && !batch.has_stacks()) {
    for (const Column column : {kStack, kCaller}) std::fill_n(batch[column], batch.size(), kUnknown);
  }
  const bool is_spe = std::holds_alternative<spe::Format>(chunk.format);
  if (is_spe && CountOf(kUnknown, batch[kTid], batch.size()) > 0) FillThreads(chunk, times.each, batch);
  FillTasks(times, std::holds_alternative<ResolvedSamples>(chunk.format), batch);
  if (!is_spe && !model_.cgroups().empty()) FillCgroups(batch);
}

// For samples that name their own.
void Attributor::FillCgroups(SampleBatch& batch) const {
  for (size_t i = 0; i < batch.size(); ++i) {
    const auto found = model_.cgroups().find(batch[kCgroupId][i]);
    if (found == model_.cgroups().end()) continue;
    batch[kCgroup][i] = found->second.cgroup;
    if (found->second.workload != kNoObject) batch[kWorkload][i] = found->second.workload;
  }
}

// For SPE records without a context packet.
void Attributor::FillThreads(const Chunk& chunk, const uint64_t* times, SampleBatch& batch) const {
  uint64_t* const pids = batch[kPid];
  uint64_t* const tids = batch[kTid];
  perf::TaskId running{.tid = static_cast<uint32_t>(chunk.tid)};
  Interval valid = chunk.cpu == kUnknown ? Interval{} : Interval{0, 0};
  for (size_t i = 0, size = batch.size(); i < size; ++i) {
    if (tids[i] != kUnknown) continue;
    // Without a time of its own, a record cannot be placed between two switches.
    if (chunk.cpu != kUnknown && batch[kTime][i] == kUnknown) continue;
    if (!valid.Contains(times[i])) running = model_.FindRunning(chunk.cpu, times[i], valid = {});
    pids[i] = Widen(running.pid);
    tids[i] = Widen(running.tid);
  }
}

// The stream of samples keeps pushing the model out of the cache. So each step is taken for all runs before the next,
// and their cache misses overlap.
size_t Attributor::FindRuns(const uint64_t* times, const SampleBatch& batch) {
  const uint64_t* const pids = batch[kPid];
  const uint64_t* const tids = batch[kTid];
  const size_t size = batch.size();
  size_t count = 1;
  if (tids[0] != tids[size - 1] || CountOf(tids[0], tids, size) + CountOf(pids[0], pids, size) < 2 * size) {
    for (size_t i = 1; i < size; ++i) {
      runs_[count].begin = i;
      count += ((tids[i] ^ tids[i - 1]) | (pids[i] ^ pids[i - 1])) != 0 ? 1 : 0;
    }
  }
  runs_[count].begin = size;
  const std::span<Run> runs = std::span(runs_).first(count);
  for (const Run& run : runs) model_.PrefetchTask(tids[run.begin]);
  for (Run& run : runs) {
    run.pid = pids[run.begin];
    const bool is_known = tids[run.begin] == tid_ && run.pid == pid_ && task_.valid.Contains(times[run.begin]);
    run.task = is_known ? task_ : model_.FindTask(run.pid, tids[run.begin], times[run.begin]);
  }
  if (count == 1 || !batch.Wants(kCode)) return count;
  for (const Run& run : runs) {
    Prefetch(RangesOf(run.task.space_id).get());
    Prefetch(run.task.space);
  }
  return count;
}

void Attributor::FillTasks(SampleTimes times, bool is_cpu_time, SampleBatch& batch) {
  if (batch.size() == 0) return;
  for (size_t run = 0, count = FindRuns(times.each, batch); run < count; ++run) {
    const size_t run_end = runs_[run + 1].begin;
    pid_ = runs_[run].pid;
    tid_ = batch[kTid][runs_[run].begin];
    task_ = runs_[run].task;
    // A task may exec or be renamed in the middle of its run.
    for (size_t begin = runs_[run].begin, end = 0; begin < run_end; begin = end) {
      if (end != 0) task_ = model_.FindTask(pid_, tid_, times.each[begin]);
      end = times.AreWithin(task_.valid) ? run_end : begin + 1;
      while (end < run_end && task_.valid.Contains(times.each[end])) ++end;
      FillTask(begin, end, times, is_cpu_time, batch);
    }
  }
}

void Attributor::FillTask(size_t begin, size_t end, SampleTimes times, bool is_cpu_time, SampleBatch& batch) {
  if (batch.Wants(kPid)) FillRun(batch[kPid], begin, end, task_.pid);
  if (batch.Wants(kComm)) FillRun(batch[kComm], begin, end, task_.comm);
  if (batch.Wants(kWorkload)) FillRun(batch[kWorkload], begin, end, task_.workload);
  if (batch.Wants(kCgroup)) FillRun(batch[kCgroup], begin, end, task_.cgroup);
  if (batch.Wants(kCode)) {
    sampled_pids_[sampled_runs_++ % sampled_pids_.size()] = static_cast<uint32_t>(task_.pid);
    FillLocations(kIp, kCode, begin, end, times, batch);
  }
  if (batch.Wants(kTargetCode)) FillLocations(kTarget, kTargetCode, begin, end, times, batch);
  if (batch.Wants(kData)) FillLocations(kAddress, kData, begin, end, times, batch);
  if (batch.has_stacks() && batch.Wants(kStack)) FillStacks(begin, end, times.each, batch);
  if (batch.Wants(kLine)) FillLayout(begin, end, times.each, is_cpu_time, batch);
}

void Attributor::FillLocations(Column from, Column to, size_t begin, size_t end, SampleTimes all_times,
                               SampleBatch& batch) {
  RangeCache& cache = to == kData ? Made(RangesOfTask().data) : RangesOfTask().code;
  const uint64_t* const accesses = batch[kAccess];
  const uint64_t* const addresses = batch[from];
  const uint64_t* const times = all_times.each;
  uint64_t* const locations = batch[to];
  if (cache.IsWorthLocatingAll(end - begin) && all_times.AreWithin(cache.valid())) {
    cache.LocateAll({addresses + begin, end - begin}, locations + begin);
    if (CountUncachedOrGuests(locations + begin, accesses + begin, end - begin) == 0) return;
  }
  for (size_t i = begin; i < end; ++i) {
    const auto mode = static_cast<Mode>(Access::kMode.Get(accesses[i]));
    const RangeCache::Range* range = cache.Find(addresses[i], times[i]);
    if (range != nullptr && mode != Mode::kGuest) [[likely]] {
      locations[i] = range->Locate(addresses[i]);
    } else if (addresses[i] == kUnknown) {
      locations[i] = kUnknown;
    } else if (mode == Mode::kGuest) {
      locations[i] = Location(model_.guest_object(), kUnknown);
    } else {
      locations[i] = Locate(addresses[i], times[i], mode == Mode::kKernel, to == kData, cache).Locate(addresses[i]);
    }
  }
}

void Attributor::FillStacks(size_t begin, size_t end, const uint64_t* times, SampleBatch& batch) {
  RangeCache& cache = Made(RangesOfTask().callers);
  for (size_t i = begin; i < end; ++i) {
    const auto mode = static_cast<Mode>(Access::kMode.Get(batch[kAccess][i]));
    const StackTracer::Traced traced = tracer_.Trace(
        batch.stack(i), mode, batch[kCode][i], [&](uint64_t address) { return LocateCode(address, times[i], cache); });
    batch[kStack][i] = traced.stack;
    batch[kCaller][i] = traced.caller;
  }
}

uint64_t Attributor::LocateCode(uint64_t address, uint64_t time_ns, RangeCache& cache) const {
  if (const RangeCache::Range* range = cache.Find(address, time_ns)) [[likely]] {
    return range->Locate(address);
  }
  const bool is_code = kUpperHalf.Contains(address) ||
                       (task_.space != nullptr && task_.space->Find(address, time_ns).mapping.executable);
  return is_code ? Locate(address, time_ns, /*kernel_mode=*/false, /*is_data=*/false, cache).Locate(address) : kUnknown;
}

void Attributor::FillLayout(size_t begin, size_t end, const uint64_t* times, bool is_cpu_time, SampleBatch& batch) {
  constexpr int kHugePageBits = 21;
  RangeCache& cache = Made(RangesOfTask().data);
  for (const Column column : {kMappingSize, kHotRange, kLine, kLineOffset, kLinePlace}) {
    std::fill(batch[column] + begin, batch[column] + end, kUnknown);
  }
  for (size_t i = begin; i < end; ++i) {
    const Access access = Access::Unpack(batch[kAccess][i]);
    const uint64_t address = batch[kAddress][i];
    uint64_t score = ContentionScore(access);
    if (is_cpu_time) waits_.NoteProcess(task_.pid);
    if (address == kUnknown || access.mode == Mode::kGuest || (plan_.only_finds_lines && score == 0)) continue;
    const RangeCache::Range* cached = cache.Find(address, times[i]);
    const RangeCache::Range range =
        cached != nullptr ? *cached : Locate(address, times[i], access.mode == Mode::kKernel, /*is_data=*/true, cache);
    const bool is_kernels = kUpperHalf.Contains(address);
    if (range.origin != kUnknown && !is_kernels)
      batch[kMappingSize][i] = std::bit_ceil(std::min(range.addresses.end, kLowerHalf.end) - range.addresses.begin);
    const bool is_wait = is_cpu_time && IsMemory(access.op);
    if (access.tlb == Tlb::kMiss || is_wait)
      batch[kHotRange][i] = SecretHash(address >> kHugePageBits, plan_.secret) >> (64 - kRangeHashBits);
    if (is_kernels || task_.space_id != 0) FillLine(i, range, score, is_cpu_time ? times + i : nullptr, batch);
  }
}

inline void Attributor::FillLine(size_t i, const RangeCache::Range& range, uint64_t score, const uint64_t* tick_ns,
                                 SampleBatch& batch) {
  const bool is_cpu_time = tick_ns != nullptr;
  const uint64_t address = batch[kAddress][i];
  const uint64_t object = location::kObject.Get(range.location);
  const uint64_t offset = address - range.origin;
  const uint64_t own_space = kUpperHalf.Contains(address) ? 0 : task_.space_id;
  // Shared memory is known by its file, since each process may have it at another address.
  const auto [space, place] = range.shared ? std::pair(~object, offset) : std::pair(own_space, address);
  const bool is_wait = is_cpu_time && IsMemory(Access::Unpack(batch[kAccess][i]).op);
  if (is_wait && waits_.Note({space, place, range.shared}, task_.pid, address, batch[kPeriod][i])) score = 1;
  const WatchList::Line line(space, place >> WatchList::kLineBits);
  if (score != 0) contended_.Note(line, score);
  // A timer has few samples, and so cannot spare those of the round in which it finds a line.
  if (!watched_.Has(line) && !(is_cpu_time && score != 0)) return;
  batch[kLine][i] =
      SecretHash(SecretHash(line.first, plan_.secret) ^ line.second, plan_.secret) >> (64 - kLineHashBits);
  if (is_cpu_time && overlaps_.Note(std::rotl(space, 48) ^ (place / Feedback::SuspectLine::kBytes), *tick_ns,
                                    {static_cast<uint32_t>(tid_), static_cast<uint32_t>(batch[kCpu][i])}))
    batch[kAccess][i] |= Access::kConcurrent.Put(true);
  batch[kLineOffset][i] = address & LowBits(WatchList::kLineBits);
  batch[kLinePlace][i] =
      Location(object, range.origin == kUnknown || offset > location::kOffset.mask() ? kUnknown : offset);
}

RangeCache::Range Attributor::Locate(uint64_t address, uint64_t time_ns, bool kernel_mode, bool is_data,
                                     RangeCache& cache) const {
  const bool upper = kUpperHalf.Contains(address);
  AddressSpace::Found found;
  if (task_.space != nullptr)
    found = is_data ? task_.space->FindData(address, time_ns) : task_.space->Find(address, time_ns);
  if (found.mapping.object == kNoObject) {
    // The kernel of a 32-bit machine lies in the lower half, where only the mode gives it away.
    if (!upper && !kernel_mode) return kNowhere;
    const Interval gap = found.mapping.addresses;
    found = model_.kernel_space().Find(address, time_ns);
    if (found.mapping.object == kNoObject) {
      if (!upper && is_data) return kNowhere;
      found.mapping = {.addresses = found.mapping.addresses, .object = model_.kernel_object(), .offset = kUnknown};
    }
    // An offset from 0, where perf puts a kernel whose address is hidden from it, would be the address itself.
    if (found.mapping.addresses.begin == 0) found.mapping.offset = kUnknown;
    found.mapping = found.mapping.Within(gap).Within(upper ? kUpperHalf : kLowerHalf);
    if (!upper) found.valid = {0, 0};
  }

  Mapping& mapping = found.mapping;
  const uint64_t limit = location::kOffset.mask();
  bool has_offsets = mapping.offset < limit && (!is_data || model_.IsBinary(mapping.object));
  // Some versions of perf let the kernel reach to the end of the address space, which offsets do not.
  if (has_offsets && mapping.addresses.end - mapping.addresses.begin > limit - mapping.offset) {
    const uint64_t reach = mapping.addresses.begin + limit - mapping.offset;
    has_offsets = address < reach;
    mapping = mapping.Within(has_offsets ? Interval{.end = reach} : Interval{.begin = reach});
  }
  const RangeCache::Range range{mapping.addresses, Location(mapping.object, has_offsets ? mapping.offset : kUnknown),
                                has_offsets ? ~uint64_t{0} : 0,
                                mapping.offset == kUnknown ? kUnknown : mapping.addresses.begin - mapping.offset,
                                mapping.shared};
  if (found.valid.Contains(time_ns)) cache.Add(range, found.valid, time_ns);
  return range;
}

}  // namespace memd

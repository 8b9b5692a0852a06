#include "decoders/perf/side_band.h"

#include <algorithm>

namespace memd::perf {
namespace {

using What = decltype(SideBand::what);

bool Matters(RecordType type) {
  using enum RecordType;
  constexpr RecordType kTypes[] = {kMmap, kLost,        kComm,        kExit,   kThrottle,      kFork,         kMmap2,
                                   kAux,  kItraceStart, kLostSamples, kSwitch, kSwitchCpuWide, kKernelSymbol, kCgroup};
  return std::ranges::count(kTypes, type) > 0;
}

// Braces evaluate in order.
TaskId ReadTask(ByteReader& in) { return {in.U32(), in.U32()}; }

std::string ReadName(ByteReader& in) { return std::string(in.Text(in.rest().size())); }

FileId ReadFileId(ByteReader& in, uint16_t flags) {
  if ((flags & misc::kMmapBuildId) == 0) return {"", in.U32(), in.U32(), in.U64(), in.U64()};
  const size_t size = in.U8();
  constexpr size_t kReservedBytes = 3, kMaxBuildIdBytes = 20;
  in.Take(kReservedBytes);
  const Bytes field = in.Take(kMaxBuildIdBytes);
  const Bytes build_id = field.first(std::min(size, field.size()));
  return {.build_id = {build_id.begin(), build_id.end()}};
}

What ReadMmap(const Record& record, ByteReader& in) {
  const uint64_t mode = misc::kCpuMode.Get(record.misc);
  if (mode == misc::kGuestKernel || mode == misc::kGuestUser) return {};
  Mmap mmap{ReadTask(in), in.U64(), in.U64(), in.U64(), ""};
  if (record.type == RecordType::kMmap2) {
    mmap.file = ReadFileId(in, record.misc);
    constexpr uint32_t kProtWrite = 2, kMapShared = 1;
    mmap.writable = (in.U32() & kProtWrite) != 0;
    mmap.shared = (in.U32() & kMapShared) != 0;
  }
  mmap.path = ReadName(in);
  mmap.executable = (record.misc & misc::kMmapData) == 0;
  mmap.kernel = mode == misc::kKernel;
  return mmap;
}

What ReadKernelSymbol(ByteReader& in) {
  constexpr uint16_t kBpf = 1, kRemoved = 1;
  const uint64_t start = in.U64();
  const uint32_t size = in.U32();
  const bool is_bpf = in.U16() == kBpf;
  if ((in.U16() & kRemoved) != 0) return {};  // Like any mapping, it lasts until another replaces it.
  return KernelSymbol{start, size, ReadName(in), is_bpf};
}

Fork ReadFork(const Record& record, ByteReader& in) {
  Fork fork{.child = {}, .parent = {}, .inherits = (record.misc & misc::kForkSynthesized) == 0};
  fork.child.pid = in.U32();
  fork.parent.pid = in.U32();
  fork.child.tid = in.U32();
  fork.parent.tid = in.U32();
  return fork;
}

What SwitchTo(TaskId next, const Trailer& trailer) {
  if (trailer.cpu == kUnknown) return {};
  return Switch{static_cast<uint32_t>(trailer.cpu), next};
}

What ReadBody(const Record& record, const Trailer& trailer, ByteReader& in) {
  const TaskId current{static_cast<uint32_t>(trailer.pid), static_cast<uint32_t>(trailer.tid)};
  const bool switches_out = (record.misc & misc::kSwitchOut) != 0;
  switch (record.type) {
    case RecordType::kMmap:
    case RecordType::kMmap2:
      return ReadMmap(record, in);
    case RecordType::kKernelSymbol:
      return ReadKernelSymbol(in);
    case RecordType::kCgroup: {
      const uint64_t id = in.U64();
      return Cgroup{.task = {}, .path = ReadName(in), .id = id};
    }
    case RecordType::kComm:
      return Comm{ReadTask(in), ReadName(in), (record.misc & misc::kCommExec) != 0};
    case RecordType::kFork:
      return ReadFork(record, in);
    case RecordType::kExit:
      return Exit{ReadFork(record, in).child};
    case RecordType::kItraceStart:
      return SwitchTo(ReadTask(in), trailer);
    case RecordType::kSwitch:  // Of a per-task event, which samples nothing while its task is out.
      return switches_out ? What() : SwitchTo(current, trailer);
    case RecordType::kSwitchCpuWide:
      return SwitchTo(switches_out ? ReadTask(in) : current, trailer);
    case RecordType::kAux: {
      const uint64_t offset = in.U64();
      return Aux{offset + in.U64(), in.U64(), trailer.cpu, trailer.tid};
    }
    case RecordType::kLost:
      in.U64();  // The id of whichever event wrote next.
      return Loss{Loss::Cause::kFullRing, in.U64()};
    case RecordType::kLostSamples:
      if ((record.misc & misc::kLostToFilter) != 0) return {};
      return Loss{trailer.time_ns == 0 ? Loss::Cause::kTotal : Loss::Cause::kDriver, in.U64()};
    case RecordType::kThrottle:
      return Loss{Loss::Cause::kThrottle, 1};
    default:
      return {};
  }
}

std::optional<SideBand> Parse(const Record& record, const Trailer& trailer, std::endian order) {
  // Some writers leave the trailer out of the records that they make up, so the body may run on into its place.
  ByteReader in(record.body, order);
  SideBand parsed{trailer.time_ns, ReadBody(record, trailer, in)};
  if (!in.ok()) return std::nullopt;
  return parsed;
}

}  // namespace

std::optional<SideBand> ParseSideBand(const Record& record, const EventSet& events) {
  if (!Matters(record.type)) return SideBand{};
  const std::optional<Trailer> trailer = events.ReadTrailer(record.body);
  return trailer ? Parse(record, *trailer, events.order()) : std::nullopt;
}

std::optional<SideBand> ParseSideBand(const Record& record, uint64_t time_ns) {
  return Parse(record, {.time_ns = time_ns}, std::endian::native);
}

}  // namespace memd::perf

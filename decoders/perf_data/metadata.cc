#include "decoders/perf_data/metadata.h"

#include <algorithm>
#include <utility>

#include "base/bits.h"

namespace memd::perf_data {
namespace {

using perf::RecordType;

std::string ReadString(ByteReader& in) { return std::string(in.Text(in.U32())); }

void ReadBuildId(const perf::Record& record, ByteReader& in, Metadata& metadata) {
  constexpr size_t kMaxSize = 20;
  in.U32();                                                  // The pid of the machine: host or guest.
  const Bytes field = in.Take(kMaxSize + sizeof(uint32_t));  // The id, its size in one byte, and padding.
  if (!in.ok() || perf::misc::kCpuMode.Get(record.misc) >= perf::misc::kGuestKernel) return;
  const size_t size =
      (record.misc & perf::misc::kBuildIdSize) != 0 ? std::min<size_t>(field[kMaxSize], kMaxSize) : kMaxSize;
  const std::string build_id(reinterpret_cast<const char*>(field.data()), size);
  const auto [entry, added] = metadata.build_ids.emplace(in.Text(in.rest().size()), build_id);
  if (!added && entry->second != build_id) entry->second.clear();
}

void ReadBuildIds(ByteReader& in, Metadata& metadata) {
  Bytes records = in.rest();
  while (const std::optional<perf::Record> record = perf::TakeRecord(records, in.order())) {
    ByteReader body(record->body, in.order());
    ReadBuildId(*record, body, metadata);
  }
}

void ReadEventDescriptions(ByteReader& in, Metadata& metadata) {
  const uint32_t count = in.U32();
  const uint32_t attr_size = in.U32();
  metadata.event_names.clear();
  for (uint32_t i = 0; i < count && in.ok(); ++i) {
    in.Take(attr_size);
    const uint32_t ids = in.U32();
    metadata.event_names.push_back(ReadString(in));
    in.Take(ids, sizeof(uint64_t));
  }
}

void ReadNumaTopology(ByteReader& in, Metadata& metadata) {
  for (uint32_t count = std::min(in.U32(), kMaxNodes); count > 0 && in.ok(); --count) {
    const uint32_t node = in.U32();
    in.Take(2, 8);  // Total and free memory.
    for (const uint32_t cpu : ParseCpuList(ReadString(in)).value_or(std::vector<uint32_t>())) {
      metadata.topology.AddCpu(node, cpu);
    }
  }
}

void ReadMemoryTopology(ByteReader& in, Metadata& metadata) {
  if (in.U64() != 1) return;  // The version.
  metadata.topology.set_block_bytes(in.U64());
  for (uint64_t count = in.U64(); count > 0 && in.ok(); --count) {
    const auto node = static_cast<uint32_t>(in.U64());
    in.U64();  // The bitmap's size, which follows again.
    const uint64_t blocks = in.U64();
    for (uint64_t first = 0; first < blocks && in.ok(); first += 64) {
      for (uint64_t word = in.U64(); word != 0; word &= word - 1) {
        metadata.topology.AddMemoryBlock(node, first + std::countr_zero(word));
      }
    }
  }
}

void ReadPmuMappings(ByteReader& in, Metadata& metadata) {
  for (uint32_t count = in.U32(); count > 0 && in.ok(); --count) {
    const uint32_t type = in.U32();
    metadata.pmu_names[type] = ReadString(in);
    if (metadata.pmu_names[type] == "ibs_op") metadata.events.SetIbsPmu(type);
  }
}

void ReadClockData(ByteReader& in, Metadata& metadata) {
  in.Take(2, 4);  // The version and the clock's id.
  const uint64_t wall_ns = in.U64();
  metadata.wall_clock_offset_ns = static_cast<int64_t>(wall_ns - in.U64());
}

void ReadCpuCount(ByteReader& in, Metadata& metadata) {
  const uint32_t one = in.U32();
  metadata.cpus_online = std::min(one, in.U32());  // Available and online, in an order that depends on perf's age.
}

template <std::string Metadata::* kMember>
void ReadText(ByteReader& in, Metadata& metadata) {
  metadata.*kMember = in.rest().empty() ? "" : ReadString(in);
}

struct FeatureReader {
  Feature feature;
  void (*read)(ByteReader&, Metadata&);
};

constexpr FeatureReader kFeatureReaders[] = {
    {Feature::kBuildId, ReadBuildIds},
    {Feature::kHostName, ReadText<&Metadata::host>},
    {Feature::kVersion, ReadText<&Metadata::writer_version>},
    {Feature::kArchitecture, ReadText<&Metadata::architecture>},
    {Feature::kCpuCount, ReadCpuCount},
    {Feature::kCpuDescription, ReadText<&Metadata::cpu_description>},
    {Feature::kCpuId, ReadText<&Metadata::cpu_id>},
    {Feature::kEventDescriptions, ReadEventDescriptions},
    {Feature::kNumaTopology, ReadNumaTopology},
    {Feature::kPmuMappings, ReadPmuMappings},
    {Feature::kMemoryTopology, ReadMemoryTopology},
    {Feature::kDirectoryFormat, [](ByteReader&, Metadata& metadata) { metadata.is_directory = true; }},
    {Feature::kClockData, ReadClockData},
};

const FeatureReader* ReaderOf(uint64_t feature) {
  const auto* reader = std::ranges::find_if(
      kFeatureReaders, [&](const FeatureReader& each) { return static_cast<uint64_t>(each.feature) == feature; });
  return reader == std::end(kFeatureReaders) ? nullptr : reader;
}

void ReadAttr(ByteReader& in, Metadata& metadata) {
  constexpr uint32_t kFirstAttrSize = 64;
  const Bytes attr = in.Take(std::max(perf::ParseAttr(in.rest(), in.order()).size, kFirstAttrSize));
  std::vector<uint64_t> ids(in.rest().size() / sizeof(uint64_t));
  for (uint64_t& id : ids) id = in.U64();
  if (in.ok()) metadata.events.Add(perf::ParseAttr(attr, in.order()), ids);
}

void ReadIdIndex(ByteReader& in, Metadata& metadata) {
  std::vector<uint32_t>& cpus = metadata.cpus;
  for (uint64_t count = in.U64(); count > 0 && in.ok(); --count) {
    in.Take(2, 8);  // The event's id and its ring.
    const uint64_t cpu = in.U64();
    const auto place = std::ranges::lower_bound(cpus, cpu);
    if (cpu < kMaxCpus && (place == cpus.end() || *place != cpu)) cpus.insert(place, static_cast<uint32_t>(cpu));
    in.U64();  // The thread.
  }

  metadata.rings_follow_threads = cpus.empty();
}

void ReadTimeConversion(ByteReader& in, Metadata& metadata) {
  spe::TimeConversion conversion{.shift = in.U64(), .multiplier = in.U64(), .zero_ns = in.U64()};
  if (!in.rest().empty()) {  // Older versions of the record end here.
    const uint64_t reference_ticks = in.U64();
    const uint64_t tick_mask = in.U64();
    if (in.U8() == 0) return;  // The kernel offered no conversion.
    if (in.U8() != 0) {
      conversion.reference_ticks = reference_ticks;
      conversion.tick_mask = tick_mask;
    }
  }
  if (in.ok()) metadata.time_conversion = conversion;
}

void ReadAuxtraceInfo(ByteReader& in, Metadata& metadata) {
  constexpr uint32_t kSpeKind = 4;
  if (in.U32() != kSpeKind) {
    metadata.has_other_trace = true;
    return;
  }
  in.U32();
  Metadata::Spe& spe = metadata.spe.emplace(Metadata::Spe{});
  if (in.rest().size() == 16) {  // The first version has no version word.
    spe.pmu_type = static_cast<uint32_t>(in.U64());
    return;
  }
  in.U64();
  const uint64_t header_words = in.U64();
  ByteReader header(in.Take(header_words - 2, sizeof(uint64_t)), in.order());  // Two have been read.
  spe.pmu_type = static_cast<uint32_t>(header.U64());
  for (uint64_t count = header.U64(); count > 0 && in.ok(); --count) {
    in.U64();  // A magic number.
    const uint64_t cpu = in.U64();
    ByteReader block(in.Take(in.U64(), 8), in.order());  // It has grown, and may again.
    const uint64_t midr = block.U64();
    block.Take(2, 8);  // The PMU's type and its minimum interval.
    if (cpu < kMaxCpus) spe.cores[cpu] = spe::Core::Of(midr, /*event_filter=*/block.U64(), metadata.spe_table);
  }
}

spe::Core CoreOf(const Metadata& metadata, uint64_t cpu) {
  const auto& cores = metadata.spe.value().cores;
  if (cores.empty()) return spe::Core::Of(metadata.events.processor().midr, /*event_filter=*/0, metadata.spe_table);
  if (const auto found = cores.find(cpu); found != cores.end()) return found->second;
  // A thread may have run anywhere.
  const spe::Core any = cores.begin()->second;
  const bool alike = std::ranges::all_of(cores, [&](const auto& entry) { return entry.second == any; });
  return alike ? any : spe::Core{};
}

}  // namespace

bool Metadata::IsUsed(uint64_t feature) { return ReaderOf(feature) != nullptr; }

bool Metadata::AddFeature(uint64_t feature, Bytes content) {
  const FeatureReader* reader = ReaderOf(feature);
  if (reader == nullptr || features_read[feature]) return true;
  features_read[feature] = true;
  ByteReader in(content, events.order());
  reader->read(in, *this);
  if (reader->feature == Feature::kArchitecture || reader->feature == Feature::kCpuId) {
    events.SetProcessor(perf::Processor::Parse(architecture, cpu_id));
  }
  return in.ok();
}

bool Metadata::AddRecord(const perf::Record& record) {
  ByteReader in(record.body, events.order());
  switch (record.type) {
    case RecordType::kAttr:
      if (events.events().size() == kMaxEvents) return false;
      ReadAttr(in, *this);
      break;
    case RecordType::kBuildId:
      ReadBuildId(record, in, *this);
      break;
    case RecordType::kIdIndex:
      ReadIdIndex(in, *this);
      break;
    case RecordType::kAuxtraceInfo:
      ReadAuxtraceInfo(in, *this);
      break;
    case RecordType::kTimeConv:
      ReadTimeConversion(in, *this);
      break;
    case RecordType::kFeature: {
      const uint64_t feature = in.U64();
      return in.ok() && AddFeature(feature, in.rest());
    }
    default:
      break;
  }
  return in.ok();
}

spe::Format Metadata::SpeFormat(uint64_t cpu) const {
  spe::Format format{.core = CoreOf(*this, cpu), .clock = time_conversion};
  for (const perf::Event& event : events.events()) {
    if (event.attr.type == spe.value().pmu_type) format.period = std::max<uint64_t>(event.attr.period, 1);
  }
  return format;
}

}  // namespace memd::perf_data

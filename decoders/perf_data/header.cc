#include "decoders/perf_data/header.h"

#include <array>
#include <bitset>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace memd::perf_data {
namespace {

constexpr uint64_t kMagic = 0x32454C4946524550;  // "PERFILE2", from a little-endian writer.
constexpr size_t kFileHeaderSize = 104;
constexpr uint64_t kSectionSize = 16;  // An offset and a size.
using FeatureBits = std::bitset<256>;  // As many as the header has room for.
// The largest real sections, of build ids and of event ids, take a few megabytes.
constexpr uint64_t kMaxSectionBytes = uint64_t{64} << 20;

struct Section {
  uint64_t offset;
  uint64_t size;
};

Section ReadSection(ByteReader& in) { return {in.U64(), in.U64()}; }

std::optional<std::endian> OrderOf(Bytes preamble) {
  for (const std::endian order : {std::endian::little, std::endian::big}) {
    if (ByteReader(preamble, order).U64() == kMagic) return order;
  }
  return std::nullopt;
}

absl::Status NotPerfData(Bytes preamble) {
  const absl::string_view text(reinterpret_cast<const char*>(preamble.data()), preamble.size());
  if (text.empty()) return absl::InvalidArgumentError("it is empty; record one with `perf mem record`");
  if (absl::StartsWith(text, "PERFFILE")) {
    return absl::InvalidArgumentError("it is in the format of perf before Linux 3.4; record it with a newer perf");
  }
  return absl::InvalidArgumentError(
      "it is not a perf.data recording or a snapshot; unpack it if it is compressed, or record one with `perf mem "
      "record`");
}

absl::Status Damaged(absl::string_view part) {
  return absl::DataLossError(absl::StrCat("its ", part, " is cut short or damaged; copy or record it again"));
}

absl::StatusOr<std::vector<uint8_t>> Fetch(Input& input, Section section, absl::string_view part) {
  const uint64_t size = input.size().value_or(0);
  if (section.offset > size || section.size > std::min(size - section.offset, kMaxSectionBytes)) return Damaged(part);
  std::vector<uint8_t> bytes(section.size);
  RETURN_IF_ERROR(ReadFully(input, section.offset, bytes).status());
  return bytes;
}

absl::Status ReadAttrs(Input& input, Section section, uint64_t entry_size, Metadata& metadata) {
  constexpr absl::string_view kPart = "list of events";
  constexpr uint64_t kFirstAttrSize = 64;  // Of the oldest perf_event_attr.
  const std::endian order = metadata.events.order();
  ASSIGN_OR_RETURN(const std::vector<uint8_t> entries, Fetch(input, section, kPart));
  if (entry_size < kFirstAttrSize + kSectionSize || entries.size() < entry_size) return Damaged(kPart);
  if (entries.size() / entry_size > Metadata::kMaxEvents) {
    return absl::OutOfRangeError(
        absl::StrCat("it has more than ", Metadata::kMaxEvents, " events, which is the limit; record fewer"));
  }
  uint64_t id_bytes_left = kMaxSectionBytes;
  for (ByteReader in(entries, order); in.rest().size() >= entry_size;) {
    const perf::Attr attr = perf::ParseAttr(in.Take(entry_size - kSectionSize), order);
    ASSIGN_OR_RETURN(const std::vector<uint8_t> id_bytes, Fetch(input, ReadSection(in), kPart));
    if (id_bytes.size() > id_bytes_left) return Damaged(kPart);
    id_bytes_left -= id_bytes.size();
    std::vector<uint64_t> ids(id_bytes.size() / sizeof(uint64_t));
    ByteReader id_reader(id_bytes, order);
    for (uint64_t& id : ids) id = id_reader.U64();
    metadata.events.Add(attr, ids);
  }
  return absl::OkStatus();
}

// The bitmap is made of the writer's `long`, whose width matters on big-endian machines. Every perf records a host
// name.
FeatureBits ReadFeatureBits(Bytes bitmap, std::endian order) {
  const auto read = [&](size_t word_bits) {
    FeatureBits features;
    ByteReader in(bitmap, order);
    for (size_t first = 0; first < features.size(); first += word_bits) {
      features |= FeatureBits(word_bits == 64 ? in.U64() : in.U32()) << first;
    }
    return features;
  };
  const auto host_name = static_cast<size_t>(Feature::kHostName);
  return !read(64)[host_name] && read(32)[host_name] ? read(32) : read(64);
}

// Returns false if any is damaged.
bool ReadFeatures(Input& input, uint64_t table_offset, const FeatureBits& features, Metadata& metadata) {
  const absl::StatusOr<std::vector<uint8_t>> table = Fetch(input, {table_offset, kSectionSize * features.count()}, "");
  if (!table.ok()) return false;
  ByteReader in(*table, metadata.events.order());
  bool sound = true;
  for (size_t feature = 0; feature < features.size(); ++feature) {
    if (!features[feature]) continue;
    const Section section = ReadSection(in);
    if (!Metadata::IsUsed(feature)) continue;
    const absl::StatusOr<std::vector<uint8_t>> content = Fetch(input, section, "");
    sound &= content.ok() && metadata.AddFeature(feature, *content);
  }
  return sound;
}

absl::Status ReadFileHeader(Input& input, Header& header) {
  Metadata& metadata = *header.metadata;
  ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes, Fetch(input, {0, kFileHeaderSize}, "header"));
  ByteReader in(Bytes(bytes).subspan(kPreambleSize), metadata.events.order());
  const uint64_t attr_entry_size = in.U64();
  const Section attrs = ReadSection(in);
  const Section data = ReadSection(in);
  ReadSection(in);  // Event types, long unused.
  RETURN_IF_ERROR(ReadAttrs(input, attrs, attr_entry_size, metadata));

  const uint64_t file_size = input.size().value_or(0);
  if (data.offset < kFileHeaderSize || data.offset > file_size) return Damaged("header");
  header.records_begin = data.offset;
  constexpr absl::string_view kConsequence =
      "so the description of its machine and the build ids kept there are missing";
  if (data.size == 0) {
    header.warnings.push_back(absl::StrCat("perf never finished this recording, ", kConsequence));
  } else if (data.size > file_size - data.offset) {
    header.warnings.push_back(absl::StrCat("the recording is cut short: it has ", file_size - data.offset, " of ",
                                           data.size, " bytes of records, ", kConsequence));
  } else {
    header.records_end = data.offset + data.size;
    if (!ReadFeatures(input, *header.records_end, ReadFeatureBits(in.rest(), in.order()), metadata)) {
      header.warnings.emplace_back("the recording's description of its machine is cut short or damaged");
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool NeedsSeeking(Bytes preamble) {
  const std::optional<std::endian> order = OrderOf(preamble);
  return order && preamble.size() >= kPreambleSize &&
         Load<uint64_t>(&preamble[sizeof(kMagic)], *order) != kPreambleSize;
}

absl::StatusOr<Header> ReadHeader(Input& input) {
  std::array<uint8_t, kPreambleSize> buffer{};
  ASSIGN_OR_RETURN(const size_t size, ReadFully(input, 0, buffer));
  const Bytes preamble = Bytes(buffer).first(size);
  const std::optional<std::endian> order = OrderOf(preamble);
  if (!order) return NotPerfData(preamble);
  if (preamble.size() < kPreambleSize) return Damaged("header");

  Header header;
  header.metadata = std::make_unique<Metadata>(*order);
  header.records_begin = kPreambleSize;
  if (NeedsSeeking(preamble)) {
    RETURN_IF_ERROR(ReadFileHeader(input, header));
  }
  return header;
}

}  // namespace memd::perf_data

#include "profile/storage/stored.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "profile/schema/abilities.h"
#include "profile/table/packed_table.h"

namespace memd {
namespace {

// No name can hold it, since names are valid UTF-8. The line ends show a transfer in text mode.
constexpr absl::string_view kMagic = "\x89memd\r\n\x1a";
// The magic, and four words: checksum, version, and the sizes of head and body.
constexpr size_t kFrameBytes = 24;
constexpr size_t kCheckedFrom = 12;
constexpr size_t kMaxHeadBytes = size_t{1} << 20;
constexpr int64_t kMaxSecond = int64_t{1} << 37;  // In the year 6325.
constexpr size_t kMaxWindows = 1'000'000;         // Eleven days of seconds.
// Each false start may cost a whole head and a search. Damage makes a few; only a crafted file makes that many.
constexpr uint64_t kSearchBytes = 16384, kMaxWastedBytes = uint64_t{256} << 20;
constexpr uint32_t kMaxLengthSeconds = 86'400;

std::string LittleEndian(uint64_t value) {
  std::string bytes;
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

uint32_t Checksum(absl::string_view bytes) { return crc32_z(0, BytesOf(bytes).data(), bytes.size()); }

// Makes the texts of a stored source printable and fills in its abilities, which follow from its other fields and so
// are not stored.
v1::Source Restored(v1::Source source) {
  for (std::string* text : {source.mutable_kind(), source.mutable_recording(), source.mutable_host(),
                            source.mutable_processor(), source.mutable_latency_kind()}) {
    MakePrintable(*text);
  }
  for (auto* texts : {source.mutable_events(), source.mutable_warnings(), source.mutable_nodes_without_cpus()})
    std::ranges::for_each(*texts, MakePrintable);
  FillAbilities(source);
  return source;
}

struct Frame {
  uint32_t version;
  std::string head;
  uint64_t body_offset;
  uint64_t body_bytes;
};

// Fails with DATA_LOSS if no whole record starts there. Sets `checked_bytes` to what it took to find out.
absl::StatusOr<Frame> ReadFrame(Input& file, uint64_t offset, uint64_t& checked_bytes) {
  std::array<uint8_t, kFrameBytes> fixed{};
  ASSIGN_OR_RETURN(const size_t fixed_bytes, ReadFully(file, offset, fixed));
  ByteReader in(Bytes(fixed).subspan(kMagic.size()), std::endian::little);
  const uint32_t checksum = in.U32();
  const uint32_t version = in.U32();
  const uint64_t head_bytes = in.U32();
  const uint64_t body_bytes = in.U32();
  const uint64_t body_offset = offset + kFrameBytes + head_bytes;
  if (fixed_bytes < kFrameBytes || !IsStored(fixed) || head_bytes > kMaxHeadBytes ||
      body_offset + body_bytes > file.size()) {
    return absl::DataLossError("");
  }
  checked_bytes = head_bytes;
  ASSIGN_OR_RETURN(const std::string checked,
                   ReadExactly(file, offset + kCheckedFrom, body_offset - offset - kCheckedFrom));
  if (Checksum(checked) != checksum) return absl::DataLossError("");
  return Frame{version, checked.substr(kFrameBytes - kCheckedFrom), body_offset, body_bytes};
}

// Where the next record may start, or else the end.
absl::StatusOr<uint64_t> FindMagic(Input& file, uint64_t offset) {
  const uint64_t end = file.size().value_or(0);
  for (; offset < end; offset += kSearchBytes) {
    ASSIGN_OR_RETURN(const std::string bytes,
                     ReadExactly(file, offset, std::min(kSearchBytes + kMagic.size(), end - offset)));
    if (const size_t at = absl::string_view(bytes).find(kMagic); at != std::string::npos) return offset + at;
  }
  return end;
}

std::optional<Coverage> CoverageOf(const v1::WindowHead& head) {
  const auto& edges = head.edges();
  const int64_t length = head.length_seconds();
  if (length == 0 || length > kMaxLengthSeconds || edges.empty() || edges.size() % 2 != 0 ||
      std::ranges::adjacent_find(edges, std::greater_equal()) != edges.end() || edges[0] < 0 ||
      *edges.rbegin() > kMaxSecond || (*edges.rbegin() - 1) / length != edges[0] / length) {
    return std::nullopt;
  }
  Coverage coverage;
  for (int i = 0; i < edges.size(); i += 2) coverage.Add({edges[i], edges[i + 1]});
  return coverage;
}

// Version 1 names no roles. A reader needs only `lines` and `detail`, and tells them by their keys.
const Role* RoleOf(const v1::TableHead& table, KeySet keys) {
  if (!table.role().empty() || !keys.Has(KeyNamed("line"))) return RoleOrNull(table.role());
  return &RoleNamed(keys.Has(KeyNamed("hot_range")) ? "detail" : "lines");
}

// Null if the head contradicts itself.
WindowPtr WindowOf(const v1::WindowHead& head, const Frame& frame, const std::shared_ptr<Input>& file) {
  std::optional<Coverage> coverage = CoverageOf(head);
  if (!coverage || head.parts() == 0 || head.first_sequence() > head.last_sequence()) return nullptr;
  Window window{.length_seconds = head.length_seconds(),
                .coverage = *std::move(coverage),
                .late = head.late(),
                .first_sequence = head.first_sequence(),
                .last_sequence = head.last_sequence(),
                .parts = head.parts(),
                .timeline = head.timeline(),
                .ledger = head.ledger(),
                .source = std::make_shared<v1::Source>(Restored(head.source())),
                .replay = head.replay(),
                .body = file};
  uint64_t used = 0;
  for (const v1::TableHead& table : head.tables()) {
    if (table.bytes() > frame.body_bytes - used) return nullptr;
    KeySet keys;
    for (const absl::string_view name : absl::StrSplit(table.keys(), ',')) {
      if (const Key* key = KeyOrNull(name)) keys.Add(key);
    }
    if (table.type() == 0 && table.bytes() <= kMaxTableBytes) {
      window.tables.push_back(
          {RoleOf(table, keys), keys, table.kept_samples(), frame.body_offset + used, table.bytes()});
    }
    used += table.bytes();
  }
  return std::make_shared<Window>(std::move(window));
}

// Returns false if the record makes no sense.
bool Take(const Frame& frame, const std::shared_ptr<Input>& file, StoredFile& stored) {
  stored.has_later_version |= frame.version > kStoredVersion;
  if (frame.version > kStoredVersion) return true;
  v1::Record record;
  if (!record.ParseFromString(frame.head)) return false;
  if (record.has_snapshot_start()) stored.snapshot_source = Restored(record.snapshot_start().source());
  stored.has_snapshot_end = record.has_snapshot_end();
  if (!record.has_window()) return true;
  WindowPtr window = WindowOf(record.window(), frame, file);
  if (window == nullptr) return false;
  stored.windows.push_back(std::move(window));
  return true;
}

}  // namespace

bool IsStored(Bytes start) {
  return std::ranges::equal(start.first(std::min(start.size(), kMagic.size())), BytesOf(kMagic));
}

std::string EncodeRecord(const v1::Record& head, absl::string_view body) {
  const std::string checked = absl::StrCat(LittleEndian(kStoredVersion), LittleEndian(head.ByteSizeLong()),
                                           LittleEndian(body.size()), head.SerializeAsString());
  return absl::StrCat(kMagic, LittleEndian(Checksum(checked)), checked, body);
}

absl::StatusOr<std::string> EncodeWindow(const Window& window) {
  v1::Record record;
  v1::WindowHead& head = *record.mutable_window();
  head.set_length_seconds(window.length_seconds);
  for (const auto [begin, end] : window.coverage.stretches()) {
    head.add_edges(begin);
    head.add_edges(end);
  }
  head.set_late(window.late);
  head.set_first_sequence(window.first_sequence);
  head.set_last_sequence(window.last_sequence);
  head.set_parts(window.parts);
  head.set_timeline(window.timeline);
  *head.mutable_ledger() = window.ledger;
  if (window.source != nullptr) (*head.mutable_source() = *window.source).clear_abilities();
  if (window.replay.recording() != 0) *head.mutable_replay() = window.replay;
  std::string body;
  for (const StoredTable& table : window.tables) {
    ASSIGN_OR_RETURN(const std::string packed, window.ReadPacked(table));
    body += packed;
    v1::TableHead& added = *head.add_tables();
    added.set_keys(JoinNames(table.keys.List(), ","));
    added.set_bytes(table.bytes);
    added.set_kept_samples(table.kept_samples);
    if (table.role != nullptr) added.set_role(std::string(table.role->name));
  }
  return EncodeRecord(record, body);
}

absl::StatusOr<StoredFile> ReadStored(const std::shared_ptr<Input>& file) {
  StoredFile stored;
  const uint64_t size = file->size().value_or(0);
  for (uint64_t offset = 0, wasted_bytes = 0; offset < size;) {
    if (stored.windows.size() > kMaxWindows) {
      return absl::OutOfRangeError(
          absl::StrCat("it has more than ", kMaxWindows, " windows, which is the limit; take one of a shorter time"));
    }
    uint64_t checked_bytes = 0;
    const absl::StatusOr<Frame> frame = ReadFrame(*file, offset, checked_bytes);
    if (frame.ok() && Take(*frame, file, stored)) {
      offset = frame->body_offset + frame->body_bytes;
      continue;
    }
    if (!frame.ok() && !absl::IsDataLoss(frame.status())) return frame.status();
    wasted_bytes += checked_bytes + kSearchBytes;
    ASSIGN_OR_RETURN(const uint64_t next, wasted_bytes > kMaxWastedBytes + size ? size : FindMagic(*file, offset + 1));
    stored.damaged_bytes += next - offset;
    offset = next;
  }
  return stored;
}

}  // namespace memd

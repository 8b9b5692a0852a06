#include "decoders/stacks/go_table.h"

#include <array>

#include "base/byte_reader.h"
#include "decoders/stacks/varint.h"

namespace memd::stacks {
namespace {

constexpr uint32_t kGo118 = 0xFFFFFFF0, kGo120 = 0xFFFFFFF1;

struct Header {
  uint32_t magic;
  uint16_t padding;
  uint8_t instruction_bytes;
  uint8_t pointer_bytes;
  uint64_t function_count;
  uint64_t file_count;
  uint64_t text;  // 0 where the loader fills it in.
  // From the header's start.
  uint64_t names, units, files, changes, functions;
};
// They are sorted, and one more ends the last function.
struct FunctionEntry {
  uint32_t start;   // From the start of the text.
  uint32_t record;  // From the first entry.
};

// Within a function's record. Go 1.20 put a line number before the flags.
constexpr size_t kRecordBytes = 44, kChangesOffset = 16, kOldFlagsOffset = 37, kFlagsOffset = 41;
constexpr uint8_t kIsOutermost = 1, kSwitchesStacks = 2;
// Enough for a function with some hundred returns.
constexpr size_t kMaxChangeBytes = 1024;

template <typename T>
bool ReadInto(ReadBinary read, uint64_t address, T& value) {
  return read(address, {reinterpret_cast<uint8_t*>(&value), sizeof(value)}) == sizeof(value);
}

}  // namespace

std::optional<GoTable> GoTable::Open(ReadBinary read, uint64_t table, uint64_t text) {
  Header header{};
  if (!ReadInto(read, table, header) || (header.magic != kGo118 && header.magic != kGo120) ||
      header.pointer_bytes != sizeof(uint64_t)) {
    return std::nullopt;
  }
  GoTable opened;
  opened.text_ = header.text != 0 ? header.text : text;
  opened.changes_ = table + header.changes;
  opened.functions_ = table + header.functions;
  opened.function_count_ = static_cast<uint32_t>(header.function_count);
  opened.instruction_bytes_ = header.instruction_bytes;
  opened.flags_offset_ = header.magic == kGo118 ? kOldFlagsOffset : kFlagsOffset;
  return opened;
}

std::optional<FrameRule> GoTable::RuleAt(Architecture architecture, ReadBinary read, uint64_t address) const {
  const uint64_t wanted = address - text_;
  std::array<FunctionEntry, 2> entries{};  // A function's, and the next one's.
  for (uint64_t low = 0, high = function_count_; wanted < entries[0].start || wanted >= entries[1].start;) {
    const uint64_t middle = (low + high) / 2;
    if (low >= high || !ReadInto(read, functions_ + middle * sizeof(FunctionEntry), entries)) return std::nullopt;
    wanted < entries[0].start ? high = middle : low = middle + 1;
  }
  std::array<uint8_t, kRecordBytes> record{};
  if (!ReadInto(read, functions_ + entries[0].record, record)) return FrameRule();
  if ((record[flags_offset_] & kIsOutermost) != 0) return FrameRule{.kind = FrameRule::Kind::kOutermost};
  const auto changes = Load<uint32_t>(&record[kChangesOffset], std::endian::little);
  if (changes == 0) return std::nullopt;  // It is C code that Go's linker has placed.
  const std::optional<int32_t> bytes = FrameBytes(read, changes_ + changes, wanted - entries[0].start);
  if (!bytes || (record[flags_offset_] & kSwitchesStacks) != 0) return FrameRule();

  using enum SavedValue::Kind;
  constexpr int32_t kWord = sizeof(uint64_t);
  FrameRule rule{.kind = FrameRule::Kind::kTable,
                 .base = FrameRegistersOf(architecture).stack_pointer,
                 .offset = *bytes,
                 .bases = {{{kLost}, {kLost}}}};
  if (architecture == Architecture::kX86) {
    rule.offset += kWord;
    rule.return_address = {.kind = kAtFrame, .offset = -kWord};
  } else if (*bytes > 0) {  // The link register is saved at the bottom of the frame.
    rule.return_address = {.kind = kAtFrame, .offset = -*bytes};
  }
  return rule;
}

// The list has pairs of numbers: a change of the value, with its sign in the low bit, and how far the new value holds.
std::optional<int32_t> GoTable::FrameBytes(ReadBinary read, uint64_t changes, uint64_t distance) const {
  constexpr uint64_t kMaxFrameBytes = 1 << 30;
  std::array<uint8_t, kMaxChangeBytes> bytes{};
  ByteReader in(Bytes(bytes).first(read(changes, bytes)), std::endian::little);
  uint64_t value = ~uint64_t{0};  // It starts at -1.
  for (uint64_t end = 0; end <= distance;) {
    const uint64_t change = ReadVarint(in);
    value += (change >> 1) ^ -(change & 1);
    end += ReadVarint(in) * instruction_bytes_;
    if (change == 0 || !in.ok()) return std::nullopt;
  }
  return value < kMaxFrameBytes ? std::optional(static_cast<int32_t>(value)) : std::nullopt;
}

}  // namespace memd::stacks

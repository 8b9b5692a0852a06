#include "client/debug/line_tables.h"

#include <dwarf.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/debug/address_marks.h"
#include "decoders/stacks/varint.h"

namespace memd {
namespace {

using stacks::ReadVarint;

// Takes a table from the front of `in`, and returns what follows its length. In 64-bit DWARF, offsets are wide.
Bytes TakeTable(ByteReader& in, bool& is_wide) {
  const uint32_t length = in.U32();
  is_wide = length == DWARF3_LENGTH_64_BIT;
  return in.Take(is_wide ? in.U64() : length);
}

// Up to a NUL. No path is longer than PATH_MAX.
absl::string_view TextAt(Bytes bytes, uint64_t offset) {
  constexpr size_t kMaxPathBytes = 4096;
  if (offset >= bytes.size()) return "";
  const char* const text = reinterpret_cast<const char*>(&bytes[offset]);
  return {text, strnlen(text, std::min<size_t>(bytes.size() - offset, kMaxPathBytes))};
}

absl::string_view TakeText(ByteReader& in) {
  const absl::string_view text = TextAt(in.rest(), 0);
  in.Take(text.size() + 1);
  return text;
}

}  // namespace

// A table is a header with the names of files, and then a program that writes the rows.
class LineTables::Decoder {
 public:
  Decoder(DwarfSections& sections, Bytes bytes) : sections_(sections), in_(bytes, sections.order()) {}

  Table Decode() && {
    in_ = ByteReader(TakeTable(in_, is_wide_), in_.order());
    const uint16_t version = in_.U16();
    if (version >= 5) in_.U16();  // The sizes of addresses and segments.
    ByteReader header(in_.Take(Offset(in_)), in_.order());
    instruction_bytes_ = header.U8();
    if (version >= 4) header.U8();  // Operations in an instruction, which is 1 on all but VLIW machines.
    header.U8();                    // Whether rows start as statements.
    line_base_ = static_cast<int8_t>(header.U8());
    line_range_ = header.U8();
    first_special_ = header.U8();
    operand_counts_ = header.Take(first_special_ - 1);
    if (version < 2 || version > 5 || line_range_ == 0 || !header.ok()) return {};
    version >= 5 ? ReadPaths(header) : ReadOldPaths(header);

    while (!in_.rest().empty()) Step();
    std::ranges::stable_sort(table_.sequences, {}, &Sequence::begin);
    return std::move(table_);
  }

 private:
  uint64_t Offset(ByteReader& in) const { return is_wide_ ? in.U64() : in.U32(); }

  void ReadOldPaths(ByteReader& header) {
    while (!TakeText(header).empty()) {  // The directories.
    }
    table_.paths.emplace_back();  // Files count from 1.
    for (absl::string_view path = TakeText(header); !path.empty(); path = TakeText(header)) {
      table_.paths.push_back(path);
      for (int field = 0; field < 3; ++field) ReadVarint(header);  // Its directory, time and size.
    }
  }

  void ReadPaths(ByteReader& header) {
    ReadEntries(header);  // The directories.
    table_.paths = ReadEntries(header);
  }

  // A list starts with the meaning and the form of each field of its entries. Returns their paths.
  std::vector<absl::string_view> ReadEntries(ByteReader& header) {
    std::vector<std::pair<uint64_t, uint64_t>> fields(header.U8());
    for (auto& [meaning, form] : fields) {
      meaning = ReadVarint(header);
      form = ReadVarint(header);
    }
    std::vector<absl::string_view> paths;
    for (uint64_t left = ReadVarint(header); left > 0 && !fields.empty() && header.ok(); --left) {
      absl::string_view& path = paths.emplace_back();
      for (const auto& [meaning, form] : fields) {
        const absl::string_view text = ReadField(header, form);
        if (meaning == DW_LNCT_path) path = text;
      }
    }
    return paths;
  }

  // Empty unless it is text.
  absl::string_view ReadField(ByteReader& header, uint64_t form) {
    constexpr size_t kChecksumBytes = 16;
    switch (form) {
      case DW_FORM_string:
        return TakeText(header);
      case DW_FORM_line_strp:
        return TextAt(sections_.Get(".debug_line_str"), Offset(header));
      case DW_FORM_strp:
        return TextAt(sections_.Get(".debug_str"), Offset(header));
      case DW_FORM_udata:
        ReadVarint(header);
        break;
      case DW_FORM_block:
        header.Take(ReadVarint(header));
        break;
      case DW_FORM_data1:
        header.U8();
        break;
      case DW_FORM_data2:
        header.U16();
        break;
      case DW_FORM_data4:
        header.U32();
        break;
      case DW_FORM_data8:
        header.U64();
        break;
      case DW_FORM_data16:
        header.Take(kChecksumBytes);
        break;
      default:
        header.Take(header.rest().size() + 1);  // Nothing tells where the next field starts.
    }
    return "";
  }

  void Step() {
    const uint8_t opcode = in_.U8();
    if (opcode >= first_special_) {
      Advance(OperationsOf(opcode));
      row_.line += line_base_ + static_cast<uint8_t>(opcode - first_special_) % line_range_;
      return AddRow();
    }
    switch (opcode) {
      case 0:
        return StepExtended(ByteReader(in_.Take(ReadVarint(in_)), in_.order()));
      case DW_LNS_copy:
        return AddRow();
      case DW_LNS_advance_pc:
        return Advance(ReadVarint(in_));
      case DW_LNS_const_add_pc:
        return Advance(OperationsOf(UINT8_MAX));
      case DW_LNS_fixed_advance_pc:
        row_.address += in_.U16();
        break;
      case DW_LNS_advance_line:
        row_.line += ReadVarint(in_, /*is_signed=*/true);
        break;
      case DW_LNS_set_file:
        row_.file = ReadVarint(in_);
        break;
      default:
        for (int left = operand_counts_[opcode - 1]; left > 0; --left) ReadVarint(in_);
    }
  }

  void StepExtended(ByteReader in) {
    const uint8_t opcode = in.U8();
    if (opcode == DW_LNE_set_address) row_.address = in.rest().size() == sizeof(uint32_t) ? in.U32() : in.U64();
    if (opcode != DW_LNE_end_sequence) return;
    std::vector<Row>& rows = table_.rows;
    // What the linker has discarded is left at address 0.
    if (first_row_ < rows.size() && rows[first_row_].address != 0 && rows[first_row_].address < row_.address)
      table_.sequences.push_back({rows[first_row_].address, row_.address, first_row_, rows.size() - first_row_});
    first_row_ = rows.size();
    row_ = kFirstRow;
  }

  uint8_t OperationsOf(uint8_t special) const { return static_cast<uint8_t>(special - first_special_) / line_range_; }
  void Advance(uint64_t operations) { row_.address += operations * instruction_bytes_; }

  // Most rows tell only of another column, or are replaced by the next one at the same address.
  void AddRow() {
    std::vector<Row>& rows = table_.rows;
    if (rows.size() > first_row_ && row_.address < rows.back().address) return;  // Only damage goes backward.
    if (rows.size() > first_row_ && row_.address == rows.back().address) rows.pop_back();
    if (rows.size() == first_row_ || rows.back().file != row_.file || rows.back().line != row_.line)
      rows.push_back(row_);
  }

  static constexpr Row kFirstRow = {.address = 0, .file = 1, .line = 1};

  DwarfSections& sections_;
  ByteReader in_;
  bool is_wide_ = false;
  uint8_t instruction_bytes_ = 0;
  // An opcode from `first_special_` on adds a row, after moving both the address and the line.
  uint8_t first_special_ = 0;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 0;
  Bytes operand_counts_;  // Of the opcodes from 1 up to `first_special_`.

  Row row_ = kFirstRow;
  size_t first_row_ = 0;  // Of the current sequence.
  Table table_;
};

LineTables::LineTables(DwarfSections& sections) : sections_(sections), bytes_(sections.Get(".debug_line")) {
  for (ByteReader in(bytes_, sections.order()); !in.rest().empty();) {
    const uint64_t table_offset = bytes_.size() - in.rest().size();
    bool is_wide = false;
    const Bytes table = TakeTable(in, is_wide);
    ForEachMarkedAddress(table, DW_LNE_set_address, sections.address_bytes(), sections.order(),
                         [&](size_t at, uint64_t address) {
                           if (at > 0 && table[at - 1] == 0) starts_.push_back({address, table_offset});
                         });
  }
  // Each unit that has a copy of an inline function describes it. Find() goes backward, and so takes the first unit's.
  std::ranges::sort(starts_, {}, [](const Start& each) { return std::pair(each.address, ~each.table_offset); });
}

std::optional<LineTables::Line> LineTables::Find(uint64_t address) {
  constexpr int kMaxTried = 4;  // The nearest start is the right one, unless it is false.
  auto start = std::ranges::upper_bound(starts_, address, {}, &Start::address);
  for (int tried = 0; tried < kMaxTried && start != starts_.begin(); ++tried) {
    --start;
    const Table& table = TableAt(start->table_offset);
    const auto after = std::ranges::upper_bound(table.sequences, address, {}, &Sequence::begin);
    if (after == table.sequences.begin() || address >= after[-1].end) continue;
    const std::span<const Row> rows = std::span(table.rows).subspan(after[-1].first_row, after[-1].rows);
    const Row& row = std::ranges::upper_bound(rows, address, {}, &Row::address)[-1];
    const absl::string_view path = PathOf(start->table_offset, row.file);
    return path.empty() ? std::nullopt : std::optional(Line{path, row.line});
  }
  return std::nullopt;
}

absl::string_view LineTables::PathOf(uint64_t table_offset, uint64_t file) {
  const std::vector<absl::string_view>& paths = TableAt(table_offset).paths;
  return file < paths.size() ? paths[file] : "";
}

const LineTables::Table& LineTables::TableAt(uint64_t offset) {
  const auto [entry, is_new] = tables_.try_emplace(offset);
  if (is_new && offset < bytes_.size()) entry->second = Decoder(sections_, bytes_.subspan(offset)).Decode();
  return entry->second;
}

}  // namespace memd

// Source lines from .debug_line, in DWARF 2 to 5. libdw reaches them only through .debug_info, which is ten times as
// large and would have to be unpacked. This finds a table by its addresses, and decodes it when it is first needed.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/strings/string_view.h"
#include "client/debug/dwarf_sections.h"

namespace memd {

class LineTables {
 public:
  struct Line {
    absl::string_view path;  // It may lack its directory.
    uint32_t number;
  };

  // `sections` must outlive it.
  explicit LineTables(DwarfSections& sections);

  std::optional<Line> Find(uint64_t address);
  // A file of the table at this offset, which is a unit's DW_AT_stmt_list. Empty if there is none.
  absl::string_view PathOf(uint64_t table_offset, uint64_t file);

 private:
  class Decoder;
  // It holds from its address up to the next row's.
  struct Row {
    uint64_t address;
    uint32_t file;
    uint32_t line;
  };
  // The rows of one piece of code.
  struct Sequence {
    uint64_t begin;
    uint64_t end;
    size_t first_row;
    size_t rows;
  };
  struct Table {
    std::vector<absl::string_view> paths;
    std::vector<Row> rows;
    std::vector<Sequence> sequences;  // By `begin`.
  };
  struct Start {
    uint64_t address;
    uint64_t table_offset;
  };

  const Table& TableAt(uint64_t offset);

  DwarfSections& sections_;
  const Bytes bytes_;
  std::vector<Start> starts_;  // Where sequences seem to begin, by address.
  absl::node_hash_map<uint64_t, Table> tables_;
};

}  // namespace memd

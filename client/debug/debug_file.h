// A binary and its debug file: their code, symbols and DWARF. Addresses are those that the linker gave.

#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "base/byte_reader.h"
#include "client/debug/dwarf_sections.h"
#include "client/debug/split_units.h"
#include "daemon/engine/binaries.h"

namespace memd {

class DebugFile {
 public:
  struct Symbol {
    uint64_t address;
    uint64_t bytes;
    absl::string_view name;
  };
  // The canonical frame address, from which a function's stack variables count, is a register plus an offset.
  struct FrameRule {
    uint64_t dwarf_register;
    int64_t offset;
  };

  // `identity` is a value of the key `binary`. What is not on this machine is fetched if DEBUGINFOD_URLS is set.
  DebugFile(const std::string& identity, const std::string& symfs);
  DebugFile(const DebugFile&) = delete;

  const std::string& path() const { return found_.file.path; }
  bool is_program() const { return elf_ != nullptr || !found_.file.id.build_id.empty(); }
  const GElf_Ehdr& header() const { return header_; }  // All zeros if the binary was not found.
  bool has_dwarf() const { return own_.sections && own_.sections->Has(".debug_info"); }
  // These two need has_dwarf(). The second unpacks most sections, and gives null if they are damaged.
  DwarfSections& sections() { return own_.sections.value(); }
  Dwarf* dwarf();
  // With split DWARF, a unit's content is in another file.
  Dwarf_Die ContentOf(Dwarf_Die unit);

  // 0 if that part of the file is not loaded.
  uint64_t AddressAt(uint64_t file_offset) const;
  // Fewer than `bytes` where the file has no more.
  Bytes Read(uint64_t address, uint64_t bytes) const;
  // What an entry of the global offset table holds, if that is an address in this binary.
  std::optional<uint64_t> LinkedAddressAt(uint64_t address);
  std::optional<FrameRule> FrameRuleAt(uint64_t address);

  bool has_symbol_table() { return symbols().has_all; }
  const Symbol* VariableAround(uint64_t address) { return Around(symbols().variables, address); }
  const Symbol* FunctionAround(uint64_t address) { return Around(symbols().functions, address); }
  std::span<const Symbol> FunctionsStartingAt(uint64_t address);

 private:
  // Each list is sorted by address.
  struct Symbols {
    std::vector<Symbol> functions;
    std::vector<Symbol> variables;
    bool has_all = false;  // Else it has only those that are exported.
  };
  struct OffsetTable {
    Interval addresses = {0, 0};
    absl::flat_hash_map<uint64_t, std::optional<uint64_t>> relocated = {};
  };
  struct DwarfFile {
    void Open(Fd opened);

    Fd file;  // Not open if the DWARF is in the binary itself.
    ElfPtr elf{nullptr, elf_end};
    std::optional<DwarfSections> sections;
    std::optional<DwarfPtr> dwarf;  // Nothing until it is first needed.
  };

  Fd FindDebugFile() const;
  Fd FindCommonFile(Dwarf* dwarf) const;
  static const Symbol* Around(const std::vector<Symbol>& symbols, uint64_t address);
  const Symbols& symbols();
  OffsetTable ReadOffsetTable() const;

  const std::string symfs_;
  const FoundBinary found_;
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
  Elf* elf_ = nullptr;
  GElf_Ehdr header_{};
  std::vector<Segment> segments_;
  DwarfFile common_;  // dwz moves there what several binaries have in common.
  DwarfFile own_;
  std::optional<SplitUnits> split_units_;  // Made when libdw first fails to find a split unit.

  // Each is read when it is first needed.
  std::optional<Symbols> symbols_;
  std::optional<OffsetTable> offset_table_;
};

}  // namespace memd

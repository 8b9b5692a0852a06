// What a binary's DWARF says about offsets in it.

#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "client/debug/dies.h"
#include "client/debug/disassembler.h"

namespace memd {

class DebugInfo {
 public:
  // `identity` is a value of the key `binary`. What is not on this machine is fetched if DEBUGINFOD_URLS is set.
  DebugInfo(const std::string& identity, const std::string& symfs);
  DebugInfo(const DebugInfo&) = delete;

  bool has_dwarf() const { return dwarf_ != nullptr; }
  const std::string& path() const { return found_.file.path; }

  // These take file offsets, and give text that is not yet printable, or nothing.
  std::string SourceLine(uint64_t offset);
  std::string Inlined(uint64_t offset);
  std::string Type(uint64_t offset);
  std::string Field(uint64_t offset);

  // The function that a file offset lies in, and its own offset.
  std::optional<MachineCode> FunctionAround(uint64_t offset, uint64_t& first_offset) const;
  // Mangled; empty if none starts at that address.
  std::string FunctionStartingAt(uint64_t address) const;

 private:
  struct Placed {
    uint64_t begin;
    Dwarf_Die die;
  };
  using DiesByEnd = absl::btree_map<uint64_t, Placed>;

  static int FindDebugFile(Dwfl_Module* module, void** self, const char* name, Dwarf_Addr base, const char* file,
                           const char* link, GElf_Word crc, char** found);
  static const Placed* Find(const DiesByEnd& dies, uint64_t address);

  uint64_t AddressAt(uint64_t offset) const;
  void ForEachUnit(absl::FunctionRef<void(Dwarf_Die& unit, Dwarf_Die& content)> visit) const;
  const Placed* UnitAt(uint64_t address);
  const Placed* VariableAt(uint64_t address);

  const FoundBinary found_;
  const Dwfl_Callbacks callbacks_;
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  bool gave_debug_file_ = false;
  Dwfl_Module* module_ = nullptr;
  Elf* elf_ = nullptr;
  Dwarf_Addr bias_ = 0;
  Dwarf* dwarf_ = nullptr;
  std::vector<Segment> segments_;

  // Each is filled when it is first needed, and functions a unit at a time.
  std::optional<DiesByEnd> units_;
  std::optional<DiesByEnd> variables_;
  DiesByEnd functions_;
  absl::flat_hash_map<const void*, Dwarf_Die> unread_units_;  // Their content, by their DIE's place.
};

}  // namespace memd

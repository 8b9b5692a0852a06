// What a binary's DWARF says about offsets in it.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/debug/debug_file.h"
#include "client/debug/disassembler.h"
#include "client/debug/line_tables.h"
#include "client/debug/type_flow.h"

namespace memd {

class DebugInfo {
 public:
  // `identity` is a value of the key `binary`. What is not on this machine is fetched if DEBUGINFOD_URLS is set.
  DebugInfo(const std::string& identity, const std::string& symfs);

  bool has_dwarf() const { return file_.has_dwarf(); }
  bool is_program() const { return file_.is_program(); }
  const std::string& path() const { return file_.path(); }

  // The rest of this group needs has_dwarf(). They take file offsets, and give text that is not yet printable, or
  // nothing.
  std::string SourceLine(uint64_t offset);
  // In the inlined code of a library such as `std`, the line that called it.
  std::string OwnSourceLine(uint64_t offset);
  std::string Inlined(uint64_t offset);
  DataAccess GlobalAt(uint64_t offset);
  // AccessOf() takes less time for instructions that were announced together.
  void Expect(uint64_t instruction_offset);
  DataAccess AccessOf(uint64_t instruction_offset, Op op);
  // By their name without a namespace, or that of a typedef. Each unit that uses a struct has a copy of it.
  std::vector<const DataType*> StructsNamed(absl::string_view name);
  std::string QualifiedName(const DataType& type);

  // The function that a file offset lies in, and its own offset.
  std::optional<MachineCode> FunctionAround(uint64_t offset, uint64_t& first_offset);
  // Mangled; empty if none starts at that address.
  std::string FunctionStartingAt(uint64_t address);

 private:
  struct Readers {
    explicit Readers(DebugFile& file) : index(file), types(index), flow(file, index, types) {}

    DwarfIndex index;
    TypeTable types;
    TypeFlow flow;
  };

  // Each is made when it is first needed. Source lines need no more than the first.
  LineTables& lines();
  Readers& readers();

  DebugFile file_;
  std::optional<LineTables> lines_;
  std::optional<Readers> readers_;
};

}  // namespace memd

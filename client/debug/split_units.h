// Split DWARF in the forms that Debian's libdw does not read: packages (.dwp), and .dwo files that are compressed with
// zstd. This makes copies in memory that it can read, for 64-bit files in this machine's byte order.

#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/fd.h"
#include "client/debug/dwarf_sections.h"

namespace memd {

class SplitUnits {
 public:
  // `dwarf` is the program's, and must outlive this. Its package and .dwo files may lie beside any of `program_paths`.
  SplitUnits(Dwarf* dwarf, std::vector<std::string> program_paths);

  // Nothing unless a file has a unit with the skeleton's id. The result lasts as long as this does.
  std::optional<Dwarf_Die> ContentOf(Dwarf_Die skeleton);

 private:
  // Either is empty if the unit is not there.
  Fd CutFromPackage(uint64_t id);
  Fd OpenOwnFile(Dwarf_Die skeleton) const;

  const std::vector<std::string> program_paths_;
  GElf_Ehdr header_{};  // The program's.
  const Fd package_file_;
  const ElfPtr package_elf_;
  DwarfSections package_;
  absl::flat_hash_map<uint64_t, uint32_t> package_rows_;  // By the unit's id.

  // libdw ties a split unit to its addresses only by opening the file that a skeleton names. So the program's skeletons
  // are copied, each naming the descriptor `slot_`, which is made to hold whichever unit is wanted next.
  Fd slot_;
  Fd skeletons_file_;
  DwarfPtr skeletons_{nullptr, dwarf_end};
  absl::flat_hash_map<uint64_t, Dwarf_CU*> unresolved_;  // The copies, by id.
  absl::flat_hash_map<uint64_t, Dwarf_Die> contents_;
};

}  // namespace memd

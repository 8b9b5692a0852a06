// Debian's libdw reads neither sections that are compressed with zstd nor DWARF packages (.dwp). These make copies in
// memory that it can read. They handle 64-bit files in this machine's byte order, and leave others as they are.

#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/fd.h"

namespace memd {

// Takes a descriptor of an ELF file, or -1, and returns it. If the file has sections that are compressed with zstd, the
// descriptor is now that of a copy in which they are not.
int WithoutZstd(int elf_file);

// The contents of split units that libdw does not find by itself: in a package, or in a .dwo file that has zstd.
class SplitUnits {
 public:
  // `dwarf` is the program's, and must outlive this. The first of `package_paths` that can be opened is its package.
  SplitUnits(Dwarf* dwarf, const std::vector<std::string>& package_paths);

  // Nothing unless a file has a unit with the skeleton's id. The result lasts as long as this does.
  std::optional<Dwarf_Die> ContentOf(Dwarf_Die skeleton);

 private:
  // Either is empty if the unit is not there.
  Fd CutFromPackage(uint64_t id) const;
  static Fd OpenOwnFile(Dwarf_Die skeleton);

  Fd package_file_;
  std::unique_ptr<Elf, int (*)(Elf*)> package_{nullptr, elf_end};
  absl::flat_hash_map<uint64_t, uint32_t> package_rows_;  // By the unit's id.

  // libdw ties a split unit to its addresses only by opening the file that a skeleton names. So the program's skeletons
  // are copied, each naming the descriptor `slot_`, which is made to hold whichever unit is wanted next.
  Fd slot_;
  Fd skeletons_file_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> skeletons_{nullptr, dwarf_end};
  absl::flat_hash_map<uint64_t, Dwarf_CU*> unresolved_;  // The copies, by id.
  absl::flat_hash_map<uint64_t, Dwarf_Die> contents_;
};

}  // namespace memd

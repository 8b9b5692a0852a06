#include "client/debug/split_units.h"

#include <dwarf.h>
#include <fcntl.h>
#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "test/fixtures/files.h"
#include "test/fixtures/process.h"

namespace memd {
namespace {

using ::testing::UnorderedElementsAre;

// The parameter moves between registers, and so has a location list.
constexpr const char* kSource = "long Other(long); long NAME(long count) { return Other(count + 1) * count; }";

class SplitUnitsTest : public ::testing::Test {
 protected:
  // Builds a library of two units with `flags`, and runs `then`. Returns the functions whose address and parameter can
  // be found.
  std::vector<std::string> Functions(const std::string& flags, const std::string& then = "true") {
    directory_.Write("unit.c", kSource);
    const fixtures::Outcome built = fixtures::Shell(
        absl::StrCat("set -e; cd ", directory_.path(), "; for name in First Second; do gcc -O2 -g -fPIC ", flags,
                     " -DNAME=$name -c unit.c -o $name.o; done; gcc -shared First.o Second.o -o lib.so; ", then));
    EXPECT_EQ(built.status, 0) << built.err;
    const Fd file = Open(directory_ / "lib.so", O_RDONLY).value();
    const ElfPtr elf = MapElf(file);
    DwarfSections sections(elf.get());
    const DwarfPtr dwarf = sections.OpenDwarf();
    SplitUnits split(dwarf.get(), {directory_ / "absent", directory_ / "lib.so"});
    std::vector<std::string> functions;
    Dwarf_Die unit;
    for (Dwarf_CU* each = nullptr; dwarf_get_units(dwarf.get(), each, &each, nullptr, nullptr, &unit, nullptr) == 0;) {
      Dwarf_Die content = split.ContentOf(unit).value_or(unit);
      Dwarf_Die child;
      for (int end = dwarf_child(&content, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
        if (HasLocatedParameter(child, unit)) functions.emplace_back(dwarf_diename(&child));
      }
    }
    return functions;
  }

  static bool HasLocatedParameter(Dwarf_Die function, Dwarf_Die unit) {
    Dwarf_Addr start = 0;
    Dwarf_Die parameter;
    Dwarf_Attribute location;
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    return dwarf_lowpc(&function, &start) == 0 && dwarf_haspc(&unit, start) == 1 &&
           dwarf_child(&function, &parameter) == 0 &&
           dwarf_getlocation_addr(dwarf_attr(&parameter, DW_AT_location, &location), start, &operations, &count, 1) ==
               1;
  }

  const fixtures::TempDir directory_;
};

TEST_F(SplitUnitsTest, ReadsSectionsThatAreCompressedWithZstd) {
  EXPECT_THAT(Functions("", "objcopy --compress-debug-sections=zstd lib.so"), UnorderedElementsAre("First", "Second"));
  EXPECT_THAT(Functions("-gsplit-dwarf", "for each in *.dwo; do objcopy --compress-debug-sections=zstd $each; done"),
              UnorderedElementsAre("First", "Second"));
}

TEST_F(SplitUnitsTest, ReadsAPackageButNoUnitOfAnotherBuild) {
  const std::string flags = "-gsplit-dwarf -gdwarf-4";
  EXPECT_THAT(Functions(flags, "dwp -o lib.so.dwp First.dwo Second.dwo; rm *.dwo"),
              UnorderedElementsAre("First", "Second"));
  EXPECT_THAT(Functions(flags + " -Dcount=renamed", "rm *.dwo"), ::testing::IsEmpty());
}

// GNU's dwp cannot make these.
TEST_F(SplitUnitsTest, ReadsAPackageOfDwarf5) {
  const std::string tool = fixtures::Shell("ls /usr/bin/llvm-dwp* | tail -1 | tr -d '\\n'").out;
  if (tool.empty()) GTEST_SKIP() << "it needs llvm-dwp";
  EXPECT_THAT(Functions("-gsplit-dwarf -gdwarf-5", tool + " -o lib.so.dwp First.dwo Second.dwo; rm *.dwo"),
              UnorderedElementsAre("First", "Second"));
}

}  // namespace
}  // namespace memd

#include "client/debug/line_tables.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "client/debug/dies.h"
#include "test/fixtures/files.h"
#include "test/fixtures/process.h"

namespace memd {
namespace {

// Both units have a copy of Shared(), and the linker drops Unused().
constexpr const char* kSource = R"(#include "shared.h"
[[gnu::visibility("hidden")]] int UNUSED(int n) { return Shared(n) * 77; }
int NAME(int* numbers, int count) {
  int sum = 0;
  for (int i = 0; i < count; ++i)
#line 900
    sum += Twice(numbers[i]);
#line 8
  if (__builtin_expect(sum < 0, 0)) __builtin_trap();
  return Shared(sum) + 1;
})";
constexpr const char* kHeader = R"(inline int Twice(int n) { return n * n + 2; }
[[gnu::noinline]] inline int Shared(int n) {
  return n / 7;
})";

std::string Text(absl::string_view path, uint64_t line) {
  return absl::StrCat(path.substr(path.rfind('/') + 1), ":", line);
}

class LineTablesTest : public ::testing::Test {
 protected:
  void Build(const std::string& flags) {
    directory_.Write("unit.cc", kSource);
    directory_.Write("shared.h", kHeader);
    const fixtures::Outcome built = fixtures::Shell(
        absl::StrCat("set -e; cd ", directory_.path(), "; for name in First Second; do g++ -fPIC -ffunction-sections ",
                     flags, " -DNAME=$name -DUNUSED=Unused$name -c unit.cc -o $name.o; done;",
                     "g++ -shared -Wl,--gc-sections First.o Second.o -o lib.so"));
    ASSERT_EQ(built.status, 0) << built.err;
    file_ = Open(directory_ / "lib.so", O_RDONLY).value();
  }

  const fixtures::TempDir directory_;
  Fd file_;
};

TEST_F(LineTablesTest, AgreesWithLibdwOnEveryAddress) {
  for (const char* flags : {"-O2 -g", "-O0 -gdwarf-4", "-O2 -gdwarf-2", "-O2 -g -gdwarf64 -gno-as-loc-support"}) {
    SCOPED_TRACE(flags);
    Build(flags);
    const ElfPtr elf = MapElf(file_);
    DwarfSections sections(elf.get());
    LineTables lines(sections);
    const DwarfPtr dwarf(dwarf_begin(file_.get(), DWARF_C_READ), dwarf_end);
    std::set<std::string> seen;
    Dwarf_Die unit;
    for (Dwarf_CU* each = nullptr; dwarf_get_units(dwarf.get(), each, &each, nullptr, nullptr, &unit, nullptr) == 0;) {
      ForEachRange(unit, [&](Interval range) {
        for (uint64_t address = range.begin; range.begin != 0 && address < range.end; ++address) {
          Dwarf_Line* const expected = dwarf_getsrc_die(&unit, address);
          int number = 0;
          ASSERT_EQ(dwarf_lineno(expected, &number), 0);
          const LineTables::Line found = lines.Find(address).value_or(LineTables::Line{});
          EXPECT_EQ(Text(found.path, found.number), Text(dwarf_linesrc(expected, nullptr, nullptr), number));
          seen.insert(Text(found.path, found.number));
        }
      });
    }
    EXPECT_THAT(seen, ::testing::IsSupersetOf({"shared.h:1", "shared.h:3", "unit.cc:900", "unit.cc:9"}));
    EXPECT_FALSE(lines.Find(1)) << "the dropped functions are described at address 0";
    EXPECT_FALSE(lines.Find(uint64_t{1} << 30));
  }
}

TEST_F(LineTablesTest, StaysWithinADamagedTable) {
  Build("-O2 -g");
  const ElfPtr elf = MapElf(file_);
  DwarfSections sections(elf.get());
  const Bytes whole = sections.Get(".debug_line");
  GElf_Ehdr header;
  gelf_getehdr(elf.get(), &header);
  constexpr uint64_t kCodeEnd = 0x2000;
  size_t found = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    for (const uint8_t byte : {0x00, 0xFF}) {
      std::vector<uint8_t> damaged(whole.begin(), whole.end());
      damaged[at] = byte;
      const Fd copy =
          WriteElf(header, {{".debug_line", damaged}, {".debug_line_str", sections.Get(".debug_line_str")}});
      const ElfPtr copied = MapElf(copy);
      DwarfSections own(copied.get());
      LineTables lines(own);
      for (uint64_t address = 0; address < kCodeEnd; address += 16) {
        const std::optional<LineTables::Line> line = lines.Find(address);
        found += line ? 1 : 0;
        ASSERT_TRUE(!line || !line->path.empty());
      }
    }
  }
  EXPECT_GT(found, whole.size()) << "damage to one table should leave the other";
}

}  // namespace
}  // namespace memd

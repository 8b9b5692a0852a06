#include "daemon/naming/jit_map.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "test/fixtures/files.h"

namespace memd {
namespace {

class JitMapTest : public ::testing::Test {
 protected:
  static constexpr size_t kBudget = 1 << 20;

  void Append(const std::string& text) const { std::ofstream(path_, std::ios::app) << text; }
  std::string NameAt(uint64_t address) {
    map_.Update(file_, kBudget, names_);
    EXPECT_LE(names_.bytes(), kBudget);
    const std::string* name = names_.Find(address);
    return name == nullptr ? "" : *name;
  }

  const fixtures::TempDir directory_;
  const std::string path_ = directory_.Write("perf-1.map", "");
  const Fd file_ = Open(path_, O_RDONLY).value();
  JitMap map_;
  NamedRanges names_;
};

TEST_F(JitMapTest, ReadsWhatRuntimesAndPeopleWrite) {
  Append(
      "1000 10 JS:*with spaces a.js:1\n\n0x2000 0x0010 void Java.main()\r\n nonsense\n 3A00\t10\t\x1b[2J\n"
      "4000 0 empty\nffffffffffffff00 200 wraps\n5000 10 no line end");
  EXPECT_EQ(NameAt(0x100f), "JS:*with spaces a.js:1");
  EXPECT_EQ(NameAt(0x1010), "");
  EXPECT_EQ(NameAt(0x2000), "void Java.main()");
  EXPECT_EQ(NameAt(0x3a00), "\\x1b[2J");
  EXPECT_EQ(NameAt(0x4000), "");
  EXPECT_EQ(NameAt(0x5000), "no line end");
}

TEST_F(JitMapTest, FollowsGrowthReuseAndRewriting) {
  Append("1000 100 old\n2000 10 ha");
  EXPECT_EQ(NameAt(0x1000), "old");
  Append("lf\n1080 100 new\n");
  EXPECT_EQ(NameAt(0x2000), "half");
  EXPECT_EQ(NameAt(0x1090), "new");
  EXPECT_EQ(NameAt(0x1000), "");
  fixtures::WriteFile(path_, "9000 10 a longer file than the one that was there before\n");
  EXPECT_EQ(NameAt(0x1090), "");
  EXPECT_NE(NameAt(0x9000), "");
  fixtures::WriteFile(path_, "");
  EXPECT_EQ(NameAt(0x9000), "");
}

TEST_F(JitMapTest, KeepsTheNewestOfAHugeFile) {
  std::filesystem::resize_file(path_, uint64_t{1} << 40);
  std::string lines = "\n";
  for (int i = 1; i <= 50'000; ++i) absl::StrAppend(&lines, absl::Hex(16 * i), " 10 f", i, "\n");
  Append(lines);
  EXPECT_EQ(NameAt(uint64_t{16} * 49'000), "f49000");
  EXPECT_EQ(NameAt(16), "");
}

}  // namespace
}  // namespace memd

#include "daemon/symbols/symbolizer.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <random>

#include "test/fixtures/elf_image.h"
#include "test/fixtures/files.h"

namespace memd {
namespace {

using fixtures::ElfImage;
constexpr uint64_t kText = ElfImage::kText;

class SymbolizerTest : public ::testing::Test {
 protected:
  std::string Find(const std::string& path, const perf::FileId& id, uint64_t offset = kText,
                   const std::string& symfs = "") {
    const std::shared_ptr<const SymbolTable> symbols =
        Symbolizer(opener_, {.symfs = symfs}).SymbolsOf({"name", path, id});
    const SymbolTable::Symbol* symbol = symbols->Find(offset);
    return symbol == nullptr ? "" : std::string(symbols->NameOf(*symbol));
  }

  const ElfImage image_{"sixteen byte id.",
                        {{"outer", kText, 0x100},
                         {"inner", kText + 0x10, 0x10},
                         {"__weak_alias", kText + 0x200, 8, /*binding=*/2},
                         {"__copy", kText + 0x200, 8},
                         {"copy@@LIB_2.0", kText + 0x200, 8},
                         {"g_table", ElfImage::kData + 0x40, 0x40}}};
  const perf::FileId id_{image_.build_id};
  const fixtures::TempDir directory_;
  const std::string path_ = directory_.Write("lib/a.so", image_.Encode());
  DirectOpener opener_;
};

TEST_F(SymbolizerTest, NamesFunctionsAndGlobalsByFileOffset) {
  EXPECT_EQ(Find(path_, id_, kText + 0x18), "inner");
  EXPECT_EQ(Find(path_, id_, kText + 0x20), "outer");
  EXPECT_EQ(Find(path_, id_, kText + 0x100), "");
  EXPECT_EQ(Find(path_, id_, kText + 0x200), "copy");
  EXPECT_EQ(Find(path_, id_, ElfImage::kDataOffset + 0x7F), "g_table");
}

TEST_F(SymbolizerTest, OnlyTheRecordedBuildGivesNames) {
  EXPECT_EQ(Find(path_, {"another build"}), "");
  EXPECT_EQ(Find(path_, {image_.build_id + std::string(4, '\0')}), "outer");
  EXPECT_EQ(Find("/lib/a.so", {"another build"}, kText, directory_.path()), "");
  EXPECT_EQ(Find("/lib/a.so", id_, kText, directory_.path()), "outer");
}

TEST_F(SymbolizerTest, WithoutABuildIdItTakesTheSameFileOrSymfs) {
  struct stat status = {};
  ASSERT_EQ(stat(path_.c_str(), &status), 0);
  const perf::FileId same{"", major(status.st_dev), minor(status.st_dev), status.st_ino};
  EXPECT_EQ(Find(path_, same), "outer");
  EXPECT_EQ(Find(directory_.Write("copy.so", image_.Encode()), same), "");
  EXPECT_EQ(Find(path_, {}), "");
  EXPECT_EQ(Find("/lib/a.so", {}, kText, directory_.path()), "outer");
}

TEST_F(SymbolizerTest, OpensNothingButElfFiles) {
  ASSERT_EQ(mkfifo((directory_ / "fifo").c_str(), 0600), 0);
  for (const std::string& path : {directory_ / "fifo", directory_.path(), directory_.Write("text", "a secret")}) {
    EXPECT_EQ(ErrnoOf(opener_.OpenBinary({.path = path}).status()), ENOEXEC) << path;
  }
}

TEST_F(SymbolizerTest, SurvivesDamagedFiles) {
  std::mt19937_64 random(1);
  int still_named = 0;
  for (int i = 0; i < 400; ++i) {
    std::string bytes = image_.Encode();
    for (int flips = 0; flips < 3; ++flips) bytes[random() % bytes.size()] = static_cast<char>(random());
    if (i % 10 == 0) bytes.resize(random() % bytes.size());
    still_named += Find(directory_.Write("damaged", bytes), id_) == "outer" ? 1 : 0;
  }
  EXPECT_GT(still_named, 0);
  EXPECT_LT(still_named, 400);
}

TEST_F(SymbolizerTest, KeepsTablesWithinItsBudget) {
  const Object first{"a", path_, id_};
  const Object second{"b", directory_.Write("b.so", image_.Encode()), id_};
  for (const size_t budget : {1, 1 << 20}) {
    Symbolizer symbolizer(opener_, {.symfs = "", .max_bytes = budget});
    const std::shared_ptr<const SymbolTable> before = symbolizer.SymbolsOf(first);
    EXPECT_NE(symbolizer.SymbolsOf(second)->Find(kText), nullptr);
    EXPECT_EQ(symbolizer.SymbolsOf(first) == before, budget > 1);
  }
}

}  // namespace
}  // namespace memd

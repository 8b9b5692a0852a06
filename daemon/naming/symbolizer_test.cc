#include "daemon/naming/symbolizer.h"

#include <elf.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cstring>
#include <random>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "base/demangle.h"
#include "test/fixtures/elf_image.h"
#include "test/fixtures/files.h"
#include "test/fixtures/windows.h"

namespace memd {
namespace {

using fixtures::ElfImage;
constexpr uint64_t kText = ElfImage::kText;

std::string NameAt(Symbolizer& symbolizer, const Object& object, uint64_t offset) {
  const std::string name(symbolizer.NameAt(symbolizer.Open(object), object, offset));
  symbolizer.EndRound();
  return name;
}

Object FileObject(const std::string& path, const perf::FileId& id) {
  return {.name = "", .file = MappedFile{path, id}};
}

perf::FileId InodeOf(const std::string& path) {
  struct stat status = {};
  EXPECT_EQ(stat(path.c_str(), &status), 0);
  return {"", major(status.st_dev), minor(status.st_dev), status.st_ino};
}

class SymbolizerTest : public ::testing::Test {
 protected:
  std::string Find(const Object& object, uint64_t offset, const std::string& symfs = "") {
    Finder finder(opener_, clock_, {.symfs = symfs});
    Symbolizer symbolizer(finder, 16 << 20);
    return NameAt(symbolizer, object, offset);
  }
  std::string Find(const std::string& path, const perf::FileId& id, uint64_t offset = kText,
                   const std::string& symfs = "") {
    return Find(FileObject(path, id), offset, symfs);
  }
  // With a file of `functions` whose names are long and much alike.
  Object Large(const std::string& name, uint64_t functions) {
    ElfImage image{name, {}};
    for (uint64_t i = 0; i < functions; ++i) image.symbols.push_back({LongName(i), kText + 16 * i, 16});
    return FileObject(directory_.Write(name, image.Encode()), {name});
  }
  static std::string LongName(uint64_t index) { return absl::StrCat(std::string(200, 'n'), index); }
  std::string Cached(const std::string& file) const {
    const std::string hex = absl::BytesToHexString(image_.build_id);
    return absl::StrCat("root/.debug/.build-id/", hex.substr(0, 2), "/", hex.substr(2), file);
  }

  const ElfImage image_{"sixteen byte id.",
                        {{"outer", kText, 0x100},
                         {"inner", kText + 0x10, 0x10},
                         {"__weak_alias", kText + 0x200, 8, /*binding=*/2},
                         {"__copy", kText + 0x200, 8},
                         {"copy@@LIB_2.0", kText + 0x200, 8},
                         {"cut\xE6\x97", kText + 0x300, 8},
                         {"JS:*run /app/@scope/a.js:1", kText + 0x400, 8},
                         {"label", kText + 0x40, 0},
                         {"sizeless", kText + 0x500, 0},
                         {"last", kText + 0x600, 8},
                         {"g_table", ElfImage::kData + 0x40, 0x40}}};
  const perf::FileId id_{image_.build_id};
  const fixtures::TempDir directory_;
  const std::string path_ = directory_.Write("lib/a.so", image_.Encode());
  fixtures::FakeClock clock_;
  DirectOpener opener_;
};

TEST_F(SymbolizerTest, NamesFunctionsAndGlobalsByFileOffsetInAnyOrder) {
  std::vector<std::pair<uint64_t, std::string>> cases = {{kText, "outer"},
                                                         {kText + 0xF, "outer"},
                                                         {kText + 0x10, "inner"},
                                                         {kText + 0x1F, "inner"},
                                                         {kText + 0x20, "outer"},
                                                         {kText + 0x100, ""},
                                                         {kText + 0x200, "copy"},
                                                         {kText + 0x300, R"(cut\xe6\x97)"},
                                                         {kText + 0x400, "JS:*run /app/@scope/a.js:1"},
                                                         {kText + 0x41, "outer"},
                                                         {kText + 0x5FF, "sizeless"},
                                                         {kText + 0x608, ""},
                                                         {ElfImage::kDataOffset + 0x7F, "g_table"},
                                                         {kText - 1, ""},
                                                         {ElfImage::kDataOffset + 0x80, ""}};
  std::mt19937 random(1);
  for (int order = 0; order < 50; ++order) {
    std::ranges::shuffle(cases, random);
    Finder finder(opener_, clock_, {});
    Symbolizer symbolizer(finder);
    for (const auto& [offset, name] : cases)
      ASSERT_EQ(NameAt(symbolizer, FileObject(path_, id_), offset), name) << offset;
  }
}

TEST_F(SymbolizerTest, OnlyTheRecordedBuildGivesNames) {
  EXPECT_EQ(Find(path_, {"another build"}), "");
  EXPECT_EQ(Find(path_, {image_.build_id + std::string(4, '\0')}), "outer");
  EXPECT_EQ(Find("/lib/a.so", {"another build"}, kText, directory_.path()), "");
  EXPECT_EQ(Find("/lib/a.so", id_, kText, directory_.path()), "outer");
}

TEST_F(SymbolizerTest, WithoutABuildIdItTakesTheSameFileOrSymfs) {
  const perf::FileId same = InodeOf(path_);
  EXPECT_EQ(Find(path_, same), "outer");
  EXPECT_EQ(Find(directory_.Write("copy.so", image_.Encode()), same), "");
  EXPECT_EQ(Find(path_, {}), "");
  EXPECT_EQ(Find("/lib/a.so", {}, kText, directory_.path()), "outer");
}

TEST_F(SymbolizerTest, NamesAStrippedGoProgramInEachFormat) {
  for (const uint32_t format : {0xFFFFFFFA, 0xFFFFFFF0, 0xFFFFFFF1}) {
    const ElfImage image{"go", {{"runtime.main", kText, 0x20}, {"main.(*Cache).fill", kText + 0x20, 0x40}}, format};
    const std::string path = directory_.Write("go", image.Encode());
    EXPECT_EQ(Find(path, {"go"}, kText + 0x1F), "runtime.main") << format;
    EXPECT_EQ(Find(path, {"go"}, kText + 0x5F), "main.(*Cache).fill") << format;
    EXPECT_EQ(Find(path, {"go"}, kText + 0x60), "") << format;
  }
}

TEST(SegmentsTest, ABssThatIsASegmentOfItsOwnHidesNoOther) {
  const std::vector<Segment> segments = {
      {0, 0, 0x800, 0x800}, {0x1000, 0x1000, 0x400, 0x400}, {0x2000, 0x3000, 0x100, 0x200}, {0, 0x10000, 0, 0x400000}};
  Interval offsets;
  EXPECT_EQ(AddressOf(segments, 0x2180, offsets), 0x3180);
  EXPECT_EQ(offsets, (Interval{0x2100, 0x2200}));
  EXPECT_EQ(AddressOf(segments, kOffsetInMemory + 0x10008, offsets = {}), 0x10008);
}

TEST(RustNamesTest, LettersThatLookLikeAnEndlessBinderAreHarmlessInNamesAndHashes) {
  EXPECT_EQ(Demangle("_RNvNtC5rustc14CFGBuilder_new5build"), "rustc::CFGBuilder_new::build");
  EXPECT_EQ(Demangle("_RNvCs1DGa9bc_5serde5parse"), "serde::parse");
  const std::string endless = "_RNvCs1DGa9bc_1a1bINvC1a1bFGzzzzzzzzz_EuE";
  EXPECT_EQ(Demangle(endless), endless);
}

TEST_F(SymbolizerTest, TakesTheMadeUpGenerationOfPerfInject) {
  perf::FileId id = InodeOf(path_);
  id.generation = 1;
  EXPECT_EQ(Find(path_, id), "outer");
}

TEST_F(SymbolizerTest, ARunningBinaryThatIsOverwrittenInPlaceNeverGetsTheOtherVersionsNames) {
  Finder finder(opener_, clock_, {.live = true});
  Symbolizer symbolizer(finder);
  const auto deploy = [&](const std::string& function) {
    const std::string path = directory_.Write("service", ElfImage{"", {{function, kText, 8}}}.Encode());
    Object object = FileObject(path, InodeOf(path));
    object.file.value().id.stamp = finder.Find(object.file.value())->stamp;
    return object;
  };
  const Object first = deploy("first");
  const Object unstamped = FileObject(directory_ / "service", InodeOf(directory_ / "service"));
  EXPECT_EQ(NameAt(symbolizer, first, kText), "first");
  EXPECT_EQ(NameAt(symbolizer, unstamped, kText), "first");
  const Object second = deploy("the_second");
  const Object third = deploy("and_the_third");
  ASSERT_EQ(third.file.value().id.inode, first.file.value().id.inode);
  EXPECT_EQ(NameAt(symbolizer, first, kText), "first");
  EXPECT_EQ(NameAt(symbolizer, second, kText), "");
  EXPECT_EQ(NameAt(symbolizer, third, kText), "and_the_third");
  EXPECT_EQ(NameAt(symbolizer, unstamped, kText), "and_the_third");
}

TEST_F(SymbolizerTest, ARunningBinaryIsKnownByItsPathAndBuildId) {
  Finder finder(opener_, clock_, {.live = true});
  Symbolizer symbolizer(finder);
  const Object object = FileObject(path_, InodeOf(path_));
  EXPECT_EQ(NameAt(symbolizer, object, kText), "outer");
  EXPECT_EQ(symbolizer.IdentityOf(object), (MappedFile{path_, id_}.Identity()));
  directory_.Write("copy", image_.Encode());
  std::filesystem::rename(directory_ / "copy", path_);
  EXPECT_EQ(NameAt(symbolizer, FileObject(path_, InodeOf(path_)), kText + 0x10), "inner");
  EXPECT_EQ(symbolizer.loads(), 1);
}

TEST_F(SymbolizerTest, ARecordedVdsoIsNamedOnlyFromItsOwnBuild) {
  const auto vdso = [](const perf::FileId& id) { return Object::Of(perf::Mmap{{}, Bit(46), 8192, 0, "[vdso]", id}); };
  EXPECT_EQ(Find(vdso(id_), kText), "");
  directory_.Write(Cached("/vdso"), image_.Encode());
  EXPECT_EQ(Find(vdso(id_), kText, directory_ / "root"), "outer");
  for (uint64_t offset = 0; offset < 8192; offset += 64) ASSERT_EQ(Find(vdso({}), offset), "");
}

TEST_F(SymbolizerTest, TablesThatDoNotFitTogetherAreReadOnceForAWindow) {
  constexpr uint64_t kFunctions = 25'000;
  const std::vector<Object> objects = {Large("first", kFunctions), Large("second", kFunctions),
                                       Large("third", kFunctions)};
  Finder finder(opener_, clock_, {.live = true});
  Symbolizer symbolizer(finder, 1 << 20);
  for (uint64_t i = 0; i < 100; ++i) ASSERT_EQ(NameAt(symbolizer, objects[i % 3], kText + 16 * i), LongName(i));
  EXPECT_EQ(symbolizer.loads(), 3);
  clock_.SleepFor(absl::Seconds(1));
  symbolizer.EndRound();
  EXPECT_LE(symbolizer.bytes(), 1 << 20);
}

TEST_F(SymbolizerTest, FindsWhatIsGoneInPerfsCache) {
  directory_.Write(Cached("/elf"), image_.Encode());
  EXPECT_EQ(Find("/gone.so", id_), "");
  EXPECT_EQ(Find("/gone.so", id_, kText, directory_ / "root"), "outer");
  setenv("HOME", (directory_ / "root").c_str(), 1);
  EXPECT_EQ(Find("/gone.so", {image_.build_id + std::string(4, '\0')}), "outer");
  unsetenv("HOME");
}

TEST_F(SymbolizerTest, NamesARecordedKernelWhereverItWasLoaded) {
  directory_.Write(Cached("/kallsyms"),
                   "0000000000001000 A per_cpu\nffffffff81000000 T _text\nffffffff81000000 T start\n"
                   "ffffffff810000f0 T __pfx_copy\nffffffff81000100 t copy\nffffffff81000200 T _etext\n"
                   "ffffffff81400000 D jiffies\nffffffff81400008 D __stop_data\nffffffffc0000000 t other\t[module]\n");
  constexpr uint64_t kLoaded = 0xffffffff9c000000;
  const auto name = [&](const perf::FileId& id, uint64_t offset) {
    return Find(Object::Of(perf::Mmap{{}, kLoaded, 1 << 30, kLoaded, "[kernel.kallsyms]_text", id, true, true}), offset,
                directory_ / "root");
  };
  EXPECT_EQ(name(id_, 0xf8), "start");
  EXPECT_EQ(name(id_, 0x1ff), "copy");
  EXPECT_EQ(name(id_, 0x200), "");
  EXPECT_EQ(name(id_, 0x400007), "jiffies");
  EXPECT_EQ(name(id_, 0x3f000000), "");
  EXPECT_EQ(name({"another kernel"}, 0x100), "");
  EXPECT_EQ(name({}, 0x100), "");
}

TEST_F(SymbolizerTest, SurvivesDamagedFiles) {
  std::mt19937_64 random(1);
  int still_named = 0;
  for (int i = 0; i < 1000; ++i) {
    std::string bytes = image_.Encode();
    for (int flips = 0; flips < 3; ++flips) bytes[random() % bytes.size()] = static_cast<char>(random());
    if (i % 10 == 0) bytes.resize(random() % bytes.size());
    still_named += Find(directory_.Write("damaged", bytes), id_) == "outer" ? 1 : 0;
  }
  EXPECT_GT(still_named, 0);
  EXPECT_LT(still_named, 1000);
}

TEST_F(SymbolizerTest, SparseFilesThatClaimHugeTablesCostNoMemory) {
  const std::string whole = image_.Encode();
  Elf64_Ehdr header;
  std::memcpy(&header, whole.data(), sizeof(header));
  for (size_t section = 0; section < header.e_shnum; ++section) {
    for (const uint64_t size : {uint64_t{100} << 20, uint64_t{1} << 39}) {
      std::string bytes = whole;
      std::memcpy(&bytes[header.e_shoff + section * sizeof(Elf64_Shdr) + offsetof(Elf64_Shdr, sh_size)], &size, 8);
      if (section == 0) std::memset(&bytes[offsetof(Elf64_Ehdr, e_shnum)], 0, 2);  // The size is then the count.
      const std::string path = directory_.Write("huge", bytes);
      std::filesystem::resize_file(path, uint64_t{1} << 40);
      Finder finder(opener_, clock_, {});
      Symbolizer symbolizer(finder, 1 << 20);
      NameAt(symbolizer, FileObject(path, id_), kText);
      EXPECT_LE(symbolizer.bytes(), 1 << 20);
    }
  }
}

TEST_F(SymbolizerTest, ShedsTablesButKeepsTheirNames) {
  const Object object = Large("first", 25'000);
  Finder finder(opener_, clock_, {});
  Symbolizer symbolizer(finder, 1 << 20);
  ASSERT_EQ(NameAt(symbolizer, object, kText), LongName(0));
  const size_t before = symbolizer.bytes();
  symbolizer.LimitGrowth(0);
  EXPECT_EQ(symbolizer.bytes(), before);
  symbolizer.LimitGrowth(-static_cast<int64_t>(before));
  EXPECT_LT(symbolizer.bytes(), before / 10);
  EXPECT_EQ(NameAt(symbolizer, object, kText), LongName(0));
  EXPECT_EQ(symbolizer.loads(), 1);
}

TEST_F(SymbolizerTest, WhileMemoryIsShortANewTableTakesThePlaceOfAnother) {
  Finder finder(opener_, clock_, {});
  Symbolizer symbolizer(finder, 2 << 20);
  ASSERT_EQ(NameAt(symbolizer, Large("first", 25'000), kText), LongName(0));
  const size_t one_table = symbolizer.bytes();
  symbolizer.LimitGrowth(0);
  EXPECT_EQ(NameAt(symbolizer, Large("second", 25'000), kText), LongName(0));
  EXPECT_LT(symbolizer.bytes(), one_table * 3 / 2);
}

TEST_F(SymbolizerTest, NamesOutlastTablesThatDoNotFitTogether) {
  constexpr size_t kBudget = 1 << 20;
  constexpr uint64_t kFunctions = 25'000;  // With 5 MiB of names.
  const std::vector<Object> objects = {Large("first", kFunctions), Large("second", kFunctions),
                                       Large("third", kFunctions)};
  Finder finder(opener_, clock_, {});
  Symbolizer symbolizer(finder, kBudget);
  for (int pass = 0; pass < 2; ++pass) {
    for (const Object& object : objects) {
      for (uint64_t i = 0; i < kFunctions; i += 99)
        ASSERT_EQ(NameAt(symbolizer, object, kText + 16 * i + pass), LongName(i));
      EXPECT_LE(symbolizer.bytes(), kBudget);
      std::filesystem::remove(object.file.value().path);
    }
  }
  EXPECT_EQ(NameAt(symbolizer, objects[0], kText + 16), "");
}

TEST_F(SymbolizerTest, AFileThatHangsDoesNotHoldUpTheOthers) {
  struct HangingOpener final : DirectOpener {
    absl::StatusOr<Fd> OpenKernelSymbols() override {
      released.WaitForNotification();
      return absl::UnavailableError("");
    }
    absl::Notification released;
  } opener;
  Finder finder(opener, clock_, {.live = true});
  Symbolizer symbolizer(finder);
  EXPECT_EQ(NameAt(symbolizer, {.name = "", .kernel = KernelCode{}}, 0), "");
  EXPECT_EQ(NameAt(symbolizer, FileObject(directory_.Write("binary", image_.Encode()), id_), kText), "outer");
  opener.released.Notify();
}

TEST_F(SymbolizerTest, ABinaryIsHeldBrieflyAndLookedForAgainLater) {
  Finder finder(opener_, clock_, {.live = true});
  Symbolizer symbolizer(finder);
  const Object object = FileObject(directory_ / "later", id_);
  EXPECT_EQ(NameAt(symbolizer, object, kText), "");
  directory_.Write("later", image_.Encode());
  ASSERT_NE(finder.Find(object.file.value()), nullptr);
  std::filesystem::remove(directory_ / "later");
  EXPECT_EQ(NameAt(symbolizer, object, kText), "outer");
  clock_.SleepFor(absl::Seconds(11));
  finder.ReleaseOld();
  EXPECT_EQ(finder.Find(object.file.value()), nullptr);
}

}  // namespace
}  // namespace memd

#include "daemon/naming/namer.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "test/fixtures/elf_image.h"
#include "test/fixtures/files.h"
#include "test/fixtures/windows.h"

namespace memd {
namespace {

using fixtures::ElfImage;

// One namer of a running host, which names one table after another.
class RowNamerTest : public ::testing::Test {
 protected:
  void WriteBinary(const std::string& build_id, const std::string& function) const {
    directory_.Write("a.so", ElfImage{build_id, {{function, ElfImage::kText, 16}}}.Encode());
  }
  ObjectId InternBinary(const std::string& build_id) {
    return catalog_.Intern({.name = "a.so", .file = MappedFile{directory_ / "a.so", {build_id}}});
  }
  std::string FunctionIn(ObjectId object) {
    const uint64_t key = location::kObject.Put(object) | location::kOffset.Put(ElfImage::kText);
    const Measures sample = Measures::OfSample(1, 1);
    CountedTable counted(packer_.words());
    counted.rows.Add({&key, 1}, {&sample, 1});
    std::string name;
    namer_.Name(counted, catalog_.TakeSnapshot(), {},
                [&](const Table& rows) { name = std::string(rows.NameOf(rows.columns[0][0])); });
    return name;
  }

  const fixtures::TempDir directory_;
  fixtures::FakeClock clock_;
  DirectOpener opener_;
  Finder finder_{opener_, clock_, {.live = true}};
  Symbolizer symbolizer_{finder_};
  Catalog catalog_;
  const KeyPacker packer_{Keys("symbol")};
  RowNamer namer_{packer_, symbolizer_, {.names_are_final = false}};
};

TEST_F(RowNamerTest, AFunctionThatWasUnknownIsLookedUpAgain) {
  const ObjectId binary = InternBinary("first");
  EXPECT_EQ(FunctionIn(binary), "unknown");
  WriteBinary("first", "Early");
  clock_.SleepFor(absl::Minutes(2));
  EXPECT_EQ(FunctionIn(binary), "Early");
}

TEST_F(RowNamerTest, AnIdThatIsUsedAgainGetsItsNewNames) {
  WriteBinary("first", "Early");
  const ObjectId binary = InternBinary("first");
  EXPECT_EQ(FunctionIn(binary), "Early");
  catalog_.Sweep(std::vector<bool>(catalog_.id_limit()));
  WriteBinary("second", "Late");
  ASSERT_EQ(InternBinary("second"), binary);
  EXPECT_EQ(FunctionIn(binary), "Late");
}

}  // namespace
}  // namespace memd

#include "daemon/sources/timer/code_map.h"

#include <elf.h>
#include <gmock/gmock.h>
#include <sys/sysmacros.h>

#include "test/fixtures/elf_image.h"
#include "test/fixtures/files.h"

namespace memd {
namespace {

using ::testing::ElementsAre, ::testing::FieldsAre, ::testing::IsEmpty, ::testing::UnorderedElementsAre, ::testing::_;

// Beyond the kernel's limit, so that /proc has no such processes.
constexpr uint32_t kParent = 1 << 23, kChild = kParent + 1;

class CodeMapTest : public ::testing::Test {
 protected:
  void Map(uint32_t pid, uint64_t start, uint64_t end, perf::FileId file, const std::string& path = "/a") {
    code_.OnMmap({.task = {pid, pid},
                  .start = start,
                  .size = end - start,
                  .path = path,
                  .file = std::move(file),
                  .executable = true});
  }

  DirectOpener opener_;
  DirectInspector inspector_;
  CodeMap code_{opener_, inspector_};
};

TEST_F(CodeMapTest, FollowsForksExecsAndMappingsThatReplaceOthers) {
  code_.OnExec(kParent);
  Map(kParent, 0x1000, 0x9000, {.build_id = "", .inode = 7});
  code_.OnFork(kChild, kParent);
  Map(kChild, 0x3000, 0x4000, {});
  EXPECT_THAT(code_.Mappings(kParent), ElementsAre(FieldsAre(0x1000, 0x9000, 0, _, 7, false, false)));
  EXPECT_THAT(code_.Mappings(kChild), UnorderedElementsAre(FieldsAre(0x1000, 0x3000, 0, _, 7, false, false),
                                                           FieldsAre(0x3000, 0x4000, 0, _, 0, false, false),
                                                           FieldsAre(0x4000, 0x9000, 0x3000, _, 7, false, false)));
  code_.OnExec(kChild);
  EXPECT_THAT(code_.Mappings(kChild), IsEmpty());
}

TEST_F(CodeMapTest, OpensTheFileOfAProcessThatHasGoneUnlessItWasReplaced) {
  const fixtures::TempDir directory;
  std::string elf = fixtures::ElfImage().Encode() + std::string(5000, 'x');
  elf[offsetof(Elf64_Ehdr, e_type)] = ET_DYN;
  const std::string path = directory.Write("program", elf);
  struct stat status{};
  ASSERT_EQ(stat(path.c_str(), &status), 0);
  code_.OnExec(kChild);
  Map(kChild, 0x1000, 0x2000, {"", major(status.st_dev), minor(status.st_dev), status.st_ino}, path);
  code_.SetSample({.ip = 0x1000, .pid = kChild, .tid = kChild});
  const CodeMapping mapping = code_.Mappings(kChild).at(0);
  EXPECT_TRUE(code_.OpenFile(kChild, mapping).ok());
  std::filesystem::rename(directory.Write("newer", elf), path);
  EXPECT_FALSE(code_.OpenFile(kChild, mapping).ok());
}

TEST_F(CodeMapTest, ReadsAnOlderProcessFromProc) {
  const auto pid = static_cast<uint32_t>(getpid());
  const auto ip = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  code_.SetSample({.ip = ip, .pid = pid, .tid = pid});
  const std::vector<CodeMapping> mappings = code_.Mappings(pid);
  const auto own = std::ranges::find_if(mappings, [&](const auto& each) { return each.start <= ip && ip < each.end; });
  ASSERT_NE(own, mappings.end());
  EXPECT_TRUE(code_.OpenFile(pid, *own).ok());
}

}  // namespace
}  // namespace memd

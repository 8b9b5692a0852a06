// The fields that are found in what real compilers make of the programs in routes.h.

#include "test/types/routes.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/debug/debug_info.h"
#include "daemon/naming/elf_file.h"
#include "test/fixtures/process.h"

namespace memd::fixtures {
namespace {

using ::testing::IsSubsetOf, ::testing::IsSupersetOf;
using Fields = std::set<std::string>;

class RoutesTest : public ::testing::Test {
 protected:
  static bool Has(const std::string& program) { return Shell("command -v " + program).status == 0; }

  // `build` makes the file `program` from the file `name`, with the build id abcdef01.
  void Build(const std::string& name, const char* source, const std::string& build) {
    directory_.Write(name, source);
    const Outcome built =
        Shell(absl::StrCat("cd ", directory_.path(), " && ", build, " && nm -S --defined-only program"));
    ASSERT_EQ(built.status, 0) << built.err;
    symbols_ = built.out;
    info_.emplace(directory_ / "program@abcdef01", "");
    ASSERT_TRUE(info_->has_dwarf());
  }

  // The file offsets of a function's code.
  Interval CodeOf(absl::string_view function) const {
    const Fd file = Open(directory_ / "program", O_RDONLY).value();
    for (const absl::string_view line : absl::StrSplit(symbols_, '\n')) {
      const std::vector<std::string> words = absl::StrSplit(line, ' ');
      if (words.size() != 4 || words[3] != function) continue;
      const uint64_t address = std::stoull(words[0], nullptr, 16);
      for (const Segment& segment : ElfFile::Open(file).value().Segments()) {
        const uint64_t offset = address - segment.address + segment.file_offset;
        if (address - segment.address < segment.file_bytes)
          return {offset, offset + std::stoull(words[1], nullptr, 16)};
      }
    }
    ADD_FAILURE() << "there is no function " << function;
    return {0, 0};
  }

  // Leaves out the members of libraries' types.
  Fields FieldsIn(absl::string_view function) {
    Fields fields;
    const Interval code = CodeOf(function);
    // Following a function for some of its instructions must give those the names that following it whole does.
    constexpr uint64_t kExpectedEvery = 7;
    std::map<uint64_t, std::string> expected_fields;
    for (uint64_t offset = code.begin; offset < code.end; ++offset) {
      if (offset % kExpectedEvery == 0) info_->Expect(expected_fields.try_emplace(offset).first->first);
    }
    for (auto& [offset, field] : expected_fields) field = info_->AccessOf(offset, Op::kLoad).Name().field;
    for (uint64_t offset = code.begin; offset < code.end; ++offset) {
      const DataAccess access = info_->AccessOf(offset, Op::kLoad);
      const std::string field = access.Name().field;
      if (offset % kExpectedEvery == 0) {
        EXPECT_EQ(field, expected_fields[offset]) << function << " at " << offset;
      }
      const auto is_own = [](const MemberPath::Step& step) {
        return step.member != nullptr && !step.owner->is_library();
      };
      const bool is_own_array = access.array != nullptr && !absl::StrContains(field, "._M_");
      if (access.global || is_own_array ||
          (access.paths != nullptr && std::ranges::any_of(access.paths->front().steps, is_own)))
        fields.insert(field);
    }
    return fields;
  }

  void Check(const std::string& name, const char* source, const std::string& build) {
    SCOPED_TRACE(build);
    ASSERT_NO_FATAL_FAILURE(Build(name, source, build));
    int routes = 0;
    for (absl::string_view line : absl::StrSplit(source, '\n')) {
      if (!absl::ConsumePrefix(&line, "// ") || !absl::StrContains(line, ':')) continue;
      const absl::string_view function = line.substr(0, line.find(':'));
      Fields needed, allowed;
      for (absl::string_view field : absl::StrSplit(line.substr(function.size() + 1), ' ', absl::SkipEmpty())) {
        if (!absl::ConsumePrefix(&field, "[") || !absl::ConsumeSuffix(&field, "]")) needed.emplace(field);
        allowed.emplace(field);
      }
      const Fields found = FieldsIn(function);
      if (expects_all_) {
        EXPECT_THAT(found, IsSupersetOf(needed)) << function;
      }
      EXPECT_THAT(found, IsSubsetOf(allowed)) << function;
      ++routes;
    }
    // No function may have lost its comment.
    const std::vector<absl::string_view> pieces = absl::StrSplit(source, "\nROUTE ");
    EXPECT_GE(routes, std::max<int>(std::ssize(pieces) - 1, 1));
  }

  void CheckCAndCpp(const std::string& compiler, const std::string& flags) {
    const std::string common = absl::StrCat(" -g -shared -fPIC -Wl,--build-id=0xabcdef01 -o program ", flags);
    Check("routes.cc", kCppRoutes, absl::StrCat(compiler, " -std=c++20 routes.cc", common));
    Check("routes.c", kCRoutes, absl::StrCat(compiler, " -x c routes.c", common));
  }

  const TempDir directory_;
  bool expects_all_ = true;
  std::string symbols_;
  std::optional<DebugInfo> info_;
};

// On arm64, GCC's atomics would otherwise be calls into its library.
constexpr const char* kInlineAtomics = " -march=armv8.1-a";

TEST_F(RoutesTest, Gcc) {
  if (kHostArchitecture == Architecture::kPower) GTEST_SKIP() << "types are not followed on POWER";
  CheckCAndCpp("g++", absl::StrCat("-O2", kHostArchitecture == Architecture::kArm64 ? kInlineAtomics : ""));
}

// A library's functions are then called, so some of the accesses are not in the function itself.
TEST_F(RoutesTest, GccWithoutOptimization) {
  if (kHostArchitecture == Architecture::kPower) GTEST_SKIP() << "types are not followed on POWER";
  Check("routes.c", kCRoutes, "g++ -x c routes.c -g -shared -fPIC -Wl,--build-id=0xabcdef01 -o program");
  expects_all_ = false;
  CheckCAndCpp("g++", "-O0");
}

TEST_F(RoutesTest, GccWithSplitOrCompressedDwarf) {
  if (kHostArchitecture == Architecture::kPower) GTEST_SKIP() << "types are not followed on POWER";
  for (const char* rest :
       {"-gdwarf-4 -gsplit-dwarf", "-gdwarf-5 -gsplit-dwarf", "-g -Wl,--compress-debug-sections=zstd",
        "-gdwarf-4 -gsplit-dwarf && dwp -e program -o program.dwp && rm *.dwo"}) {
    Check("routes.c", kCRoutes,
          absl::StrCat("g++ -x c routes.c -O2 -shared -fPIC -Wl,--build-id=0xabcdef01 -o program ", rest));
  }
}

TEST_F(RoutesTest, GccForArm64) {
  if (!Has("aarch64-linux-gnu-g++")) GTEST_SKIP() << "it needs g++-aarch64-linux-gnu";
  CheckCAndCpp("aarch64-linux-gnu-g++", absl::StrCat("-O2", kInlineAtomics));
}

TEST_F(RoutesTest, Clang) {
  if (kHostArchitecture != Architecture::kX86 || !Has("clang++-22")) GTEST_SKIP() << "it needs clang-22 on x86-64";
  CheckCAndCpp("clang++-22", "-O2");
}

TEST_F(RoutesTest, Rust) {
  if (kHostArchitecture == Architecture::kPower || !Has("rustc")) GTEST_SKIP() << "it needs rustc, on x86-64 or arm64";
  Check("routes.rs", kRustRoutes,
        "rustc -O -g --crate-type cdylib -C link-arg=-Wl,--build-id=0xabcdef01 routes.rs -o program");
}

TEST_F(RoutesTest, Go) {
  if (kHostArchitecture == Architecture::kPower || !Has("go")) GTEST_SKIP() << "it needs go, on x86-64 or arm64";
  Check("routes.go", kGoRoutes, "GOCACHE=$PWD/cache go build -ldflags '-B 0xabcdef01' -o program routes.go");
}

}  // namespace
}  // namespace memd::fixtures

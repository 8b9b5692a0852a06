// The manual says what the programs do.

#include <gmock/gmock.h>
#include <re2/re2.h>

#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "test/fixtures/process.h"

namespace memd::fixtures {
namespace {

using ::testing::Contains, ::testing::HasSubstr;

// What the first group of `pattern` matches, each time.
std::vector<std::string> All(const RE2& pattern, const std::string& text) {
  std::vector<std::string> found;
  re2::StringPiece rest = text;
  for (std::string each; RE2::FindAndConsume(&rest, pattern, &each);) found.push_back(each);
  EXPECT_TRUE(pattern.ok());
  return found;
}

std::vector<std::string> Flags(const std::string& text) { return All("(--[a-z][a-z-]*)", text); }

std::string Manual() { return Shell("cat README.md docs/*.md").out; }

// By the words that start an example, such as "memctl top".
std::map<std::string, std::string> HelpTexts() {
  std::map<std::string, std::string> texts = {{"memd", Shell("daemon/memd --help").out}};
  for (const std::string& command : All("(?m)^  ([a-z]+)  ", Shell("client/memctl --help").out))
    texts["memctl " + command] = Shell("client/memctl " + command + " --help").out;
  EXPECT_GT(texts.size(), 15);
  return texts;
}

TEST(ManualTest, HasEveryCommandFlagAndKey) {
  const std::string manual = Manual();
  const std::vector<std::string> flags = Flags(manual);
  const std::set<std::string> known(flags.begin(), flags.end());
  for (const auto& [command, help] : HelpTexts()) {
    EXPECT_THAT(manual, HasSubstr("`" + command.substr(command.find(' ') + 1))) << command;
    for (const std::string& flag : Flags(help)) EXPECT_TRUE(known.contains(flag)) << command << " " << flag;
  }
  for (const std::string& key : All("(?m)^([a-z_]+)  ", Shell("client/memctl keys").out))
    EXPECT_TRUE(manual.find("`" + key + "`") != std::string::npos) << key;
}

TEST(ManualTest, ItsExamplesUseCommandsAndFlagsThatExist) {
  std::map<std::string, std::string> help = HelpTexts();
  const std::vector<std::string> examples =
      All(R"((?m)(?:^ +(?:\$ |sudo )?|`(?:sudo )?)((?:memd --|memctl [a-z])[^`#\n]*))", Manual());
  ASSERT_GT(examples.size(), 40);
  for (const std::string& example : examples) {
    const std::string command = All("^(memd|memctl [a-z]+)", example).at(0);
    ASSERT_TRUE(help.contains(command)) << example;
    for (const std::string& flag : Flags(example)) EXPECT_THAT(Flags(help[command]), Contains(flag)) << example;
  }
}

TEST(ManualTest, TheTutorialShowsWhatItsCommandsPrint) {
  const TempDir directory;
  ASSERT_EQ(Shell("test/fixtures/tutorial.sh test/fixtures/simulate " + directory.path()).status, 0);
  const std::vector<std::string> examples =
      All(R"((?m)^    \$ ((?:.+\n)(?:\n?    .+\n)*))", ReadText("docs/tutorial.md").value());
  ASSERT_GE(examples.size(), 5);
  for (const std::string& example : examples) {
    if (absl::StrContains(example, "tally")) continue;  // It is a real program, whose figures vary.
    const std::vector<std::string> lines =
        absl::StrSplit(absl::StrReplaceAll(example, {{"\n    ", "\n"}}), '\n', absl::SkipEmpty());
    const std::vector<std::string> printed = absl::StrSplit(
        Shell(absl::StrCat("PATH=$PWD/client; cd ", directory.path(), "; LC_ALL=C.UTF-8 ", lines[0], " 2>&1")).out,
        '\n');
    for (size_t i = 1; i < lines.size(); ++i)
      EXPECT_TRUE(lines[i] == "..." || std::ranges::count(printed, lines[i]) > 0) << lines[0] << "\n" << lines[i];
  }
}

}  // namespace
}  // namespace memd::fixtures

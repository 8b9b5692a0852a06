// `memctl explain` on the tutorial's simulated recordings.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "absl/strings/strip.h"
#include "client/memctl_fixture.h"
#include "profile/explain/evidence_command.h"
#include "test/fixtures/simulation.h"

namespace memd {
namespace {

using ::testing::ElementsAre, ::testing::IsSupersetOf, ::testing::StartsWith;

class ExplainCommandTest : public MemctlFixture {
 protected:
  static constexpr uint32_t kSeconds = 6;

  ExplainCommandTest() { fixtures::Simulation{.seconds = kSeconds, .is_steady = true}.WriteTo(directory_.path()); }

  nlohmann::json Rows(const std::string& arguments) {
    EXPECT_EQ(Run("explain --format json " + arguments), 0) << err_;
    return nlohmann::json::parse(out_).at("rows");
  }
  static std::vector<std::string> Brief(const nlohmann::json& rows) {
    std::vector<std::string> lines;
    for (const nlohmann::json& row : rows)
      lines.push_back(row.at("kind").get<std::string>() + " " + row.at("workload").get<std::string>());
    return lines;
  }
};

TEST_F(ExplainCommandTest, FindsWhatTheTutorialsJobsFindAndEachCommandRuns) {
  const nlohmann::json rows = Rows("-i FILE");
  const std::vector<std::string> found = Brief(rows);
  ASSERT_THAT(found, IsSupersetOf({"cache-misses search", "remote-memory cache", "huge-pages search"}));
  EXPECT_EQ(found.front(), "false-sharing checkout");
  EXPECT_EQ(rows[0].at("where"), "g_stats");
  for (const nlohmann::json& row : rows) {
    const std::string command = row.at("command");
    EXPECT_EQ(Run(std::string(absl::StripPrefix(command, "memctl "))), 0) << command << err_;
  }
}

TEST_F(ExplainCommandTest, EachCommandReadsTheFileAsExplainDid) {
  fixtures::Simulation{.seconds = kSeconds, .seed = 2, .is_steady = true, .seek_misses = 4, .name = "after"}.WriteTo(
      directory_.path());
  const nlohmann::json rows =
      Rows("--spe-table neoverse -f workload=search --against FILE -i " + directory_ / "after.data");
  ASSERT_THAT(Brief(rows), testing::Contains("regression search"));
  for (const nlohmann::json& row : rows) {
    const std::string command = row.at("command");
    EXPECT_THAT(command, testing::HasSubstr(" --spe-table neoverse"));
    EXPECT_EQ(Run(std::string(absl::StripPrefix(command, "memctl "))), 0) << command << err_;
  }
}

TEST(EvidenceCommandTest, ADiffHasTheArgumentsOfBothSidesOnce) {
  const Address daemon{"db:7640", "--target", {"--symfs /s", "--tls-ca ca"}};
  const Address file{"new.data", "-i", {"--symfs /s"}};
  EXPECT_EQ(EvidenceCommand("diff").Sides(daemon, file).text(), "memctl diff db:7640 new.data --tls-ca ca --symfs /s");
}

TEST_F(ExplainCommandTest, ComparesWithABaseline) {
  fixtures::Simulation{.seconds = kSeconds, .seed = 2, .is_steady = true, .seek_misses = 4, .name = "after"}.WriteTo(
      directory_.path());
  const std::string after = directory_ / "after.data";
  EXPECT_THAT(Brief(Rows("--filter workload=search --against FILE -i " + after)),
              testing::Contains("regression search"));
  EXPECT_EQ(Run("explain --fail-on regression -i FILE --against " + after), 0) << out_;
}

// The recording does not know the time of day, so every time has to count back from its end.
TEST_F(ExplainCommandTest, FindsWhoGrewWithinARecording) {
  fixtures::Simulation{.seconds = kSeconds}.WriteTo(directory_.path());
  const nlohmann::json rows = Rows("-i FILE --at 2s");
  EXPECT_THAT(Brief(rows), testing::Contains("regression search"));
  for (const nlohmann::json& row : rows) {
    const std::string command = row.at("command");
    if (row.at("kind") != "regression") continue;
    EXPECT_EQ(Run(std::string(absl::StripPrefix(command, "memctl "))), 0) << command << err_;
  }
}

TEST_F(ExplainCommandTest, TheGateSeesBeyondTheLimitAndDoesNotPassWithoutSamples) {
  EXPECT_EQ(Run("explain -i FILE --limit 1 --fail-on hazard,remote-memory"), 3);
  EXPECT_EQ(Run("explain -i FILE --filter workload=nobody --fail-on any"), 1);
  EXPECT_EQ(Run("explain -i FILE --fail-on slowness"), 2);
}

TEST_F(ExplainCommandTest, NothingWrongIsOneLineAndNoRows) {
  ASSERT_EQ(Run("explain -i FILE --filter mem=L1 --filter tlb=hit --fail-on any"), 0) << err_;
  EXPECT_THAT(std::vector<std::string>(absl::StrSplit(out_, '\n')),
              ElementsAre(StartsWith("No memory problem found in "), ""));
  ASSERT_EQ(Run("explain -i FILE --filter mem=L1 --filter tlb=hit --format csv"), 0);
  EXPECT_THAT(std::vector<std::string>(absl::StrSplit(out_, '\n')),
              ElementsAre(StartsWith("kind,workload,share,where,code,advice,command,"), ""));
}

}  // namespace
}  // namespace memd

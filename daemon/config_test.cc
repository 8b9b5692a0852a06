#include "daemon/config.h"

#include <gmock/gmock.h>

#include <array>

#include "test/fixtures/files.h"

namespace memd {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr;

absl::StatusOr<Config> FromFile(const std::string& text) {
  const fixtures::TempDir directory;
  const std::string path = directory.Write("memd.conf", text);
  const std::array arguments = {"memd", "--config", path.c_str()};
  return ParseConfig(arguments.size(), arguments.data());
}

std::string ErrorOf(const std::string& text) { return std::string(FromFile(text).status().message()); }

TEST(ConfigTest, SizesAreDecimalAndMayHaveFractions) {
  for (const char* size : {"1.5GiB", "1.5 gb", "1536M", "01536MiB", "1536Mi", "1,536 MiB", "1610612736", "\"1.5G\""})
    EXPECT_EQ(FromFile(std::string("disk-budget = ") + size).value().disk_budget_bytes, uint64_t{1536} << 20) << size;
  for (const char* size : {"1,5GiB", "-1G", "1e99", "99999999999T", "2 gigs or so", "G"})
    EXPECT_THAT(ErrorOf(std::string("disk-budget = ") + size), HasSubstr("such as 512MiB")) << size;
  EXPECT_THAT(ErrorOf("memory-budget = 128"), HasSubstr("at least 16MiB"));
}

TEST(ConfigTest, NumbersAreNeverOctal) {
  for (const char* rate : {"1000", "01000", "1,000", "1_000", "+1000", "0x3e8"})
    EXPECT_EQ(FromFile(std::string("rate = ") + rate).value().live.rate.samples_per_second, 1000) << rate;
  const Config config = FromFile("period 010\ndetail 010\nmin-latency 010\nmetrics-workloads 010").value();
  EXPECT_EQ(config.live.rate.fixed_period, 10);
  EXPECT_EQ(config.detail_rate, 10);
  EXPECT_EQ(config.live.sampling.min_latency_cycles, 10);
  EXPECT_EQ(config.endpoints.metrics_workloads, 10);
  for (const char* line : {"rate = 1.000", "rate = 1,5", "detail = -1", "detail = true"})
    EXPECT_THAT(ErrorOf(line), HasSubstr("whole number")) << line;
}

TEST(ConfigTest, APercentageMayHaveItsSign) {
  for (const char* percent : {"2.5", "2.5%", "2.5 %", "02.50"})
    EXPECT_DOUBLE_EQ(FromFile(std::string("cpu-budget = ") + percent).value().live.rate.cpu_budget, 0.025) << percent;
  for (const char* percent : {"2,5%", "nan", "0"})
    EXPECT_THAT(ErrorOf(std::string("cpu-budget = ") + percent), HasSubstr("such as 2")) << percent;
}

TEST(ConfigTest, ListsTakeCommasSpacesAndSeveralLines) {
  for (const char* ops : {"ops = store, branch", "ops store branch", "ops: [\"Store\", \"branch\"]",
                          "ops = store,\nops = branch", "--ops=store ,branch"}) {
    const SamplingOptions sampling = FromFile(ops).value().live.sampling;
    EXPECT_TRUE(!sampling.loads && sampling.stores && sampling.branches) << ops;
  }
  const std::array arguments = {"memd", "--ops", "load, branch", "--tls-allow", "a, b"};
  const Config config = ParseConfig(arguments.size(), arguments.data()).value();
  EXPECT_TRUE(config.live.sampling.branches);
  EXPECT_THAT(config.endpoints.allowed_clients, ElementsAre("a", "b"));
}

TEST(ConfigTest, CpusAndStacksReachTheSource) {
  EXPECT_THAT(FromFile("cpus = 0-2, 8").value().live.sampling.cpus, ElementsAre(0, 1, 2, 8));
  EXPECT_EQ(FromFile("").value().live.sampling.stacks, std::nullopt);
  for (const char* line : {"stacks", "stacks = on"})
    EXPECT_EQ(FromFile(line).value().live.sampling.stacks, true) << line;
  for (const char* line : {"no-stacks", "no-stacks = true", "stacks = false"})
    EXPECT_EQ(FromFile(line).value().live.sampling.stacks, false) << line;
}

TEST(ConfigTest, OnlyASwitchMayStandWithoutAValue) {
  for (const char* line : {"host =", "host", "host:", "host = \"\"", "state-dir = # later", "ops = ,", "no-physical ="})
    EXPECT_THAT(ErrorOf(std::string("\n") + line), testing::ContainsRegex("line 2 gives --.* no value")) << line;
  EXPECT_FALSE(FromFile("no-physical").value().live.sampling.physical_addresses);
  EXPECT_FALSE(FromFile("no-physical = yes").value().live.sampling.physical_addresses);
  EXPECT_TRUE(FromFile("no-physical = false").value().live.sampling.physical_addresses);
}

TEST(ConfigTest, TextIsTakenAsTypedOrRefusedWithItsLine) {
  for (const char* line :
       {"host = db 17", "; ours\nHOST: 'db 17'", "host “db 17”", "host=db 17;", "host db 17\nhost db 17"})
    EXPECT_EQ(FromFile(line).value().host, "db 17") << line;
  EXPECT_THAT(ErrorOf("host = \"db #17\""), HasSubstr("line 1 has a quote"));
  EXPECT_THAT(ErrorOf("host = a\nhost = b"), HasSubstr("line 2 gives --host a second value"));
  EXPECT_THAT(ErrorOf("state-dir = ~/memd"), HasSubstr("write the value out"));
  EXPECT_THAT(ErrorOf("htpp = :7640"), HasSubstr("line 1 has 'htpp'"));
}

}  // namespace
}  // namespace memd

#include "client/backends/fleet.h"

#include <gmock/gmock.h>

#include "client/backends/targets.h"
#include "daemon/engine/engine.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/recording.h"
#include "test/fixtures/simulation.h"

namespace memd::fixtures {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr;

TEST(TargetsTest, AListIsReadAsPeopleTypeIt) {
  const TempDir directory;
  const std::string path = directory.Write(
      "list",
      "\xEF\xBB\xBF"
      "DB-17\r\n\r\n# canaries\r\n  db-17:7641 \t\rdb-18:99  # new\n[::1]:5\n::1\n/run/a.sock\nunix:///run/a.sock");
  EXPECT_THAT(ReadTargets({"db-18:99"}, {path}).value(),
              ElementsAre("db-18:99", "db-17:7641", "[::1]:5", "[::1]:7641", "unix:/run/a.sock"));
  for (const char* wrong : {"db-1 db-2", "db-1,db-2", "db-1:0", "db-1:70000", "http://db-1", ":80"})
    EXPECT_THAT(std::string(ReadTargets({}, {directory.Write("list", "db\n" + std::string(wrong))}).status().message()),
                HasSubstr("line 2"));
  EXPECT_FALSE(ReadTargets({}, {directory.Write("list", "# nothing\n")}).ok());
  EXPECT_FALSE(ReadTargets({}, {directory.path()}).ok());
}

TEST(FleetTest, LatenciesOfDifferentKindsAreNotMerged) {
  const TempDir directory;
  Recording intel;
  intel.Add(intel.AddPebsEvent().Write(Sample{.time_ns = 1}));
  directory.Write("intel/simulated.data", intel.Build());
  for (const char* name : {"a", "b"}) Simulation{.cpus = 2, .seconds = 1, .host = "same"}.WriteTo(directory / name);
  std::vector<Fleet::Host> hosts;
  for (const std::string name : {"intel", "a", "b"})
    hosts.push_back({name, NewEngine({directory / (name + "/simulated.data")})});

  v1::Answer answer;
  ASSERT_TRUE(Fleet(std::move(hosts)).Query(Ask("host,event"), Into(answer)).ok());
  EXPECT_EQ(answer.summary().hosts(), 2);
  EXPECT_EQ(answer.summary().total().samples(), 4000);
  ASSERT_EQ(answer.summary().missing_hosts_size(), 1);
  EXPECT_EQ(answer.summary().missing_hosts(0).target(), "intel");
  EXPECT_THAT(answer.summary().missing_hosts(0).reason(), HasSubstr("do not add up"));
}

// Counts the times that it would have been waited for.
class StoppedHost final : public Backend {
 public:
  explicit StoppedHost(int& waits) : waits_(waits) {}

  absl::Status Query(const v1::QueryRequest& /*request*/, AnswerSink /*sink*/) override { return Wait(); }
  absl::Status Watch(const v1::WatchRequest& /*request*/, WatchSink /*sink*/) override { return Wait(); }
  absl::Status ListSamples(const v1::SamplesRequest& /*request*/, SamplesSink /*sink*/) override { return Wait(); }
  absl::Status Snapshot(const v1::SnapshotRequest& /*request*/, BytesSink /*sink*/) override { return Wait(); }
  absl::StatusOr<v1::Status> GetStatus() override { return Wait(); }

 private:
  absl::Status Wait() {
    ++waits_;
    return absl::UnavailableError("it does not answer");
  }

  int& waits_;
};

TEST(FleetTest, AStoppedHostIsWaitedForOnceAndNamedInEveryAnswer) {
  const TempDir directory;
  Simulation{.cpus = 2, .seconds = 1}.WriteTo(directory.path());
  const auto waits_with = [&](absl::Duration retry_after) {
    int waits = 0;
    std::vector<Fleet::Host> hosts;
    hosts.push_back({"up", NewEngine({directory / "simulated.data"})});
    hosts.push_back({"stopped", std::make_unique<StoppedHost>(waits)});
    Fleet fleet(std::move(hosts), retry_after);
    for (const char* keys : {"mem", "host", "op"}) {
      v1::Answer answer;
      EXPECT_TRUE(fleet.Query(Ask(keys), Into(answer)).ok());
      EXPECT_EQ(answer.summary().missing_hosts_size(), 1);
    }
    return waits;
  };
  EXPECT_EQ(waits_with(absl::InfiniteDuration()), 1);
  EXPECT_EQ(waits_with(-absl::InfiniteDuration()), 3);
}

TEST(FleetTest, SumsOfHostsHaveTheirErrorsAndTheirKeptSamples) {
  const TempDir directory;
  Simulation{.cpus = 2, .seconds = 1}.WriteTo(directory.path());
  const auto total_of = [&](size_t count) {
    std::vector<Fleet::Host> hosts;
    while (hosts.size() < count)
      hosts.push_back({std::to_string(hosts.size()), NewEngine({directory / "simulated.data"})});
    v1::Answer answer;
    EXPECT_TRUE(Fleet(std::move(hosts)).Query(Ask("op", "op=load"), Into(answer)).ok());
    EXPECT_EQ(answer.summary().row_samples(), answer.summary().total().samples());
    EXPECT_NEAR(answer.rows(0).measures().errors().accesses() / answer.summary().total().errors().accesses(), 1, 1e-3);
    return answer.summary().total();
  };
  const v1::Measures one = total_of(1);
  const v1::Measures four = total_of(4);
  EXPECT_EQ(four.timed_accesses(), 4 * one.timed_accesses());
  EXPECT_NEAR(four.errors().scaled_weight() / one.errors().scaled_weight(), 2, 1e-3);
}

}  // namespace
}  // namespace memd::fixtures

// The collector, with real daemons and a real ClickHouse: Debian's server, which is old, and the engine of a current
// one, which comes as a library.

#include <fstream>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "daemon/history/retention.h"
#include "daemon/serve/endpoints.h"
#include "test/end_to_end/hosts.h"
#include "test/fixtures/windows.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;

std::string Contents(const std::string& path) {
  return {std::istreambuf_iterator<char>(std::ifstream(path).rdbuf()), {}};
}

class CollectTest : public HostsTest {
 protected:
  virtual bool is_current_engine() const { return false; }

  void SetUp() override {
    if (is_current_engine()) {
      if (Shell("node -e 'require.resolve(\"chdb\")'").status != 0) GTEST_SKIP() << "there is no chdb, or no Node.js";
    } else if (Shell("command -v clickhouse-server").status != 0) {
      GTEST_SKIP() << "there is no clickhouse-server";
    }
    const auto port_of = [](const std::string& address) { return address.substr(address.find(':') + 1); };
    directory_.Write("clickhouse/clickhouse.xml", absl::StrReplaceAll(Contents("test/end_to_end/clickhouse.xml"),
                                                                      {{"HTTP_PORT", port_of(address_)},
                                                                       {"TCP_PORT", port_of(FreeAddress())},
                                                                       {"DIRECTORY", directory_ / "clickhouse"}}));
    StartServer();
    RunFile("schema.sql");
    if (!is_current_engine()) RunFile("sharded.sql");
  }

  void StartServer() {
    server_ = Spawn(is_current_engine()
                        ? absl::StrCat("node test/end_to_end/chdb_server.js ", address_, " ", directory_ / "clickhouse")
                        : "clickhouse-server --config-file " + directory_ / "clickhouse/clickhouse.xml");
    ASSERT_TRUE(Eventually([&] { return Sql("SELECT 1") == "1\n"; })) << server_->err();
  }
  std::string Sql(const std::string& statement) const {
    return Process({"curl", "-s", "--noproxy", "*", "--data-raw", statement, "http://" + address_}).Wait().out;
  }
  std::string SqlFile(const std::string& name) const {
    const std::string path = "deploy/clickhouse/" + name;
    return is_current_engine() ? Contents(path) : Shell("grep -vi ttl " + path).out;  // As schema.sql tells its user.
  }
  std::vector<std::string> RunFile(const std::string& name) const {
    std::vector<std::string> answers;
    for (const absl::string_view statement : absl::StrSplit(SqlFile(name), ";\n", absl::SkipWhitespace()))
      EXPECT_THAT(answers.emplace_back(Sql(std::string(statement))), Not(HasSubstr("Exception")));
    return answers;
  }
  Counts Stored(const std::string& columns, const std::string& nested = "totals") const {
    const std::string rows =
        Sql(absl::Substitute("SELECT $0, sum(x.samples) AS samples FROM memd.windows FINAL ARRAY JOIN $1 AS x WHERE "
                             "NOT replaced GROUP BY $0 "
                             "FORMAT TabSeparatedWithNames",
                             columns, nested));
    return rows.starts_with("Code") ? Counts() : SumCsv(absl::StrReplaceAll(rows, {{"\t", ","}}));
  }
  uint64_t Number(const std::string& statement) const { return std::stoull(Sql(statement)); }
  std::string Command(const std::string& flags) const {
    return absl::StrCat("client/memctl collect --interval 0.2s --clickhouse http://", address_, " ", flags);
  }

  const std::string address_ = FreeAddress();
  std::unique_ptr<Process> server_;
};

class CurrentEngineTest : public CollectTest {
  bool is_current_engine() const override { return true; }
};

class EitherEngineTest : public CollectTest, public ::testing::WithParamInterface<bool> {
  bool is_current_engine() const override { return GetParam(); }
};
INSTANTIATE_TEST_SUITE_P(Engines, EitherEngineTest, ::testing::Bool(),
                         [](const auto& engine) { return engine.param ? "Current" : "Debian"; });

TEST_F(CurrentEngineTest, TheExampleQueriesAnswerAndOldDaysExpire) {
  AddHost({.cpus = 2, .seconds = 25, .cache_name = "'); DROP\t--\\"});
  const std::unique_ptr<Process> collector = Spawn(Command(AllTargets()));
  EXPECT_TRUE(Eventually([&] { return Stored("x.mem") == Truth({3}); })) << collector->err();
  EXPECT_EQ(std::ranges::count(RunFile("queries.sql"), ""), 1) << "only the query for the timer has no rows";

  EXPECT_EQ(Sql("INSERT INTO memd.windows (host, start) SELECT 'old', now() - INTERVAL 92 DAY"), "");
  EXPECT_EQ(Sql("INSERT INTO memd.windows (host, start) SELECT 'recent', now() - INTERVAL 88 DAY"), "");
  EXPECT_EQ(Sql("OPTIMIZE TABLE memd.windows FINAL"), "");
  EXPECT_EQ(Sql("SELECT DISTINCT host FROM memd.windows ORDER BY host"), "db-1\nrecent\n");
}

TEST_F(CollectTest, TotalsSurviveTheDeathOfEachParty) {
  for (const uint64_t seed : {1, 2, 3}) {
    AddHost({.cpus = 2, .seconds = 120, .seed = seed},
            absl::StrCat("--speed 3 --state-dir ", directory_.path(), "/state", seed));
  }
  const std::string http = FreeAddress();
  const std::string command = Command("--limit 20 --http " + http + AllTargets());
  std::unique_ptr<Process> collector = Spawn(command);
  const auto await_more = [&] {
    const uint64_t before = Number("SELECT count() FROM memd.windows");
    ASSERT_TRUE(Eventually([&] { return Number("SELECT count() FROM memd.windows") > before; })) << collector->err();
  };
  await_more();
  collector.reset();
  collector = Spawn(command);
  await_more();
  hosts_.front().process.reset();
  hosts_.front().Start();
  server_.reset();
  ASSERT_TRUE(Eventually([&] { return collector->err().find("ClickHouse at") != std::string::npos; }));
  StartServer();

  const Counts truth = Truth({0, 2, 3, 4, 5, 6});
  const std::string columns = "x.workload, x.op, x.mem, x.hops, x.snoop, x.tlb";
  Eventually([&] { return Stored(columns) == truth; });
  EXPECT_EQ(Stored(columns), truth) << collector->err();
  EXPECT_EQ(Stored("host"), SumCsv(Memctl("report --format csv --sort host" + AllTargets()).out));
  EXPECT_EQ(Stored("host", "functions"), Stored("host"));
  EXPECT_EQ(std::ranges::count(RunFile("queries.sql"), ""), 1) << "only the query for the timer has no rows";
  const Outcome metrics =
      Shell(absl::Substitute("curl -s --noproxy '*' $0/metrics | tee /dev/stderr | promtool check metrics", http));
  EXPECT_THAT(metrics.err, HasSubstr("memd_collector_targets 3"));
  EXPECT_EQ(metrics.status, 0) << metrics.err;
}

TEST_F(CollectTest, ShardsShareTheHostsAndFollowTheList) {
  for (const uint64_t seed : {1, 2}) AddHost({.cpus = 2, .seconds = 15, .seed = seed, .cache_name = "'); DROP\t--\\"});
  const std::string flags = "--table memd.all_windows" + AllTargets();
  const std::unique_ptr<Process> first = Spawn(Command("--shard 0/2 " + flags));
  const std::unique_ptr<Process> second = Spawn(Command("--shard 1/2 " + flags));
  EXPECT_TRUE(Eventually([&] { return Stored("x.mem") == Truth({3}); })) << first->err() << second->err();
  directory_.Write("targets", "half a line");
  EXPECT_TRUE(Eventually([&] { return first->err().find("line 1") != std::string::npos; }));
  AddHost({.cpus = 2, .seconds = 15, .seed = 3});
  AllTargets();
  EXPECT_TRUE(Eventually([&] { return Stored("x.mem") == Truth({3}); })) << first->err() << second->err();

  // Another division of the work finds it all done.
  EXPECT_THAT(Shell(Command("--once " + flags)).err, HasSubstr("windows inserted: 0"));
}

TEST_P(EitherEngineTest, ALongWindowReplacesThePartsThatWereCollected) {
  if (GetParam()) Sql("ALTER TABLE memd.windows REMOVE TTL");  // The windows are from a fixed day.
  FakeClock clock;
  Served served{clock, clock.Now(), size_t{128} << 20, History(), SampleTap(0)};
  Retention retention(served.history, nullptr, size_t{64} << 20, clock);
  served.history_id = retention.id();
  served.health = [] { return Health(); };
  served.caught_up.Notify();
  const std::unique_ptr<RunDir> run_dir = RunDir::Claim(directory_ / "run").value();
  ASSERT_TRUE(run_dir->Listen(std::nullopt).ok());
  const Endpoints::Options options;
  Endpoints endpoints(options, served);
  ASSERT_TRUE(endpoints.Start(*run_dir).ok());

  Window second = Load().Second();
  second.source = nullptr;
  int64_t now = -7000;  // The outage takes in a midnight.
  const auto run_until = [&](int64_t end) {
    for (; now < end; ++now) {
      served.history.Append(At(second, now));
      retention.Work();
    }
    EXPECT_EQ(Shell(Command("--once --target " + directory_ / "run/memd.sock")).status, 0);
  };
  run_until(-6800 + 5);
  EXPECT_EQ(Stored("host")["unknown"], 200 * Load().samples);
  run_until(2000 + 5);
  EXPECT_EQ(Stored("host")["unknown"], 9000 * Load().samples);
  EXPECT_EQ(Number("SELECT sum(covered_seconds) FROM memd.windows FINAL WHERE NOT replaced"), 9000);
  EXPECT_GT(Number("SELECT count() FROM memd.windows FINAL WHERE replaced"), 0);
}

TEST_P(EitherEngineTest, ATableOfMemd03KeepsWorkingAndCanBeUpgraded) {
  const std::string columns = "DESCRIBE TABLE memd.windows";
  const auto sorted_columns = [&] { return std::set<std::string>(absl::StrSplit(Sql(columns), '\n')); };
  const std::set<std::string> current = sorted_columns();
  const std::string old_schema = absl::StrReplaceAll(
      SqlFile("schema.sql"),
      {{",\n        footprint String, kept_samples UInt64, timed_accesses Float64, accesses_variance Float64, "
        "cycles_variance Float64",
        ""}});
  Sql("DROP TABLE memd.windows");
  ASSERT_EQ(Sql(old_schema.substr(old_schema.find("CREATE TABLE"))), "");
  ASSERT_LT(sorted_columns().size(), current.size());

  const auto collect_a_new_host = [&](uint64_t seed) {
    AddHost({.cpus = 2, .seconds = 15, .seed = seed});
    const std::unique_ptr<Process> collector = Spawn(Command(AllTargets()));
    EXPECT_TRUE(Eventually([&] { return Stored("x.mem") == Truth({3}); })) << collector->err();
  };
  collect_a_new_host(1);
  RunFile("upgrade.sql");
  EXPECT_EQ(sorted_columns(), current);
  collect_a_new_host(2);
  EXPECT_EQ(Sql("SELECT host, sum(x.kept_samples) = sum(x.samples), sum(x.cycles_variance) > 0 FROM memd.windows "
                "ARRAY JOIN totals AS x GROUP BY host ORDER BY host"),
            "db-1\t0\t0\ndb-2\t1\t1\n");
  EXPECT_THAT(RunFile("queries.sql").front(), AllOf(HasSubstr("FindEntry"), Not(HasSubstr("nan"))));
}

TEST_F(CollectTest, TheTimersTotalsHaveAllCpuTimeAndItsFunctionsTheAccesses) {
  if (geteuid() != 0) GTEST_SKIP() << "sampling needs root; run `sudo ./dev test`";
  const std::unique_ptr<Process> daemon =
      Spawn("daemon/memd --source timer --state-dir " + directory_ / "state" + " --run-dir " + directory_ / "run");
  const std::unique_ptr<Process> busy = Spawn("test/vm/sharer 600");
  const std::unique_ptr<Process> collector = Spawn(Command("--target " + directory_ / "run/memd.sock"));
  const std::string count =
      "SELECT count() FROM memd.windows ARRAY JOIN functions AS x WHERE x.symbol LIKE 'sharer::%'";
  ASSERT_TRUE(Eventually([&] { return Number(count) > 0; })) << daemon->err() << collector->err();
  const Counts ops = Stored("x.op");
  EXPECT_TRUE(ops.contains("load") && ops.contains("other") && !ops.contains("watch"));
  EXPECT_TRUE(Eventually([&] { return Stored("x.footprint", "functions").contains("64B"); }));
  EXPECT_NE(RunFile("queries.sql").at(1), "");
}

TEST_F(CollectTest, CredentialsComeFromTheEnvironmentAndAreNeverShown) {
  AddHost({.cpus = 2, .seconds = 2});
  const std::string command = Command("--once" + AllTargets());
  const Outcome wrong = Shell("CLICKHOUSE_USER=collector CLICKHOUSE_PASSWORD=very-secret " + command);
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.err, AllOf(HasSubstr("CLICKHOUSE_PASSWORD"), Not(HasSubstr("secret"))));
  const Outcome in_url = Memctl("collect --clickhouse http://collector:very-secret@" + address_ + AllTargets());
  EXPECT_EQ(in_url.status, 2);
  EXPECT_THAT(in_url.err, Not(HasSubstr("secret")));
  EXPECT_THAT(Shell(command + " --table memd.none").err, HasSubstr("schema.sql"));
  EXPECT_EQ(Shell("CLICKHOUSE_USER=collector CLICKHOUSE_PASSWORD=not-so-secret " + command).status, 0);
  EXPECT_EQ(Stored("x.mem"), Truth({3}));
}

}  // namespace
}  // namespace memd::fixtures

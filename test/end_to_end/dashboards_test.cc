// The real Prometheus, pprof, systemd-analyze and Python client, on memd's output and on the files that it ships.

#include <re2/re2.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "test/end_to_end/hosts.h"

namespace memd::fixtures {
namespace {

using Json = nlohmann::json;
using ::testing::AllOf, ::testing::HasSubstr;

constexpr uint64_t kPeriod = 1 << 20;
constexpr const char* kHostile = "a\"} 1\n#\\\xff{";

class DashboardsTest : public HostsTest {
 protected:
  static void ExpectSuccess(const std::string& command) {
    const Outcome outcome = Shell(command);
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.out << outcome.err;
  }
  static std::string Curl(const std::string& url) { return "curl -sSf --noproxy '*' 'http://" + url + "'"; }

  void StartPrometheus() {
    std::string targets;
    for (const Host& host : hosts_) absl::StrAppend(&targets, "'", host.http, "', ");
    const std::string config = directory_.Write(
        "prometheus.yml",
        absl::StrCat("scrape_configs: [{job_name: memd, scrape_interval: 1s, static_configs: [{targets: [", targets,
                     "]}]}]"));
    prometheus_ = Spawn(absl::Substitute("prometheus --config.file $0 --storage.tsdb.path $1 --web.listen-address $2",
                                         config, directory_ / "tsdb", address_));
  }
  // Values by their labels' values.
  std::map<std::string, double> Query(const std::string& expression) const {
    const Outcome outcome = Process({"curl", "-s", "--noproxy", "*", "--data-urlencode", "query=" + expression,
                                     "http://" + address_ + "/api/v1/query"})
                                .Wait();
    std::map<std::string, double> values;
    const Json reply = Json::parse(outcome.out, nullptr, false);
    if (!reply.contains("data")) return values;
    for (const Json& series : reply["data"]["result"]) {
      values[absl::StrJoin(series["metric"], ",", [](std::string* out, const Json& each) { *out += each; })] =
          std::stod(series["value"][1].get<std::string>());
    }
    return values;
  }
  Counts Samples(const std::string& expression) const {
    Counts counts;
    for (const auto& [labels, value] : Query(expression)) counts[labels] = static_cast<uint64_t>(value / kPeriod);
    return counts;
  }

  const std::string address_ = FreeAddress();
  std::unique_ptr<Process> prometheus_;
};

TEST_F(DashboardsTest, TheShippedFilesPassTheirTools) {
  ExpectSuccess("promtool check rules deploy/prometheus/alerts.yml");
  ExpectSuccess("promtool check config deploy/prometheus/prometheus.yml");
  ExpectSuccess("promtool test rules deploy/prometheus/alerts_test.yml");
  // The units as they are, but for where the programs lie.
  const Outcome units =
      Shell(absl::Substitute("for unit in deploy/systemd/*.service; do sed \"s|/usr/bin/memd|$$PWD/daemon/memd|; "
                             "s|/usr/bin/memctl|$$PWD/client/memctl|\" "
                             "$$unit >$0/$${unit##*/}; done; systemd-analyze verify --man=no $0/*.service",
                             directory_.path()));
  EXPECT_EQ(units.status, 0);
  EXPECT_THAT(units.err, testing::Not(HasSubstr("memd")));
  const Host& host = AddHost({.seconds = 3, .cache_name = kHostile});
  ExpectSuccess(Curl(host.http + "/metrics") + " >" + directory_ / "metrics" + " && promtool check metrics <" +
                directory_ / "metrics");
}

TEST_F(DashboardsTest, PrometheusHasTheTruthAndFillsTheDashboard) {
  for (const uint64_t seed : {1, 2, 3}) AddHost({.seconds = 12, .seed = seed}, "");
  StartPrometheus();
  const Counts truth = Truth({4, 3, 2, 0});
  const std::string accesses = "sum by (hops, level, op, workload) (memd_accesses_total)";
  Eventually([&] { return Samples(accesses) == truth; });
  EXPECT_EQ(Samples(accesses), truth) << prometheus_->err();
  EXPECT_EQ(Samples("sum by (result) (memd_tlb_accesses_total)"), Truth({6}));
  EXPECT_EQ(Samples("sum(memd_snoops_total{result='peer'})")[""], Truth({5})["peer"]);
  EXPECT_EQ(Samples("sum(memd_load_latency_cycles_count)")[""], Truth({2})["load"]);
  EXPECT_EQ(Samples("sum(memd_hazards_total{cause='tlb-miss'})")[""], Truth({6})["miss"]);
  const Counts cycles = SumCsv(Memctl("report --format csv --sort mem --filter op=load" + AllTargets()).out, "weight");
  EXPECT_EQ(Samples("sum by (level) (memd_latency_cycles_total)"), cycles);
  EXPECT_EQ(Samples("sum by (level) (memd_load_latency_cycles_sum)"), cycles);

  // A daemon reuses its findings for a while. This one has its whole recording by the first scrape.
  hosts_.front().process.reset();
  hosts_.front().flags += " --speed max";
  hosts_.front().Start();
  const Json dashboard = Json::parse(std::ifstream("deploy/grafana/memd.json"));
  ASSERT_GT(dashboard["panels"].size(), 0);
  for (const Json& panel : dashboard["panels"]) {
    // These hosts replay SPE, and so have nothing for the timer's panels.
    if (panel["title"].get<std::string>().starts_with("Timer")) continue;
    for (const Json& target : panel["targets"]) {
      const std::string expression = absl::StrReplaceAll(
          target["expr"].get<std::string>(), {{"$instance", ".*"}, {"$workload", ".*"}, {"$__rate_interval", "5m"}});
      const auto is_finite = [](const auto& each) { return std::isfinite(each.second); };
      EXPECT_TRUE(Eventually([&] { return std::ranges::any_of(Query(expression), is_finite); })) << target;
    }
  }
}

TEST_F(DashboardsTest, PprofAgreesWithTheReport) {
  const Host& host = AddHost({.seconds = 5, .cache_name = kHostile});
  const std::string profile = directory_ / "profile";
  const auto top = [&](const std::string& options) {
    const Outcome outcome =
        Shell(absl::StrCat("go tool pprof -symbolize=none -nodefraction=0 -top ", options, " ", profile));
    Counts counts;
    re2::StringPiece rest(outcome.out);
    std::string name;
    for (uint64_t flat = 0; RE2::FindAndConsume(&rest, R"((?m)^ *(\d+) +\S+% +\S+% +\d+ +\S+% +(.*)$)", &flat, &name);)
      if (flat > 0) counts[name] += flat;
    return counts;
  };
  const auto report = [&](const std::string& options) {
    return SumCsv(Memctl(absl::StrCat("report --format csv --sort symbol --target ", host.socket(), " ", options)).out);
  };
  ASSERT_GT(report("").size(), 20);
  for (const std::string& source : {Curl(host.http + "/debug/pprof/memaccess?seconds=5&labels=all"),
                                    "client/memctl report --format pprof --target " + host.socket(),
                                    "client/memctl report --format pprof -i " + host.directory + "/simulated.data"}) {
    ExpectSuccess(absl::StrCat(source, " >", profile));
    EXPECT_EQ(top("-sample_index=samples"), report("")) << source;
    EXPECT_EQ(top("-sample_index=samples -tagfocus=level=RAM"), report("--filter mem=RAM"));
    EXPECT_THAT(Shell("go tool pprof -symbolize=none -raw " + profile).out,
                AllOf(HasSubstr("latency/cycles[dflt]"), HasSubstr("SIMULATED"),
                      testing::ContainsRegex("/search [0-9a-f]{40} ")));
  }
  // For Parca, which drops labels.
  ExpectSuccess(Curl(host.http + "/debug/pprof/memaccess?seconds=5&frames=workload%2Clevel") + " >" + profile);
  EXPECT_EQ(top("-sample_index=samples -focus=level:RAM"), report("--filter mem=RAM"));
  EXPECT_THAT(Shell(Curl(host.http + "/debug/pprof/memaccess?frames=colour")).err, HasSubstr("400"));
  // For Pyroscope, which makes a series of each set of labels.
  ExpectSuccess(Curl(host.http + "/debug/pprof/memaccess?seconds=2") + " >" + profile);
  EXPECT_THAT(Shell("go tool pprof -symbolize=none -tags " + profile).out,
              AllOf(HasSubstr("workload"), testing::Not(HasSubstr("level"))));
  EXPECT_THAT(Shell("go tool pprof -symbolize=none -top " + profile).out, HasSubstr("Duration: 2s"));
  EXPECT_THAT(Shell(Curl(host.http + "/debug/pprof/memaccess?seconds=x")).err, HasSubstr("400"));
}

TEST_F(DashboardsTest, ThePythonExampleStreamsWindows) {
  const Host& host = AddHost({.seconds = 3});
  const Outcome outcome = Shell(absl::Substitute(
      "/usr/bin/python3 -m grpc_tools.protoc -I. -I/usr/include --python_out=$0 --grpc_python_out=$0 proto/memd.proto "
      "proto/window.proto && sed -n '/^```python/,/^```$$/{/^```/!p}' docs/api.md >$0/example.py && cd $0 && "
      "no_grpc_proxy=127.0.0.1 /usr/bin/python3 example.py $1",
      directory_.path(), host.grpc));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  Counts counts;
  for (const absl::string_view line : absl::StrSplit(outcome.out, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ');
    counts[words.at(1) + "," + words.at(2)] += std::stoull(words.at(3));
  }
  EXPECT_EQ(counts, Truth({0, 3}));
}

}  // namespace
}  // namespace memd::fixtures

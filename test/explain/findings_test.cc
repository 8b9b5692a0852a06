// The rules of `explain`, on hosts whose right answers are known because their samples are made up.

#include <gmock/gmock.h>

#include <random>

#include "absl/strings/str_format.h"
#include "base/times.h"
#include "client/backends/fleet.h"
#include "client/explain/markdown.h"
#include "profile/explain/episode.h"
#include "profile/explain/explain.h"
#include "profile/export/finding_gauges.h"
#include "test/explain/scene.h"
#include "test/fixtures/windows.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::Contains, ::testing::ElementsAre, ::testing::EndsWith, ::testing::HasSubstr,
    ::testing::IsEmpty, ::testing::Not;

constexpr const char* kHit = "symbol=Loop mem=L1 hops=local tlb=hit";
constexpr const char* kMiss = "symbol=Seek mem=RAM hops=local tlb=hit";

// "KIND WORKLOAD WHERE CODE SHARE" for each finding.
std::vector<std::string> Brief(const v1::ExplainReport& report) {
  std::vector<std::string> lines;
  for (const auto& each : report.rows())
    lines.push_back(
        absl::StrFormat("%s %s %s %s %.0f", each.kind(), each.workload(), each.where(), each.code(), each.share()));
  return lines;
}

v1::ExplainReport ReportOn(const Scene& scene, const v1::ExplainRequest& request = {}) {
  return Explain(request, *scene.Open()).value();
}

v1::ExplainRequest AtSecond(int64_t second) {
  v1::ExplainRequest request;
  const absl::Time time = absl::FromUnixSeconds(kMidnight + second);
  *request.mutable_query()->mutable_since()->mutable_time() = ToProto(time);
  *request.mutable_query()->mutable_until()->mutable_time() = ToProto(time + absl::Nanoseconds(1));
  return request;
}

// Two threads that each load and store at their own offset of a line, or at the same one.
Scene& AddSharing(Scene& scene, int line, int second_offset) {
  for (const int thread : {0, 1}) {
    const int offset = thread * second_offset;
    const std::string place =
        absl::StrFormat("symbol=Bump code=db+0x10 tid=%d line=%d line_offset=%d line_place=[heap]+0x%x ", thread, line,
                        offset, 128 * line + offset);
    scene.Add({place + "mem=L2 hops=local snoop=hitm", 5, 200}).Add({place + "op=store", 5});
  }
  return scene;
}

TEST(FindingsTest, CacheHitsAreNoProblemHoweverMuchTimeTheyTake) {
  EXPECT_THAT(Brief(ReportOn(Scene("timer").Add({"symbol=Sum footprint=4KiB", 900}).Add({"op=other"}))), IsEmpty());
  EXPECT_THAT(Brief(ReportOn(Scene("spe").Add({kHit, 1000, 8}))), IsEmpty());
}

TEST(FindingsTest, TheMarkOfAStackThatWasCutIsNoCaller) {
  const std::string copy = "symbol=memcpy dso=libc.so.6 footprint=1GiB stack=";
  const v1::ExplainReport report =
      ReportOn(Scene("timer").Add({copy + "[truncated];memcpy", 400}).Add({copy + "main;Compact;memcpy", 600}));
  ASSERT_EQ(report.rows_size(), 1);
  EXPECT_EQ(report.rows(0).callers(), "Compact");
}

TEST(FindingsTest, AnExcludedFootprintLeavesTheOtherMissesAsTheyAre) {
  Scene scene("timer");
  scene.Add({"symbol=Sum footprint=4KiB", 500}).Add({"symbol=Seek footprint=1GiB", 500});
  scene.Add({"symbol=Scan footprint=16MiB", 500});
  v1::ExplainRequest request;
  v1::Filter& filter = *request.mutable_query()->add_filters();
  filter.set_key("footprint");
  filter.set_exclude("16MiB");
  EXPECT_THAT(Brief(ReportOn(scene, request)), ElementsAre("cache-misses db [heap] Seek 33"));
}

TEST(FindingsTest, RareMissesAreNoProblemEvenIfOnlyTheyHaveALatency) {
  EXPECT_THAT(Brief(ReportOn(Scene("ibs").Add({kHit, 5000}).Add({kMiss, 1, 300}))), IsEmpty());
  EXPECT_THAT(Brief(ReportOn(Scene("ibs").Add({kHit, 5000}).Add({kMiss, 100, 300}))),
              ElementsAre("cache-misses db [heap] Seek 100"));
}

TEST(FindingsTest, ManyLinesOfOneFunctionAreOneFinding) {
  Scene scene("pebs");
  scene.Add({kHit, 500, 8});
  for (const int line : {1, 2}) AddSharing(scene, line, 8);
  AddSharing(scene, 3, 0);
  const v1::ExplainReport report = ReportOn(scene);
  EXPECT_THAT(Brief(report),
              ElementsAre("false-sharing db [heap]+0x80 Bump 40", "true-sharing db [heap]+0x180 Bump 20"));
  EXPECT_THAT(report.rows(0).what(), HasSubstr("2 lines"));
}

TEST(FindingsTest, ContentionWithoutAVerdictIsSaidToBeUnsure) {
  const v1::ExplainReport report =
      ReportOn(Scene("pebs").Add({kHit, 100, 8}).Add({"symbol=Lock mem=L2 hops=local snoop=hitm", 4, 200}));
  ASSERT_THAT(Brief(report), ElementsAre("contention db [heap] Lock 50"));
  EXPECT_EQ(report.rows(0).confidence(), "low");
}

TEST(FindingsTest, MissesOnSmallPagesAreOneFindingThatHugePagesRemove) {
  const auto scene = [](const std::string& page_size) {
    return Scene("timer")
        .Add({"op=other", 200})
        .Add(
            {"symbol=Walk footprint=1GiB access_size=8 hot_range=1 mapping_size=1073741824 data_page_size=" + page_size,
             800});
  };
  EXPECT_THAT(Brief(ReportOn(scene("4096"))), ElementsAre("huge-pages db [heap] Walk 80"));
  EXPECT_THAT(Brief(ReportOn(scene("2097152"))), ElementsAre("cache-misses db [heap] Walk 80"));
}

TEST(FindingsTest, RemoteMemoryNamesTheNodesAndIsNotAlsoCacheMisses) {
  const v1::ExplainReport report = ReportOn(Scene("pebs")
                                                .Add({kHit, 100, 10})
                                                .Add({kMiss + std::string(" cpu_node=1 data_node=0"), 10, 300})
                                                .Add({kMiss + std::string(" cpu_node=1 data_node=1"), 5, 200}));
  ASSERT_THAT(Brief(report), ElementsAre("remote-memory db [heap] Seek 60"));
  EXPECT_THAT(report.rows(0).advice(), HasSubstr("--membind=1"));
}

TEST(FindingsTest, AHazardCountsOnlyIfItMakesAccessesSlow) {
  const auto scene = [](uint64_t cycles) {
    return Scene("pebs").Add({kHit, 100, 10}).Add({"symbol=Parse mem=L1 hops=local blocked=data", 100, cycles});
  };
  EXPECT_THAT(Brief(ReportOn(scene(30))), ElementsAre("hazard db [heap] Parse 75"));
  EXPECT_THAT(Brief(ReportOn(scene(11))), IsEmpty());
  EXPECT_THAT(Brief(ReportOn(Scene("power")
                                 .Add({kHit, 100, 10})
                                 .Add({"symbol=Push mem=L1 hazard_stage=lsu hazard_reason=load-hit-store", 25, 40}))),
              ElementsAre("hazard db [heap] Push 50"));
}

TEST(FindingsTest, PageFaultsAreAProblemOnlyInAStorm) {
  const auto scene = [](uint64_t thousands, const std::string& bytes) {
    return Scene("faults").Add({"op=fault symbol=Fill mapping_size=" + bytes, thousands});
  };
  EXPECT_THAT(Brief(ReportOn(scene(2, "1048576"))), IsEmpty());
  EXPECT_THAT(Brief(ReportOn(scene(50, "1048576"))), ElementsAre("page-faults db [heap] Fill 100"));
  EXPECT_THAT(Brief(ReportOn(scene(50, "17179869184"))), ElementsAre("huge-pages db [heap] Fill 100"));
}

TEST(ChangesTest, ARegressionHasItsTimeItsFunctionAndACommand) {
  const v1::ExplainReport report = ReportOn(
      Scene("spe").Add({kHit, 1000, 10}).Add({kMiss, 10, 300}).Add({"symbol=Scan mem=RAM hops=local", 40, 300, 40}));
  ASSERT_THAT(Brief(report), ElementsAre("cache-misses db [heap] Scan and Seek 41", "regression db [heap] Scan 23"));
  EXPECT_EQ(report.rows(1).since().seconds(), kMidnight + 40);
  EXPECT_EQ(report.rows(1).command(),
            "memctl diff --before 2027-01-16T00:00:00Z..2027-01-16T00:00:40Z --after "
            "2027-01-16T00:00:40Z..2027-01-16T00:01:00Z --filter workload=db");
}

TEST(ChangesTest, ANeighbourThatSlowsMemoryForAllIsOneFindingThatNamesIt) {
  Scene scene("spe");
  for (const std::string workload : {" workload=db", " workload=web"})
    scene.Add({kHit + workload, 1000, 10}).Add({kMiss + workload, 50, 300, 0, 30}).Add({kMiss + workload, 50, 600, 30});
  scene.Add({"workload=etl symbol=Copy mem=RAM hops=local", 100, 600, 30});
  const v1::ExplainReport report = ReportOn(scene, AtSecond(30));
  std::vector<std::string> regressions;
  for (const auto& each : report.rows()) {
    if (each.kind() == "regression") regressions.push_back(each.workload() + ": " + each.what() + " " + each.advice());
  }
  EXPECT_THAT(regressions,
              ElementsAre(HasSubstr("etl: The workload started"),
                          AllOf(HasSubstr("db: "), HasSubstr("also slows web"), HasSubstr("Suspect etl"))));
}

TEST(ChangesTest, AHealthyNewcomerAndAnImprovementAreNoFindings) {
  Scene scene("timer");
  scene.Add({"footprint=4KiB", 500})
      .Add({"workload=job footprint=4KiB", 900, 0, 30})
      .Add({"footprint=1GiB", 60, 0, 0, 20});
  EXPECT_THAT(Brief(ReportOn(scene)), IsEmpty());
  EXPECT_THAT(ReportOn(scene).changes(), IsEmpty());
  const v1::ExplainReport asked = ReportOn(scene, AtSecond(30));
  EXPECT_THAT(Brief(asked), IsEmpty());
  ASSERT_EQ(asked.changes_size(), 1);
  EXPECT_EQ(asked.changes(0).workload() + " " + asked.changes(0).kind(), "job started");
}

TEST(ChangesTest, AShortSpikeIsFoundAtItsMoment) {
  const Scene scene = Scene("spe").Add({kHit, 1000, 10}).Add({kMiss, 100, 300, 30, 34});
  EXPECT_THAT(Brief(ReportOn(scene)), Not(Contains(HasSubstr("regression"))));
  EXPECT_THAT(Brief(ReportOn(scene, AtSecond(31))), Contains(HasSubstr("regression db [heap] Seek")));
}

TEST(EpisodeTest, NoiseAloneSeldomPassesForOne) {
  std::mt19937_64 random(1);
  int found = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<std::optional<double>> points(30);
    for (std::optional<double>& point : points) point = std::normal_distribution(100.0, 10.0)(random);
    found += FindEpisode(points, {15, 3}) ? 1 : 0;
    for (size_t i = 20; i < points.size(); ++i) points[i] = points[i].value_or(0) + 60;
    EXPECT_NEAR(static_cast<double>(FindEpisode(points, {15, 3}).value_or(Episode()).begin), 20, 1);
  }
  EXPECT_LE(found, 5);
}

v1::ExplainReport ReportOnFleet(const std::vector<Scene>& scenes) {
  std::vector<Fleet::Host> hosts;
  for (const Scene& scene : scenes) hosts.push_back({absl::StrCat("target", hosts.size()), scene.Open()});
  Fleet fleet(std::move(hosts));
  return Explain({}, fleet).value();
}

Scene Host(int number, uint64_t memory_cycles = 300) {
  return Scene("pebs", absl::StrCat("db-", number)).Add({kHit, 1000, 10}).Add({kMiss, 50, memory_cycles});
}

TEST(FleetFindingsTest, AProblemOfAllHostsIsOneFindingAndTheSlowHostAnother) {
  const v1::ExplainReport report = ReportOnFleet({Host(0), Host(1, 310), Host(2, 600), Host(3, 290), Host(4)});
  ASSERT_THAT(Brief(report), ElementsAre("cache-misses db [heap] Seek 64", "slow-host db db-2 unknown 11"));
  EXPECT_EQ(report.rows(0).hosts_size(), 5);
  EXPECT_THAT(report.rows(0).command(), HasSubstr("--target target2"));
  EXPECT_THAT(report.rows(1).what(), HasSubstr("memory answers more slowly"));
  EXPECT_THAT(Brief(ReportOnFleet({Host(0), Host(1, 310), Host(2)})), ElementsAre(HasSubstr("cache-misses")));
}

TEST(FleetFindingsTest, AHostThatAFindingExplainsIsNotAlsoSlow) {
  Scene odd = Host(2);
  for (int line = 1; line <= 5; ++line) AddSharing(odd, line, 8);
  const v1::ExplainReport report = ReportOnFleet({Host(0), Host(1), odd});
  ASSERT_THAT(Brief(report), ElementsAre(HasSubstr("cache-misses"), HasSubstr("false-sharing")));
  EXPECT_THAT(report.rows(1).hosts(), ElementsAre("db-2"));
}

TEST(FleetFindingsTest, HostsWithDifferentSourcesAreAllExplained) {
  EXPECT_THAT(
      Brief(ReportOnFleet({Host(0), Scene("timer", "vm").Add({"workload=web symbol=Walk footprint=1GiB", 500})})),
      ElementsAre("cache-misses web [heap] Walk 50", "cache-misses db [heap] Seek 30"));
}

// Each second its misses take 30 million cycles for each 100 of `misses`. A CPU has 2,000 million.
Scene BusyHost(const std::string& source, uint64_t misses, double cpus, const std::string& host = "db-1") {
  return Scene(source, host).Add({kHit, 1000, 10}).Add({kMiss, misses, 300}).SetCpus("db", cpus);
}

TEST(CpuShareTest, AFindingSaysHowMuchOfTheCpuTimeItCanTake) {
  // That is 15%. With only 120 notes of the timer, the CPU time may be a fifth less.
  EXPECT_THAT(ReportOn(BusyHost("spe", 2000, 2)).rows().at(0).what(),
              EndsWith("This can take up to 19% of the workload's CPU time."));
  EXPECT_THAT(ReportOn(BusyHost("spe", 4000, 0.5)).rows().at(0).what(), HasSubstr("can take all of"));
  EXPECT_THAT(ReportOn(BusyHost("spe", 2000, 2)).notes(), IsEmpty());
}

TEST(CpuShareTest, MissesThatTakeMostOfTheLatencyButNoneOfTheTimeAreNoProblem) {
  const v1::ExplainReport report = ReportOn(BusyHost("spe", 100, 8));
  EXPECT_THAT(Brief(report), IsEmpty());
  EXPECT_THAT(report.notes(), ElementsAre(HasSubstr("Loads hardly hold up db")));
}

TEST(CpuShareTest, LoadsThatWaitInTheFillBufferHoldAWorkloadUp) {
  const auto notes = [](const char* level) {
    return ReportOn(Scene("spe").Add({absl::StrCat("hops=local tlb=hit mem=", level), 4000, 100}).SetCpus("db", 1))
        .notes_size();
  };
  EXPECT_EQ(notes("L1"), 1);
  EXPECT_EQ(notes("LFB"), 0);
}

TEST(CpuShareTest, NothingIsClaimedWithoutCountsEnoughCpuTimeOrTheWholeWorkload) {
  v1::ExplainRequest one_process;
  v1::Filter& filter = *one_process.mutable_query()->add_filters();
  filter.set_key("pid");
  filter.set_value("100");
  for (const v1::ExplainReport& report : {ReportOn(BusyHost("power", 100, 8)), ReportOn(BusyHost("spe", 100, 0.2)),
                                          ReportOn(BusyHost("spe", 100, 8), one_process)}) {
    ASSERT_THAT(Brief(report), ElementsAre("cache-misses db [heap] Seek 75"));
    EXPECT_THAT(report.rows(0).what(), Not(HasSubstr("CPU time")));
    EXPECT_THAT(report.notes(), IsEmpty());
  }
}

TEST(CpuShareTest, AFleetsFindingGoesByItsFirstHost) {
  const v1::ExplainReport report =
      ReportOnFleet({BusyHost("spe", 100, 8, "db-0"), BusyHost("spe", 2000, 2), BusyHost("spe", 1900, 4, "db-2")});
  EXPECT_THAT(report.rows().at(0).hosts(), ElementsAre("db-1", "db-2"));
  EXPECT_THAT(report.rows(0).what(), HasSubstr("up to 19%"));
  EXPECT_THAT(report.notes(), ElementsAre(HasSubstr("db-0: Loads hardly hold up db")));
}

TEST(FindingsOutputTest, NamesStayTextInCommandsAndMarkdown) {
  const v1::ExplainReport report =
      ReportOn(Scene("spe").Add({kHit, 10, 10}).Add({"workload=$(id)';<b>@you symbol=a`b mem=RAM", 50, 300}));
  ASSERT_EQ(report.rows_size(), 1);
  EXPECT_THAT(report.rows(0).command(), HasSubstr(R"(--filter 'workload=$(id)'\'';<b>@you')"));
  EXPECT_THAT(MarkdownOf(report), AllOf(HasSubstr("in `$(id)';<b>@you`:"), HasSubstr("`` a`b ``")));
}

TEST(FindingsOutputTest, GaugesAddUpAWorkloadsFindingsOfOneKind) {
  const v1::ExplainReport report = ReportOn(Scene("spe")
                                                .Add({kHit, 100, 10})
                                                .Add({kMiss, 5, 200})
                                                .Add({kMiss + std::string(" dso_daddr=[anon]"), 10, 200})
                                                .Add({kHit + std::string(" workload=web"), 400, 10}));
  const std::vector<prometheus::MetricFamily> families = FindingGauges(report);
  ASSERT_EQ(families.at(0).metric.size(), 1);
  EXPECT_EQ(families[0].metric[0].label.at(1).value, "cache-misses");
  EXPECT_DOUBLE_EQ(families[0].metric[0].gauge.value, 0.75);
  EXPECT_DOUBLE_EQ(families[1].metric.at(0).gauge.value, 0.375);
}

}  // namespace
}  // namespace memd::fixtures

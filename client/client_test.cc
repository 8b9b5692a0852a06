// What memctl prints, for files.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_split.h"
#include "client/app/time_text.h"
#include "client/doctor/plausibility.h"
#include "client/doctor/workloads.h"
#include "client/memctl_fixture.h"
#include "client/render/numbers.h"
#include "client/render/text.h"
#include "client/top/keys.h"
#include "client/top/view.h"
#include "daemon/engine/engine.h"
#include "profile/query/moment.h"
#include "profile/schema/abilities.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/recording.h"
#include "test/fixtures/simulation.h"

namespace memd {
namespace {

using fixtures::Recording;
using ::testing::AllOf, ::testing::Contains, ::testing::ContainsRegex, ::testing::Each, ::testing::Field,
    ::testing::HasSubstr, ::testing::MatchesRegex, ::testing::Not, ::testing::StartsWith;

class CliTest : public MemctlFixture {
 protected:
  // Two loads from each of these tasks, the later ones slower.
  void Record(const std::vector<std::string>& names, uint64_t data_src = fixtures::kL2Hit) {
    Recording recording;
    const fixtures::RecordWriter event = recording.AddPebsEvent();
    for (uint32_t pid = 1; pid <= names.size(); ++pid) {
      const std::string sample = event.Write(
          {.task = {pid, pid}, .time_ns = 5'000'000'000, .weight = 40ULL << 32 | (10ULL * pid), .data_src = data_src});
      recording.Add(event.Write(1, 0, perf::Comm{{pid, pid}, names[pid - 1], true}));
      recording.Add(sample + sample);
    }
    fixtures::WriteFile(path_, recording.Build());
  }
  void Simulate() { fixtures::Simulation{.cpus = 4, .seconds = 2}.WriteTo(directory_.path()); }
};

TEST_F(CliTest, CsvIsTheHeaderAndRowsAlone) {
  Record({"a", "b"});
  EXPECT_EQ(Run("report -i FILE --sort comm,MEM --format csv"), 0);
  EXPECT_THAT(out_, MatchesRegex("comm,mem,samples,weight,mean_latency,accesses,share,share_error,mean_latency_error,"
                                 "accesses_error,kept_samples\n"
                                 "b,L2,2,40,20.0,2000,66.6667,[0-9.,]+,2\na,L2,2,20,10.0,2000,33.3333,[0-9.,]+,2\n"));
  EXPECT_THAT(err_, AllOf(HasSubstr("4 records: 4 counted; 0 lost"), HasSubstr("SIMULATED DATA")));
}

TEST_F(CliTest, APlainReportHasThoseOfPerfMemsColumnsThatSaySomething) {
  Record({"a", "b"});
  EXPECT_EQ(Run("report -i FILE"), 0);
  EXPECT_THAT(out_, ContainsRegex("^SHARE +SAMPLES  LATENCY  MEM  SNOOP  TLB  LOCKED\n"
                                  "~100%  [^ ]+ +4      ~20  L2   none   hit  no\n"));
  EXPECT_EQ(Run("report -i FILE --format csv"), 0);
  EXPECT_THAT(out_, StartsWith("mem,symbol,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,samples,"));
  EXPECT_EQ(Run("report -i FILE --sort comm --limit 1 --filter mem=l2"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr("~67%"), HasSubstr("1 of 2 rows"), HasSubstr("only mem=l2")));
}

TEST_F(CliTest, JsonHasNumbersAsNumbers) {
  Record({"a"});
  EXPECT_EQ(Run("status -i FILE --format json"), 0);
  EXPECT_THAT(out_,
              AllOf(HasSubstr("\"decoded\": 2,"), HasSubstr("\"lost\": 0,"), HasSubstr("\"state\": \"finished\"")));
  EXPECT_EQ(Run("report -i FILE --sort pid --format json"), 0);
  EXPECT_THAT(out_, HasSubstr("\"rows\":[\n{\"pid\":\"1\",\"samples\":2,\"weight\":20,\"mean_latency\":10.0,"
                              "\"accesses\":2000,\"share\":100,\"share_error\":"));
}

TEST_F(CliTest, HostileNamesStayText) {
  Record({"\x1b[2J\n\xff", "=1+1", "a,\"b\""});
  EXPECT_EQ(Run("samples -i FILE --fields comm --format csv --filter pid=2 --filter pid=3"), 0);
  EXPECT_EQ(out_, "comm\n'=1+1\n'=1+1\n\"a,\"\"b\"\"\"\n\"a,\"\"b\"\"\"\n");
  for (const char* command :
       {"report -i FILE --sort comm", "samples -i FILE --format json", "top -i FILE", "watch -i FILE --sort comm"}) {
    EXPECT_EQ(Run(command), 0);
    EXPECT_THAT(out_, AllOf(HasSubstr("x1b[2J"), Not(HasSubstr("\x1b")), Not(HasSubstr("\xff")))) << command;
  }
}

TEST_F(CliTest, AMistakeGetsOneLineWithTheRemedy) {
  Record({"a"});
  const std::tuple<const char*, int, const char*> cases[] = {
      {"reprot", 2, "'reprot' is not a command; did you mean 'report'?"},
      {"-i FILE report", 2, "before its options"},
      {"report -i FILE --filter pid=1*", 2, "takes a number"},
      {"report -i FILE --filter mem!=X*", 2, "L1, LFB"},
      {"report --bogus", 2, "memctl report --help"},
      {"report --sort symbl", 2, "did you mean 'symbol'"},
      {"report -i FILE --filter mem", 2, "KEY=VALUE"},
      {"report -i FILE --filter tlb=walk", 2, "hit, l2-hit, miss"},
      {"report -i FILE --format xml", 2, "xml"},
      {"report -i FILE --limit -1", 2, "--limit"},
      {"report -i FILE --since yesterday", 2, "1h30m"},
      {"report -i FILE --since 1m --until 2m", 2, "earlier"},
      {"report -i FILE --since 2020-01-01", 2, "time of day"},
      {"top -i FILE --sort symbol", 2, "one of its columns"},
      {"diff -i FILE", 2, "two sides"},
      {"diff -i FILE --before 5m --after 1m..", 2, "13:30..13:55"},
      {"sharing -i FILE --line-size 32", 2, "64"},
      {"annotate -i FILE nothing", 1, "--sort symbol"},
      {"pause", 2, "--for 5m"},
      {"report -i /no/such/file", 1, "No such file"},
      {"status --target unix:/no/such.sock", 1, "no daemon is listening"}};
  for (const auto& [command, status, remedy] : cases) {
    EXPECT_EQ(Run(command), status) << command;
    EXPECT_EQ(out_, "");
    EXPECT_THAT(err_, AllOf(StartsWith("memctl: "), HasSubstr(remedy)));
    EXPECT_EQ(std::ranges::count(err_, '\n'), 1) << err_;
  }
}

TEST_F(CliTest, HelpAndKeysExplainThemselves) {
  EXPECT_EQ(Run("report --help"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr("--sort"), HasSubstr("--since")));
  EXPECT_EQ(Run("keys"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr("sve-pred-empty"), ContainsRegex("daddr +The data's address \\(\\*\\)")));
}

TEST_F(CliTest, WatchGivesALineOrAnObjectForEachSecond) {
  Simulate();
  EXPECT_EQ(Run("watch -i FILE"), 0);
  EXPECT_THAT(out_, ContainsRegex("^TIME +ACCESSES/s +LATENCY +L1 [^\n]*\n100.000s [^\n]*\n101.000s [^\n]*\n$"));
  EXPECT_EQ(Run("watch -i FILE --format json --count 1"), 0);
  EXPECT_EQ(std::ranges::count(out_, '\n'), 1);
  EXPECT_THAT(out_, HasSubstr("\"decoded\":4000,"));
}

TEST_F(CliTest, HazardsGiveStagesAndCausesAndSayWhatIsUnknown) {
  Record({"a"}, fixtures::kL2Hit | Bit(41));
  EXPECT_EQ(Run("hazards -i FILE --sort comm --format csv"), 0);
  EXPECT_THAT(
      out_,
      AllOf(StartsWith("comm,samples,weight,total_cycles,issue_cycles,access_cycles,blocked-addr,blocked-data,locked,"
                       "tlb-miss,share,share_error,total_mean,total_mean_error,"),
            HasSubstr("\na,2,20,80,60,20,0,2,0,0,100,")));
  EXPECT_THAT(err_, HasSubstr("cannot tell of mispredicts"));
  Simulate();
  EXPECT_EQ(Run("hazards -i FILE --filter symbol=PostingList::Seek"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr("ISSUE  TRANSLATION  EXECUTION"), ContainsRegex("tlb-miss (1[6-9]|2[0-3])%"),
                          HasSubstr("mispredict"), HasSubstr("cannot tell")));
}

TEST_F(CliTest, TopSortsSelectsAndFitsAnySize) {
  Simulate();
  const std::unique_ptr<Backend> engine = NewEngine({.path = path_});
  DebugBackend backend(*engine, "");
  TopView view(backend, {.file = path_});
  ASSERT_TRUE(view.Refresh(100).ok());
  ASSERT_TRUE(view.overview().columns().SortBy("remote"));
  view.Handle('j');
  const std::vector<Line> lines = view.Render(100, 24, /*has_colors=*/false);
  EXPECT_THAT(TextOf(lines[3]),
              AllOf(HasSubstr("*REMOTE"), HasSubstr("PEER"), HasSubstr("TLBMISS"), Not(HasSubstr("HITM"))));
  EXPECT_THAT(lines[5][0], AllOf(Field(&Span::text, StartsWith("cache ")), Field(&Span::style, Style::kSelected)));
  EXPECT_THAT(TextOf(lines[11]), StartsWith("FindEntry"));

  const std::vector<int> keys = {'0',
                                 'd',
                                 'f',
                                 'c',
                                 '\t',
                                 '1',
                                 '2',
                                 '3',
                                 '4',
                                 '5',
                                 '6',
                                 '7',
                                 '/',
                                 'e',
                                 '[',
                                 ']',
                                 '{',
                                 ' ',
                                 '?',
                                 key::kEnter,
                                 key::kEnter,
                                 key::kDown,
                                 key::kPageDown,
                                 key::kBackspace,
                                 key::kEscape,
                                 key::kRight,
                                 key::kEnd};
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    view.Handle(keys[random() % keys.size()]);
    const size_t width = random() % 150;
    const size_t height = random() % 40;
    if (view.WantsRefresh(/*is_tick=*/true)) {
      ASSERT_TRUE(view.Refresh(width).ok());
    }
    const std::vector<Line> fitted = view.Render(width, height, i % 2 == 0);
    ASSERT_EQ(fitted.size(), height);
    for (const Line& line : fitted) ASSERT_EQ(DisplayWidth(TextOf(line)), width);
  }
}

TEST_F(CliTest, TopsLatencyTabKeepsToTheFunctionThatWasDrilledInto) {
  Simulate();
  const std::unique_ptr<Backend> engine = NewEngine({.path = path_});
  DebugBackend backend(*engine, "");
  TopView view(backend, {.file = path_});
  ASSERT_TRUE(view.overview().columns().SortBy("remote"));
  for (const int pressed : std::vector<int>{0, 'j', key::kEnter, 'j', key::kEnter, 'j', key::kEnter, '3'}) {
    view.Handle(pressed);
    ASSERT_TRUE(view.Refresh(100).ok());
  }
  std::string screen;
  for (const Line& line : view.Render(100, 50, /*has_colors=*/false)) screen += TextOf(line) + "\n";
  ASSERT_EQ(Run("latency -i FILE --filter symbol=FindEntry --format json"), 0);
  const std::string samples = WithCommas(nlohmann::json::parse(out_).at("rows").at(0).at("samples"));
  EXPECT_THAT(screen,
              AllOf(HasSubstr("cache > 1200  cache > FindEntry"), ContainsRegex("\nFindEntry.* " + samples + " ")));
}

TEST_F(CliTest, MixedPeriodsAreWeighed) {
  Recording recording;
  const fixtures::RecordWriter dense = recording.AddPebsEvent();
  const fixtures::RecordWriter sparse = recording.AddEvent(
      {.type = 4, .config = 0x1CD, .period = 990'000, .sample_type = dense.attr().sample_type, .config1 = 3},
      "cpu/mem-loads/");
  for (int i = 0; i < 100; ++i) {
    recording.Add(dense.Write({.task = {1, 1}, .time_ns = 1, .weight = 20, .data_src = fixtures::kL2Hit}));
    if (i % 10 == 0)
      recording.Add(sparse.Write({.task = {2, 2}, .time_ns = 1, .weight = 100, .data_src = fixtures::kL2Hit}));
  }
  fixtures::WriteFile(path_, recording.Build());
  ASSERT_EQ(Run("report -i FILE --sort pid --limit 1 --format csv"), 0);
  EXPECT_THAT(out_, HasSubstr("\n2,10,1000,100.0,9900000,99.798"));
  ASSERT_EQ(Run("report -i FILE --sort op --format csv"), 0);
  EXPECT_THAT(out_, HasSubstr("\nload,110,3000,99.2,"));
}

TEST_F(CliTest, EachViewFitsAPageAndHasCsvAndJson) {
  fixtures::Simulation{.cpus = 4, .seconds = 2, .cache_name = std::string(300, '=')}.WriteTo(directory_.path());
  for (const std::string view :
       {"sharing", "latency", "tlb", "numa", "annotate FindEntry", "diff --before 2s..1s --after 1s.."}) {
    ASSERT_EQ(Run(view + " -i FILE"), 0) << err_;
    for (const absl::string_view line : absl::StrSplit(out_, '\n')) EXPECT_LE(line.size(), 120) << line;
    EXPECT_THAT(out_, HasSubstr("SIMULATED DATA"));
    ASSERT_EQ(Run(view + " -i FILE --format json"), 0);
    const nlohmann::json json = nlohmann::json::parse(out_);
    EXPECT_EQ(json.at("ledger").at("decoded"), 8000);
    ASSERT_EQ(Run(view + " -i FILE --format csv"), 0);
    EXPECT_EQ(std::ranges::count(out_, '\n'), 1 + json.at("rows").size()) << view;
    EXPECT_THAT(out_, Not(ContainsRegex("(\n|,)(==|'-[0-9])")));
  }
}

TEST_F(CliTest, PageFaultsShowWhatTheyCanAndSayWhatTheyCannot) {
  Recording recording;
  const fixtures::RecordWriter event =
      recording.AddEvent({.type = perf::kSoftwarePmu,
                          .config = perf::software::kPageFaults,
                          .period = 1,
                          .sample_type = Recording::kCommonFields | perf::sample::kAddr},
                         "page-faults");
  recording.Add(event.Write(1, 0, perf::Mmap{{1, 1}, 4096, 4096, 0, "[heap]"}) +
                event.Write({.time_ns = 2, .address = 4096}));
  fixtures::WriteFile(path_, recording.Build());
  for (const std::string view :
       {"sharing -i FILE", "latency -i FILE", "tlb -i FILE", "numa -i FILE", "diff FILE FILE"}) {
    EXPECT_EQ(Run(view), 1);
    EXPECT_THAT(err_, HasSubstr("(page faults) cannot tell")) << view;
  }
  EXPECT_EQ(Run("top -i FILE"), 0);
  EXPECT_THAT(out_, AllOf(ContainsRegex("HEAP +ANON +STACK"), HasSubstr("HHHH"), Not(HasSubstr("L1"))));
  EXPECT_EQ(Run("report -i FILE --format html"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr("[heap]"), Not(ContainsRegex("cannot tell|NUMA|Latency|Top fields"))));
}

TEST_F(CliTest, DiffIsAGate) {
  const fixtures::TempDir slower;
  fixtures::Simulation{.is_steady = true}.WriteTo(directory_.path());
  fixtures::Simulation{.seed = 2, .is_steady = true, .memory_latency = 2}.WriteTo(slower.path());
  const std::string sides = "diff -i FILE --against " + slower / "simulated.data";
  EXPECT_EQ(Run(sides + " --fail-above 10%"), 3);
  EXPECT_THAT(err_, HasSubstr("above --fail-above"));
  EXPECT_EQ(Run(sides + " --fail-above 50"), 0);
  EXPECT_EQ(Run("diff " + slower / "simulated.data" + " FILE --fail-above 0%"), 0);
  EXPECT_EQ(Run(sides + " --fail-above 10% --since 5ms"), 1);
}

TEST(TimeTextTest, TakesWhatPeopleType) {
  const absl::TimeZone zone = absl::FixedTimeZone(3600);
  const absl::Time now = absl::FromCivil(absl::CivilSecond(2027, 3, 2, 12, 0, 0), zone);
  const std::pair<const char*, absl::Duration> cases[] = {{"90s", absl::Seconds(90)},
                                                          {" 1H 30m ", absl::Minutes(90)},
                                                          {"2d", absl::Hours(48)},
                                                          {"5min", absl::Minutes(5)},
                                                          {"30mins", absl::Minutes(30)},
                                                          {"5 minutes ago", absl::Minutes(5)},
                                                          {"1hr, 30 secs", absl::Seconds(3630)},
                                                          {"1 hour and 5 min", absl::Minutes(65)},
                                                          {"1.5days", absl::Hours(36)},
                                                          {"1w", absl::Hours(168)},
                                                          {"250ms", absl::Milliseconds(250)},
                                                          {"now", {}},
                                                          {"03:10", absl::Minutes(530)},
                                                          {"13:00:30", absl::Hours(23) - absl::Seconds(30)},
                                                          {"2027-03-01", absl::Hours(36)},
                                                          {"2027-03-02 11:00", absl::Hours(1)},
                                                          {"2027-03-02T10:00:00Z", absl::Hours(1)},
                                                          {"2027-03-02 10:00 utc", absl::Hours(1)},
                                                          {"2027-03-02T12:00+03:00", absl::Hours(2)}};
  for (const auto& [text, ago] : cases)
    EXPECT_EQ(now - Resolve(ParseMoment(text, now, zone).value(), now, {}), ago) << text;
  for (const char* wrong :
       {"5", "-5m", "inf", "25:00", "soon", "", "1mo", "1month", "1h30", "1,5h", "1 000s", "1e3s", "5minz", "9999999w"})
    EXPECT_FALSE(ParseMoment(wrong, now, zone).ok()) << wrong;
}

// What a PMU says of each workload: "mem,hops,snoop,tlb", at a latency.
v1::Answer SelfTestAnswer(const std::vector<std::tuple<const char*, const char*, int>>& seen) {
  v1::Answer answer;
  answer.mutable_summary()->mutable_source()->set_kind("spe");
  FillAbilities(*answer.mutable_summary()->mutable_source());
  *answer.mutable_summary()->mutable_keys() = SelfTestQuery(0).keys();
  for (const auto& [workload, values, latency] : seen) {
    v1::Row& row = *answer.add_rows();
    for (const absl::string_view value :
         absl::StrSplit(std::string(workload) + ",1,load,memctl,[anon],4K," + values, ','))
      row.add_values(std::string(value));
    v1::Measures& measures = *row.mutable_measures();
    measures.set_samples(100);
    measures.set_timed_samples(100);
    measures.set_accesses(100);
    measures.set_weight(uint64_t{100} * latency);
    measures.set_scaled_weight(measures.weight());
  }
  return answer;
}

TEST(PlausibilityTest, PassesSoundHardwareAndCatchesAWrongTable) {
  using enum Finding::Verdict;
  const auto judge = [](const char* cached, const char* far, int far_latency) {
    return JudgePlausibility(SelfTestAnswer({{workloads::kCacheResident, cached, 4},
                                             {workloads::kDramBound, far, far_latency},
                                             {workloads::kTlbBound, "L2,local,none,miss", 60},
                                             {workloads::kFalselyShared, "L2,local,peer,hit", 90}}),
                             absl::Seconds(1));
  };
  const auto problem_in = [](const char* check) {
    return Contains(AllOf(Field(&Finding::check, check), Field(&Finding::verdict, kProblem)));
  };
  EXPECT_THAT(judge("L1,local,none,hit", "RAM,local,none,hit", 300), Each(Field(&Finding::verdict, kOk)));
  EXPECT_THAT(judge("L2,local,peer,hit", "RAM,local,none,hit", 300), problem_in(workloads::kCacheResident));
  EXPECT_THAT(judge("L1,local,none,hit", "L1,local,none,hit", 300), problem_in(workloads::kDramBound));
  EXPECT_THAT(judge("L1,local,none,hit", "RAM,local,none,hit", 5), problem_in("latency"));
  EXPECT_THAT(JudgePlausibility(SelfTestAnswer({}), absl::Seconds(1)), problem_in(workloads::kTlbBound));
}

}  // namespace
}  // namespace memd

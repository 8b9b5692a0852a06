// What memctl prints, for files.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_split.h"
#include "client/app/cli.h"
#include "client/app/time_text.h"
#include "client/doctor/plausibility.h"
#include "client/doctor/workloads.h"
#include "client/render/text.h"
#include "client/top/keys.h"
#include "client/top/view.h"
#include "daemon/engine/engine.h"
#include "profile/query/moment.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/recording.h"
#include "test/fixtures/simulation.h"

namespace memd {
namespace {

using fixtures::Recording;
using ::testing::AllOf, ::testing::Contains, ::testing::ContainsRegex, ::testing::Each, ::testing::Field,
    ::testing::HasSubstr, ::testing::Not, ::testing::StartsWith;

class CliTest : public ::testing::Test {
 protected:
  // Returns the exit status. FILE stands for the recording.
  int Run(const std::string& command_line) {
    const std::vector<std::string> words = absl::StrSplit("memctl " + command_line, ' ', absl::SkipEmpty());
    std::vector<const char*> arguments;
    for (const std::string& word : words) arguments.push_back(word == "FILE" ? path_.c_str() : word.c_str());
    std::array<char*, 2> texts{};
    std::array<size_t, 2> sizes{};
    const std::array<std::FILE*, 2> files = {open_memstream(texts.data(), sizes.data()),
                                             open_memstream(&texts[1], &sizes[1])};
    Console console(files[0], files[1]);
    const int status = RunMemctl(static_cast<int>(arguments.size()), arguments.data(), console);
    for (const size_t i : {0, 1}) {
      std::fclose(files[i]);
      (i == 0 ? out_ : err_) = texts[i];
      std::free(texts[i]);
    }
    return status;
  }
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

  const fixtures::TempDir directory_;
  const std::string path_ = directory_ / "simulated.data";
  std::string out_;
  std::string err_;
};

TEST_F(CliTest, CsvIsTheHeaderAndRowsAlone) {
  Record({"a", "b"});
  EXPECT_EQ(Run("report -i FILE --sort comm,MEM --format csv"), 0);
  EXPECT_EQ(out_, "comm,mem,samples,weight,mean_latency,accesses\nb,L2,2,40,20.0,2000\na,L2,2,20,10.0,2000\n");
  EXPECT_THAT(err_, AllOf(HasSubstr("4 records: 4 counted; 0 lost"), HasSubstr("SIMULATED DATA")));
}

TEST_F(CliTest, APlainReportHasPerfMemsColumns) {
  Record({"a", "b"});
  EXPECT_EQ(Run("report -i FILE"), 0);
  EXPECT_THAT(
      out_, StartsWith("  SHARE  SAMPLES  LATENCY  MEM  SYMBOL   DSO      SYMBOL_DADDR  DSO_DADDR  SNOOP  TLB  LOCKED\n"
                       "100.00%        4     15.0  L2   unknown  unknown  unknown       unknown    none   hit  no\n"));
  EXPECT_EQ(Run("report -i FILE --sort comm --limit 1 --filter mem=l2"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr("66.67%"), HasSubstr("1 of 2 rows"), HasSubstr("only mem=l2")));
}

TEST_F(CliTest, JsonHasNumbersAsNumbers) {
  Record({"a"});
  EXPECT_EQ(Run("status -i FILE --format json"), 0);
  EXPECT_THAT(out_,
              AllOf(HasSubstr("\"decoded\": 2,"), HasSubstr("\"lost\": 0,"), HasSubstr("\"state\": \"finished\"")));
  EXPECT_EQ(Run("report -i FILE --sort pid --format json"), 0);
  EXPECT_THAT(
      out_,
      HasSubstr(
          "\"rows\":[\n{\"pid\":\"1\",\"samples\":2,\"weight\":20,\"mean_latency\":10.0,\"accesses\":2000}\n]}\n"));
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
      {"", 2, "name a command"},
      {"reprot", 2, "'reprot' is not a command"},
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
  EXPECT_THAT(out_, ContainsRegex("^TIME +SAMPLES +LOST +LATENCY +L1 [^\n]*\n100.000s [^\n]*\n101.000s [^\n]*\n$"));
  EXPECT_EQ(Run("watch -i FILE --format json --count 1"), 0);
  EXPECT_EQ(std::ranges::count(out_, '\n'), 1);
  EXPECT_THAT(out_, HasSubstr("\"decoded\":4000,"));
}

TEST_F(CliTest, HazardsGiveStagesAndCausesAndSayWhatIsUnknown) {
  Record({"a"}, fixtures::kL2Hit | Bit(41));
  EXPECT_EQ(Run("hazards -i FILE --sort comm --format csv"), 0);
  EXPECT_EQ(out_,
            "comm,samples,weight,total_cycles,issue_cycles,access_cycles,blocked-addr,blocked-data,locked,tlb-miss\na,"
            "2,20,80,60,20,0,2,0,0\n");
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
  TopView view(backend, {}, /*is_daemon=*/false);
  ASSERT_TRUE(view.Refresh(100).ok());
  ASSERT_TRUE(view.overview().SortBy("remote"));
  view.Handle('j');
  const std::vector<Line> lines = view.Render(100, 24, /*has_colors=*/false);
  EXPECT_THAT(TextOf(lines[5]),
              AllOf(HasSubstr("*REMOTE"), HasSubstr("PEER"), HasSubstr("TLBMISS"), Not(HasSubstr("HITM"))));
  EXPECT_THAT(lines[7][0], AllOf(Field(&Span::text, StartsWith("cache ")), Field(&Span::style, Style::kSelected)));
  EXPECT_THAT(TextOf(lines[13]), StartsWith("FindEntry"));

  const std::vector<int> keys = {'1',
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

TEST_F(CliTest, EachViewFitsAPageAndHasCsvAndJson) {
  fixtures::Simulation{.cpus = 4, .seconds = 2, .cache_name = std::string(300, '=')}.WriteTo(directory_.path());
  for (const std::string view :
       {"sharing", "latency", "tlb", "numa", "annotate FindEntry", "diff --before 2s..1s --after 1s.."}) {
    ASSERT_EQ(Run(view + " -i FILE"), 0) << err_;
    for (const absl::string_view line : absl::StrSplit(out_, '\n')) EXPECT_LE(line.size(), 100) << line;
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
  EXPECT_THAT(out_, AllOf(HasSubstr("[heap]"), HasSubstr("cannot tell")));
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
  for (const char* wrong : {"5", "-5m", "inf", "25:00", "soon"})
    EXPECT_FALSE(ParseMoment(wrong, now, zone).ok()) << wrong;
}

// What a PMU says of each workload: "mem,hops,snoop,tlb", at a latency.
v1::Answer SelfTestAnswer(const std::vector<std::tuple<const char*, const char*, int>>& seen) {
  v1::Answer answer;
  answer.mutable_summary()->mutable_source()->set_kind("spe");
  for (const auto& [workload, values, latency] : seen) {
    v1::Row& row = *answer.add_rows();
    for (const absl::string_view value : absl::StrSplit(std::string(workload) + ",memctl," + values, ','))
      row.add_values(std::string(value));
    v1::Measures& measures = *row.mutable_measures();
    measures.set_samples(100);
    measures.set_timed_samples(100);
    measures.set_accesses(100);
    measures.set_weight(uint64_t{100} * latency);
  }
  return answer;
}

TEST(PlausibilityTest, PassesSoundHardwareAndCatchesAWrongTable) {
  using enum Finding::Verdict;
  const auto judge = [](const char* cached, const char* far, int far_latency) {
    return JudgePlausibility(SelfTestAnswer({{workloads::kCacheResident, cached, 4},
                                             {workloads::kDramBound, far, far_latency},
                                             {workloads::kTlbBound, "L2,local,none,miss", 60},
                                             {workloads::kFalselyShared, "L2,local,peer,hit", 90}}));
  };
  const auto problem_in = [](const char* check) {
    return Contains(AllOf(Field(&Finding::check, check), Field(&Finding::verdict, kProblem)));
  };
  EXPECT_THAT(judge("L1,local,none,hit", "RAM,local,none,hit", 300), Each(Field(&Finding::verdict, kOk)));
  EXPECT_THAT(judge("L2,local,peer,hit", "RAM,local,none,hit", 300), problem_in(workloads::kCacheResident));
  EXPECT_THAT(judge("L1,local,none,hit", "L1,local,none,hit", 300), problem_in(workloads::kDramBound));
  EXPECT_THAT(judge("L1,local,none,hit", "RAM,local,none,hit", 5), problem_in("latency"));
  EXPECT_THAT(JudgePlausibility(SelfTestAnswer({})), problem_in(workloads::kTlbBound));
}

}  // namespace
}  // namespace memd

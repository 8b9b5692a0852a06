// What a new user meets first: help, filters, and tables that fit.

#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_split.h"
#include "base/times.h"
#include "client/memctl_fixture.h"
#include "client/render/rows.h"
#include "client/render/text.h"
#include "client/top/drill_down.h"
#include "client/views/answer_columns.h"
#include "client/views/spikes.h"
#include "profile/query/name_filter.h"
#include "test/fixtures/simulation.h"

namespace memd {
namespace {

using ::testing::AllOf, ::testing::ContainsRegex, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::Not;

class ScreensTest : public MemctlFixture {
 protected:
  using Counts = std::map<std::string, uint64_t>;

  ScreensTest() { fixtures::Simulation{.cpus = 2, .seconds = 3}.WriteTo(directory_.path()); }

  std::string Snapshot() {
    std::string path = directory_ / "saved.memd";
    EXPECT_EQ(Run("snapshot -i FILE -o " + path), 0) << err_;
    return path;
  }
  Counts SamplesBy(const std::string& key, const std::string& options) {
    EXPECT_EQ(Run("report --format json --sort " + key + " " + options), 0) << err_;
    const nlohmann::json answer = nlohmann::json::parse(out_);
    Counts counts;
    for (const nlohmann::json& row : answer.at("rows")) counts[row.at(key)] = row.at("samples");
    return counts;
  }
  void ExpectLinesWithin(size_t width) const {
    for (const absl::string_view line : absl::StrSplit(out_, '\n')) EXPECT_LE(DisplayWidth(line), width) << line;
  }
};

TEST_F(ScreensTest, ASnapshotGoesWhereALinkLeadsEvenIfNothingIsThereYet) {
  std::filesystem::create_symlink("latest", directory_ / "saved.memd");
  std::filesystem::create_symlink("new.memd", directory_ / "latest");
  EXPECT_TRUE(std::filesystem::is_symlink(Snapshot()));
  EXPECT_EQ(SamplesBy("comm", "-i " + directory_ / "new.memd"), SamplesBy("comm", "-i FILE"));
}

TEST_F(ScreensTest, HelpListsCommandsByJobAndFitsEightyColumns) {
  EXPECT_EQ(Run(""), 2);
  EXPECT_THAT(out_, ContainsRegex("Find what is wrong\n.*  top .*Save and export\n  samples "));
  ExpectLinesWithin(80);
  for (const std::string command : {"report", "watch", "samples", "top"}) {
    EXPECT_EQ(Run(command + " --help"), 0);
    ExpectLinesWithin(80);
  }
}

TEST_F(ScreensTest, PatternsAndNegationSplitTheSamples) {
  for (const std::string& input : {"-i " + path_, "-i " + Snapshot()}) {
    for (const auto& [key, pattern, part] : {std::tuple("symbol", "*List::S*", "List::S"), {"mem", "l*", "L"}}) {
      Counts inside;
      Counts outside;
      for (const auto& [value, samples] : SamplesBy(key, input))
        (value.find(part) == std::string::npos ? outside : inside)[value] = samples;
      ASSERT_FALSE(inside.empty() || outside.empty());
      EXPECT_EQ(SamplesBy(key, input + " -f " + key + "=" + pattern), inside);
      EXPECT_EQ(SamplesBy(key, input + " -f " + key + "!=" + pattern), outside);
    }
    // It brings in no branches.
    EXPECT_EQ(SamplesBy("op", input + " -f op!=store"), SamplesBy("op", input + " -f op=load"));
    EXPECT_EQ(SamplesBy("comm", input + " -f comm=c* -f comm!=cache"), SamplesBy("comm", input + " -f comm=checkout"));
  }
}

TEST_F(ScreensTest, AFilterThatMatchesNothingSaysSoWithTheNearestNames) {
  for (const std::string command : {"report", "top", "samples", "watch", "latency", "report --format csv"}) {
    Run(command + " -i FILE -f symbol=fnidentry");
    EXPECT_THAT(err_, HasSubstr("no sample matches symbol=fnidentry; did you mean FindEntry?")) << command;
    Run(command + " -i FILE -f symbol=FindEntry");
    EXPECT_THAT(err_, Not(HasSubstr("no sample"))) << command;
  }
  EXPECT_EQ(Run("report -i FILE -f mem=L1 -f comm=zzzz"), 0);
  EXPECT_THAT(err_,
              AllOf(HasSubstr("no sample matches comm=zzzz; the "), HasSubstr("checkout"), Not(HasSubstr("mem="))));
  EXPECT_EQ(Run("report -i FILE -f symbol=FindEntry -f comm=checkout"), 0);
  EXPECT_THAT(err_, HasSubstr("no sample matches all of symbol=FindEntry comm=checkout"));
}

TEST_F(ScreensTest, WindowsAnswerByTimeAndOfferACommandForKeysTheyLack) {
  const std::string input = "-i " + Snapshot();
  Counts by_second;
  for (const auto& [time, samples] : SamplesBy("time", "-i FILE -f mem=RAM"))
    by_second[time.substr(0, time.find('.')) + ".000000000"] += samples;
  ASSERT_EQ(by_second.size(), 3);
  EXPECT_EQ(SamplesBy("time", input + " -f mem=RAM"), by_second);

  EXPECT_EQ(Run("report -s comm,daddr,period " + input), 1);
  const std::string remedy = "report " + input + " --sort comm,data";
  EXPECT_THAT(err_, HasSubstr("`memctl " + remedy + "`"));
  EXPECT_EQ(Run(remedy), 0);
}

TEST_F(ScreensTest, TablesFitAPipeUnlessWide) {
  const std::string name(200, 'x');
  fixtures::Simulation{.cpus = 2, .seconds = 1, .cache_name = name}.WriteTo(directory_.path());
  for (const std::string command : {"report -s comm,symbol,dso", "samples", "watch -s comm", "hazards -s comm"}) {
    ASSERT_EQ(Run(command + " -i FILE"), 0);
    ExpectLinesWithin(120);
    ASSERT_EQ(Run(command + " -i FILE --wide"), 0);
    EXPECT_THAT(out_, AllOf(HasSubstr(name), Not(HasSubstr("--wide")))) << command;
  }
  ASSERT_EQ(Run("report -i FILE -s comm"), 0);
  EXPECT_THAT(out_, HasSubstr("--wide prints whole names"));
}

TEST(DrillDownTest, GoesFromWorkloadsToFieldsOrWhereTheLowerListLeads) {
  DrillDown path(/*has_many_hosts=*/false);
  std::vector<absl::string_view> titles = {path.upper().title};
  while (path.Descend({}, "")) titles.push_back(path.upper().title);
  EXPECT_THAT(titles, ElementsAre("WORKLOAD", "PROCESS", "FUNCTION", "DATA", "FIELD"));
  while (!path.steps().empty()) path.Ascend();

  path.ToggleLower(kCallers);
  ASSERT_TRUE(path.Descend({"db"}, "db"));
  ASSERT_TRUE(path.Descend({"Compact"}, "Compact"));
  EXPECT_EQ(&path.upper(), &kFunctions);
  v1::QueryRequest query;
  path.Apply(/*only_tasks=*/false, query);
  ASSERT_EQ(query.filters_size(), 2);
  EXPECT_EQ(FilterText(query.filters(1)), "caller=Compact");
  EXPECT_EQ(path.PathText(/*only_tasks=*/true), "db");
}

TEST(SpikesTest, BlameTheWorkloadThatRoseAndIgnoreNoise) {
  // Each second has these samples of `db` and `batch`.
  const auto spikes_of = [](const std::vector<std::pair<int, int>>& seconds) {
    std::vector<TimeSlice> slices;
    Measures whole;
    for (const auto& [db, batch] : seconds) {
      TimeSlice& slice = slices.emplace_back();
      *slice.summary.mutable_covered() = ToProto(absl::Seconds(1));
      for (int i = 0; i < db + batch; ++i) {
        slice.workloads[i < db ? "db" : "batch"] += Measures::OfSample(100, 10);
        slice.total += Measures::OfSample(100, 10);
      }
      whole += slice.total;
    }
    return FindSpikes(slices, whole, 3);
  };
  // `db` is the larger even at the peak, but `batch` is what rose.
  const std::vector<Spike> spikes =
      spikes_of({{400, 0}, {400, 0}, {700, 600}, {700, 500}, {400, 0}, {400, 0}, {400, 0}});
  ASSERT_EQ(spikes.size(), 1);
  EXPECT_EQ(spikes[0].workload, "batch");
  EXPECT_NEAR(spikes[0].percent_of_rise, 100 * 1100.0 / 1700, 0.01);
  EXPECT_EQ(std::tuple(spikes[0].first_slice, spikes[0].peak_slice, spikes[0].last_slice), std::tuple(2, 2, 3));
  EXPECT_TRUE(spikes_of({{2, 0}, {1, 0}, {8, 0}, {2, 0}, {0, 0}, {3, 0}}).empty());
}

TEST_F(ScreensTest, FindingsLeadTopAndThePage) {
  ASSERT_EQ(Run("top -i FILE"), 0);
  EXPECT_THAT(out_, ContainsRegex("^[^\n]*\nFALSE SHARING on g_stats in checkout: [0-9]+% of its latency"));
  ASSERT_EQ(Run("report -i FILE --format html"), 0);
  EXPECT_EQ(out_.find("<h2>"), out_.find("<h2>Findings"));
  EXPECT_THAT(out_, ContainsRegex("<pre>[^<]*memctl [^<]* -i " + path_));
}

TEST_F(ScreensTest, ThePagesTimelineHasRoundTimesAndNamesWorkloads) {
  ASSERT_EQ(Run("report -i FILE --format html"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr(">101.000s</text>"), HasSubstr(">101.500s</text>"), HasSubstr("by workload"),
                          HasSubstr("</i>checkout</span>"), Not(HasSubstr("cannot tell"))));
}

TEST(TextTableTest, DropsSpareColumnsThenCutsNamesAndKeepsTheEndsThatMatter) {
  using enum Heading::Cut;
  std::vector<std::string> lines;
  const auto table = NewTextTable({{.name = "n", .is_number = true, .spare = 1},
                                   {.name = "mem", .hide_if_unknown = true},
                                   {.name = "function", .cut = kFunction},
                                   {.name = "code", .cut = kLast}},
                                  40, [&](const std::string& line) { lines.push_back(line); });
  table->Flush();
  table->Add(
      std::vector<std::string>{"1", "unknown", "int outer::inner::Table::Find<int>(int)", "mov rax, [rbx+rcx*8+64]"});
  table->Flush();
  EXPECT_THAT(lines, ElementsAre("FUNCTION         CODE", "~ble::Find<int>  mov rax, [rbx+rcx*8+64]"));
}

TEST(TimeCellTest, GivesATimeOfDayOrARecordingsSeconds) {
  EXPECT_THAT(TimeCell("1798905083.044121248", 6), ::testing::MatchesRegex("..:..:23\\.044121"));
  EXPECT_EQ(TimeCell("100.044121248", 6), "100.044121s");
  EXPECT_EQ(TimeCell("unknown", 6), "unknown");
}

TEST(NameFilterTest, TellsWildcardsFromPointersAndIgnoresParameters) {
  const auto allows = [](const char* pattern, const char* symbol) {
    v1::Filter filter;
    filter.set_pattern(pattern);
    NameFilter names;
    names.Add(filter);
    return names.Allows(*KeyNamed("symbol"), symbol);
  };
  EXPECT_TRUE(allows("f(char*)", "_Z1fPc"));
  EXPECT_FALSE(allows("f(char*)", "_Z1fPci"));
  EXPECT_TRUE(allows("*(char*)", "_Z1fPc"));
  EXPECT_TRUE(allows("_Z1f*", "_Z1fPc"));
  EXPECT_FALSE(allows("*char*", "_Z1fPc"));
  EXPECT_FALSE(allows("A::operator*", "A::operator+"));
  EXPECT_TRUE(allows("*memset*", "__memset_avx2"));
  EXPECT_FALSE(allows("ab*ba", "aba"));
  EXPECT_FALSE(allows("*n*", "unknown"));
}

}  // namespace
}  // namespace memd

#include "profile/export/counters.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "test/fixtures/windows.h"

namespace memd::fixtures {
namespace {

// Each counter, by its name and labels.
std::map<std::string, double> ValuesOf(const ProfileCounters& counters, const std::string& name = "") {
  std::map<std::string, double> values;
  for (const prometheus::MetricFamily& family : counters.Families()) {
    for (const prometheus::ClientMetric& metric : family.metric) {
      std::string series = family.name;
      for (const auto& label : metric.label) absl::StrAppend(&series, " ", label.value);
      if (series.starts_with(name)) values[series] = metric.counter.value;
    }
  }
  return values;
}

TEST(ProfileCountersTest, ManyWorkloadsMakeFewSeriesThatLoseNothingAndNeverFall) {
  ProfileCounters counters(32);
  std::map<std::string, double> before;
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    counters.Add(Load{.samples = 5000, .workloads = 400, .seed = seed}.Second());
    std::map<std::string, double> now = ValuesOf(counters);
    for (const auto& [series, value] : before) ASSERT_GE(now[series], value) << series;
    before = now;
  }
  EXPECT_LT(before.size(), 1400);
  const auto samples = ValuesOf(counters, "memd_workload_samples_total");
  EXPECT_THAT(samples.size(), testing::AllOf(testing::Gt(24), testing::Le(33)));
  double total = 0;
  for (const auto& [series, value] : samples) total += value;
  EXPECT_EQ(total, 50'000);
}

TEST(ProfileCountersTest, AnIdleWorkloadExpiresAndGoesOnIfItSoonReturns) {
  ProfileCounters counters(32);
  const Window busy = Load{.workloads = 1}.Second();
  const auto idle_terms = [&](int terms) {
    for (int64_t i = 0; i < terms * ProfileCounters::kTermSeconds; ++i) counters.Add(Window::OfSecond(kMidnight));
  };
  const auto samples = [&] { return ValuesOf(counters, "memd_workload_samples_total"); };
  counters.Add(busy);
  idle_terms(1);
  EXPECT_THAT(samples(), testing::ElementsAre(testing::Pair(testing::_, 10)));
  idle_terms(1);
  EXPECT_THAT(samples(), testing::IsEmpty());
  counters.Add(busy);
  EXPECT_THAT(samples(), testing::ElementsAre(testing::Pair(testing::_, 20)));
}

// A shell script has filled every place, on a host that was idle otherwise.
SeriesChoice FullOfCommands() {
  SeriesChoice choice(3);
  for (const char* command : {"cut", "head", "sleep"}) choice.Observe({{command, 5}}, /*has_room=*/true);
  return choice;
}

TEST(SeriesChoiceTest, CostlyWorkloadsReplaceShortCommandsWithinSeconds) {
  for (const bool has_room : {true, false}) {
    SeriesChoice choice = FullOfCommands();
    for (int second = 0; second < 3; ++second) choice.Observe({{"redis", 900}, {"java", 100}, {"sleep", 1}}, has_room);
    for (const char* name : {"redis", "java", "sleep"}) EXPECT_TRUE(choice.Has(name)) << name;
    for (const char* name : {"cut", "head"}) EXPECT_FALSE(choice.Has(name)) << name;
  }
}

TEST(SeriesChoiceTest, NeitherOneShortBurstNorAnEqualReplacesAMember) {
  SeriesChoice choice = FullOfCommands();
  choice.Observe({{"burst", 1000}}, /*has_room=*/true);
  for (int second = 0; second < 300; ++second)
    choice.Observe({{"cut", 5}, {"head", 5}, {"sleep", 5}, {"tail", 10}}, /*has_room=*/true);
  for (const char* name : {"cut", "head", "sleep"}) EXPECT_TRUE(choice.Has(name)) << name;
}

TEST(SeriesChoiceTest, ACrowdOfOutsidersDoesNotHideACostlyOne) {
  SeriesChoice choice = FullOfCommands();
  for (int i = 0; i < 3000; ++i) choice.Observe({{absl::StrCat("job", i), 1}}, /*has_room=*/true);
  for (int second = 0; second < 4; ++second) choice.Observe({{"redis", 900}}, /*has_room=*/true);
  EXPECT_TRUE(choice.Has("redis"));
}

}  // namespace
}  // namespace memd::fixtures

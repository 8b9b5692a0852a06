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

TEST(RosterTest, ACostlyNewcomerTakesAKeptPlaceAtOnceOrTheCheapestOneLater) {
  SeriesChoice roster(4);
  roster.Observe({{"a", 1000}, {"b", 500}, {"c", 2}, {"d", 1}}, /*has_room=*/true);
  EXPECT_FALSE(roster.Has("d"));
  roster.Observe({{"e", 900}, {"f", 800}}, /*has_room=*/true);
  EXPECT_TRUE(roster.Has("e"));
  EXPECT_FALSE(roster.Has("f"));
  roster.Review();
  for (const char* name : {"a", "b", "e", "f"}) EXPECT_TRUE(roster.Has(name)) << name;
  EXPECT_FALSE(roster.Has("c"));
}

}  // namespace
}  // namespace memd::fixtures

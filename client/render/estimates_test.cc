#include "client/render/estimates.h"

#include <gmock/gmock.h>

namespace memd {
namespace {

TEST(EstimatesTest, AShareHasNoDigitBelowItsMargin) {
  EXPECT_EQ(ShareText(Estimate{25.946, 0.04}), "25.95%");
  EXPECT_EQ(ShareText(Estimate{25.946, 0.4}), "25.9%");
  EXPECT_EQ(ShareText(Estimate{25.946, 4}), "26%");
  EXPECT_EQ(ShareText(Estimate{25.946, 14}), "~26%");
  EXPECT_EQ(ShareText(Estimate{25.946, 0.04}, /*max_decimals=*/1), "25.9%");
  EXPECT_EQ(ShareText(std::nullopt), "");
  EXPECT_EQ(MarginText({25.946, 0.31}), PlusMinus() + "0.4");
  EXPECT_EQ(MarginText({25.946, 0.3}), PlusMinus() + "0.3");
}

TEST(EstimatesTest, OneSampleIsNeverShownToTwoDecimals) {
  const Measures one = Measures::OfSample(1000, 50);
  Measures all = one;
  for (int doubling = 0; doubling < 30; ++doubling) {
    const Estimate share = one.CostShare(all);
    EXPECT_THAT(ShareText(share), testing::MatchesRegex("~[0-9]+%|100%|<[0-9]+(\\.[0-9])?%")) << all.samples;
    EXPECT_EQ(IsOnlyBound(share), ShareText(share).starts_with('<'));
    all += Measures(all);
  }
  EXPECT_EQ(MeanText(Measures::OfSample(1000, 176).MeanLatency()), "~200");
}

TEST(EstimatesTest, MeansCountsAndTimesAreRoundedToTheirMargins) {
  EXPECT_EQ(MeanText(Estimate{176.34, 0.2}), "176.3");
  EXPECT_EQ(MeanText(Estimate{176.34, 2}), "176");
  EXPECT_EQ(MeanText(Estimate{176.34, 30}), "180");
  EXPECT_EQ(CountText({1'234'567, 100}), "1.23M");
  EXPECT_EQ(CountText({1'234'567, 200'000}), "1.2M");
  EXPECT_EQ(CountText({999'700, 5'000}), "1.00M");
  EXPECT_EQ(CountText({7, 6}), "~7");
  EXPECT_EQ(CountText({0, 3}), "0");
  EXPECT_EQ(CpuTimeText({343e6, 20e6}), "340ms");
  EXPECT_EQ(CpuTimeText({4e6, 19e6}), "~4ms");
  EXPECT_EQ(CpuTimeText({12345e9, 1e9}), "12300s");
}

TEST(EstimatesTest, ScaledUpSamplesAreMarked) {
  Measures row = Measures::OfSample(1000, 50);
  EXPECT_EQ(SamplesText(row), "1");
  row.ScaleUp(1234);
  EXPECT_EQ(SamplesText(row), "~1,000");
}

}  // namespace
}  // namespace memd

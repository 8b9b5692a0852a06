#include "profile/schema/measures.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

constexpr uint64_t kNoLatency = ~uint64_t{0};

Measures Repeated(int count, uint64_t period, uint64_t latency) {
  Measures sum;
  for (int i = 0; i < count; ++i) sum += Measures::OfSample(period, latency);
  return sum;
}

TEST(MeasuresTest, AMeanAndAShareAllowForEachSamplesPeriod) {
  const Measures heavy = Repeated(2, 100'000, 100);
  const Measures whole = (Repeated(900, 1, 10) += heavy) += Repeated(50, 7, kNoLatency);
  EXPECT_NEAR(whole.MeanLatency()->value, (2e7 + 9000) / 200'900, 1e-9);
  EXPECT_NEAR(heavy.CostShare(whole).value, 100 * 2e7 / (2e7 + 9000), 1e-9);
  EXPECT_FALSE(Repeated(1, 1, kNoLatency).MeanLatency());
}

TEST(MeasuresTest, OneSampleSupportsNoDigit) {
  const Measures one = Repeated(1, 1000, 50);
  const Estimate share = one.CostShare(Repeated(1000, 1000, 50));
  EXPECT_GT(share.margin, share.value);
  EXPECT_GT(one.CostShare(one).margin, 50);
  EXPECT_GT(one.MeanLatency()->margin, 50);
  EXPECT_EQ(one.AccessPairs(), 0);
}

TEST(MeasuresTest, ScalingUpASampleIsLikeALongerPeriod) {
  Measures scaled = Measures::OfSample(10, 7);
  scaled.ScaleUp(5);
  const Measures longer = Measures::OfSample(50, 7);
  EXPECT_EQ(std::tuple(scaled.samples, scaled.kept_samples(), scaled.scaled_weight), std::tuple(5, 1, 350));
  EXPECT_EQ(scaled.cycles_variance, longer.cycles_variance);
  EXPECT_EQ(scaled.timed_cycles_covariance, longer.timed_cycles_covariance);
}

TEST(MeasuresTest, MarginsHoldTheTruthNineteenTimesInTwenty) {
  std::mt19937_64 random(1);
  for (const int samples : {20, 200, 2000}) {
    int held = 0;
    for (int trial = 0; trial < 200; ++trial) {
      Measures part;
      Measures whole;
      for (int i = 0; i < samples; ++i) {
        const Measures sample = Measures::OfSample(100 + random() % 200, 10 + random() % 81);
        whole += sample;
        if (random() % 10 == 0) part += sample;
      }
      const Estimate share = part.AccessShare(whole);
      const Estimate mean = *whole.MeanLatency();
      held += (std::abs(share.value - 10) <= share.margin ? 1 : 0) + (std::abs(mean.value - 50) <= mean.margin ? 1 : 0);
      // They are not just wide.
      ASSERT_LT(share.margin * std::sqrt(samples), 130);
    }
    EXPECT_GE(held, 374) << samples;
  }
}

TEST(MeasuresTest, ThoseOfVersion03GetTheErrorsOfEqualSamples) {
  const Measures measures = Repeated(40, 1000, 30);
  v1::Measures old = ToProto(measures);
  old.clear_errors();
  old.clear_timed_accesses();
  EXPECT_EQ(FromProto(old).MeanLatency()->value, 30);
  EXPECT_NEAR(FromProto(old).Accesses().margin, measures.Accesses().margin, 1e-6);
}

}  // namespace
}  // namespace memd

#include "client/doctor/slowdown.h"

#include <gmock/gmock.h>

namespace memd {
namespace {

TEST(SlowdownTest, ScalesTheMedianToTheDefaultRateAndIgnoresOutliers) {
  const Slowdown slowdown{.thread_name = "",
                          .workload = "chase",
                          .ratios = {3, 1.08, 1.08, 1.08, 1.08, 0.5, 1.04, 1.04, 1.08, 1.12, 1.12, 1.08},
                          .sampled_cpu_time = absl::Milliseconds(500)};
  EXPECT_EQ(JudgeSlowdown(slowdown, 2000, 250).detail,
            "chase: 0.50% at the default 250 samples a second (95% sure: 0.25% to 0.75%), from 8.0% at 4000");
  EXPECT_EQ(JudgeSlowdown(slowdown, 3, 250).verdict, Finding::Verdict::kSkipped);
}

}  // namespace
}  // namespace memd

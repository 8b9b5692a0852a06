#include "daemon/sources/code/position_probe.h"

#include <gtest/gtest.h>

#include <csignal>

namespace memd {
namespace {

TEST(PositionProbeTest, NeedsAClearLead) {
  EXPECT_EQ((PositionCounts{.at = 2, .after = 16, .elsewhere = 9}.Verdict()), SamplePosition::kAfter);
  EXPECT_EQ((PositionCounts{.at = 30, .after = 1, .elsewhere = 20}.Verdict()), SamplePosition::kAt);
  EXPECT_EQ((PositionCounts{.at = 0, .after = 5, .elsewhere = 0}.Verdict()), SamplePosition::kUnknown);
  EXPECT_EQ((PositionCounts{.at = 20, .after = 40, .elsewhere = 0}.Verdict()), SamplePosition::kUnknown);
  EXPECT_EQ((PositionCounts{.at = 0, .after = 16, .elsewhere = 144}.Verdict()), SamplePosition::kUnknown);
}

// The verdict depends on the machine.
TEST(PositionProbeTest, CountsInterruptsAndPutsTheSignalBack) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGRTMIN);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGRTMIN, SIG_IGN);

  const PositionCounts counts = ProbeSamplePosition();
  EXPECT_GT(counts.at + counts.after + counts.elsewhere, 0);

  EXPECT_EQ(std::signal(SIGRTMIN, SIG_DFL), SIG_IGN);
  pthread_sigmask(SIG_BLOCK, nullptr, &signals);
  EXPECT_EQ(sigismember(&signals, SIGRTMIN), 1);
}

}  // namespace
}  // namespace memd

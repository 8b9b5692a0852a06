#include "daemon/engine/command_windows.h"

#include <gmock/gmock.h>

#include "base/times.h"
#include "test/fixtures/windows.h"

namespace memd::fixtures {
namespace {

v1::Summary SummaryOf(CommandWindows windows, const v1::Source& source = {}) {
  v1::Answer answer;
  EXPECT_TRUE(std::move(windows).ToBackend(source)->Query(Ask("symbol"), Into(answer)).ok());
  return answer.summary();
}

TEST(CommandWindowsTest, AShortRunKeepsEverySecond) {
  CommandWindows windows({.max_bytes = 1 << 20, .max_window_bytes = 1 << 16});
  for (int second = 0; second < 3; ++second) windows.Add(At(Load().Second(), second));
  EXPECT_EQ(windows.windows().size(), 3);
  const v1::Summary summary = SummaryOf(std::move(windows));
  EXPECT_EQ(summary.row_samples(), 3 * Load().samples);
  EXPECT_EQ(summary.longest_window().seconds(), 1);
}

TEST(CommandWindowsTest, CoversOnlyTheTimeThatTheCommandRan) {
  CommandWindows windows({.max_bytes = 1 << 20, .max_window_bytes = 1 << 16});
  for (int second = 0; second < 2; ++second) windows.Add(At(Load().Second(), second));
  const absl::Time start = windows.windows().front()->coverage.start();
  v1::Source source;
  *source.mutable_run()->mutable_start() = ToProto(start + absl::Milliseconds(900));
  *source.mutable_run()->mutable_end() = ToProto(start + absl::Milliseconds(1200));
  EXPECT_EQ(FromProto(SummaryOf(std::move(windows), source).covered()), absl::Milliseconds(300));
}

TEST(CommandWindowsTest, ALongRunStaysWithinItsLimitsAndCountsEachSampleOnce) {
  const Window second = Load().Second();
  constexpr int kSeconds = 150;
  const CommandWindows::Limits by_bytes{.max_bytes = 12 * second.memory_bytes(), .max_window_bytes = 1 << 16};
  const CommandWindows::Limits by_count{.max_bytes = 1 << 30, .max_window_bytes = 1 << 16, .max_windows = 10};
  for (const CommandWindows::Limits& limits : {by_bytes, by_count}) {
    CommandWindows windows(limits);
    uint64_t added = 0;
    for (int i = 0; i < kSeconds; ++i, ++added) {
      windows.Add(At(second, i));
      if (i % 7 == 6) {
        Window late = At(second, i - 3);
        late.late = true;
        windows.Add(std::move(late));
        ++added;
      }
      size_t bytes = 0;
      for (const WindowPtr& window : windows.windows()) bytes += window->memory_bytes();
      ASSERT_LE(bytes, limits.max_bytes);
      ASSERT_LE(windows.windows().size(), limits.max_windows);
    }
    const v1::Summary summary = SummaryOf(std::move(windows));
    EXPECT_EQ(summary.total().samples(), added * Load().samples);
    EXPECT_EQ(summary.covered().seconds(), kSeconds);
  }
}

}  // namespace
}  // namespace memd::fixtures

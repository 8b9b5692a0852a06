// A week of a 192-CPU host, within the default budgets.
//
// Every second has a window. To keep the test short, only one in MEMD_WEEK_STRIDE has samples until the last two
// hours and five minutes; each long window then still comes out as large as it may be. A stride of 1 takes hours.

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "daemon/kernel/memory.h"
#include "daemon/memory_shares.h"
#include "test/fixtures/history_rig.h"
#include "test/fixtures/process.h"

namespace memd::fixtures {
namespace {

constexpr uint64_t kMemoryBudget = 128 << 20;
constexpr uint64_t kDiskBudget = 1 << 30;
constexpr int64_t kWeek = 7 * 86'400L;
constexpr const char* kTotals = "workload,op,mem,snoop,tlb";

TEST(WeekTest, KeepsToItsBudgetsWithExactTotalsInEveryTier) {
  LimitAllocator();
  const char* const chosen = std::getenv("MEMD_WEEK_STRIDE");
  const int64_t stride = chosen == nullptr ? 150 : std::stoll(chosen);
  const size_t memory_bytes = MemoryShares(kMemoryBudget).history;
  HistoryRig rig(memory_bytes, kDiskBudget);
  std::vector<WindowPtr> kinds = {std::make_shared<Window>(Window::OfSecond(0))};
  for (uint64_t seed = 1; seed <= 7; ++seed) {
    kinds.push_back(
        std::make_shared<Window>(Load{192'000, 256, 5000, 192, seed, rig.retention->max_window_bytes()}.Second()));
  }
  rig.Restart();
  constexpr int64_t kEnd = kWeek + 3600;
  const auto kind_at = [&](int64_t second) {
    const int64_t left = kEnd - second;
    const int64_t every = left <= 400 ? 1 : std::min(stride, left <= 7500 ? 5 : stride);
    return second % every == 0 ? 1 + second / every % 7 : 0;
  };

  // Forgets what making the windows took.
  TrimAllocator();
  std::ofstream("/proc/self/clear_refs") << "5";
  for (int64_t second = 0; second < kEnd; ++second) {
    Window window = At(*kinds[kind_at(second)], second);
    if (window.body != nullptr) {
      window.body = std::make_shared<MemoryInput>(ReadExactly(*window.body, 0, window.packed_bytes()).value());
    }
    rig.history->Append(std::move(window));
    if (kind_at(second) == 0 && second + 1 < kEnd) continue;
    rig.retention->Work();
    ASSERT_LE(rig.history->totals().usage.memory_bytes, memory_bytes);
    ASSERT_LE(rig.BytesOnDisk(), kDiskBudget);
  }
  const uint64_t peak_bytes = fixtures::MemoryMib(getpid(), "VmHWM") << 20;
  std::cout << "Peak memory " << (peak_bytes >> 20) << " MiB, disk " << (rig.BytesOnDisk() >> 20) << " MiB\n";
  EXPECT_LT(peak_bytes, kMemoryBudget * 60 / 100);  // The rest is for counting and naming.

  std::vector<Counts> totals;
  for (const WindowPtr& kind : kinds) totals.push_back(CountsOf(AnswerOf({&kind, 1}, kTotals)));
  const auto expect_exact = [&](const v1::Answer& answer, int64_t least_seconds) {
    const v1::Summary& summary = answer.summary();
    EXPECT_GE(summary.covered().seconds(), least_seconds);
    EXPECT_EQ(summary.gaps_size(), 0);
    std::vector<uint64_t> uses(kinds.size());
    for (int64_t second = summary.start().seconds(); second < summary.end().seconds(); ++second) {
      ++uses[kind_at(second - kMidnight)];
    }
    Counts truth;
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      for (const auto& [row, samples] : totals[kind]) truth[row] += samples * uses[kind];
    }
    EXPECT_TRUE(CountsOf(answer) == truth);
    EXPECT_EQ(summary.folded().samples(), 0);
  };
  rig.Restart();
  expect_exact(AnswerOf(rig.OfLength(1), kTotals), 300);
  expect_exact(AnswerOf(rig.OfLength(10), kTotals), 7200);
  expect_exact(AnswerOf(rig.OfLength(300), kTotals), kWeek);
  expect_exact(rig.Query(kTotals), kWeek);
  EXPECT_GT(rig.Query("symbol", 7200, 7201).rows_size(), 100);
}

}  // namespace
}  // namespace memd::fixtures

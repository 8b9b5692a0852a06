// `diff` between two times of a steady host, whose windows have been thinned and added up as each tier does it.

#include <gtest/gtest.h>

#include <array>
#include <iostream>
#include <span>

#include "daemon/history/tier_merger.h"
#include "daemon/sources/recording.h"
#include "profile/analysis/analyses.h"
#include "profile/window/window_builder.h"
#include "test/fixtures/files.h"
#include "test/fixtures/simulation.h"
#include "test/fixtures/window_rig.h"

namespace memd::fixtures {
namespace {

using Tiers = std::array<std::unique_ptr<Backend>, kTiers.size()>;

// The oldest tier is a small model: its windows are 20 s long, and keep as small a share of their rows as a busy
// host's do of five minutes.
Tiers SteadyMinute(uint64_t seed) {
  const TempDir directory;
  Simulation{.cpus = 4, .seconds = 60, .plain_functions = 100, .seed = seed, .is_steady = true}.WriteTo(
      directory.path());
  const std::vector<WindowPtr> seconds =
      WindowsFrom(*RecordingSource::Open(directory / "simulated.data").value(), {.detail_rate = 200});
  const auto added_up = [&](size_t length, size_t max_packed_bytes) {
    std::vector<WindowPtr> windows;
    std::vector<WindowPtr> unreadable;
    for (size_t first = 0; first + length <= seconds.size(); first += length) {
      Window sum = MergeWindows(std::span(seconds).subspan(first, length), static_cast<int64_t>(length),
                                /*max_bytes=*/1 << 20, unreadable);
      windows.push_back(Thinned(std::make_shared<Window>(std::move(sum)), max_packed_bytes));
    }
    return BackendOver(std::move(windows));
  };
  return {BackendOver(seconds), added_up(10, 32 << 10), added_up(20, 12 << 10)};
}

TEST(TierDiffTest, ASteadyHostIsSeldomFlaggedBetweenAnyTwoTiers) {
  constexpr int kPairs = 100;
  struct Count {
    int with_interval = 0;
    int flagged = 0;
  };
  std::array<std::array<Count, kTiers.size()>, kTiers.size()> counts{};
  Tiers before = SteadyMinute(0);
  for (int seed = 1; seed <= kPairs; ++seed) {
    Tiers after = SteadyMinute(seed);
    for (size_t old = 0; old < kTiers.size(); ++old) {
      for (size_t young = 0; young <= old; ++young) {
        const v1::DiffReport report = AnalyzeDiff({}, *before[old], *after[young]).value();
        counts[old][young].with_interval += report.total().has_low() ? 1 : 0;
        counts[old][young].flagged += report.total().significant() ? 1 : 0;
      }
    }
    before = std::move(after);
  }
  for (size_t old = 0; old < kTiers.size(); ++old) {
    for (size_t young = 0; young <= old; ++young) {
      std::cout << "tier " << old << " against " << young << ": " << counts[old][young].flagged << " flagged\n";
      EXPECT_EQ(counts[old][young].with_interval, kPairs);
      EXPECT_LE(counts[old][young].flagged, 11);  // Five, and the error that one of six counts may have.
    }
  }
}

}  // namespace
}  // namespace memd::fixtures

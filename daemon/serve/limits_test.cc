#include "daemon/serve/limits.h"

#include <gmock/gmock.h>

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

namespace memd {
namespace {

absl::Status Always() { return absl::OkStatus(); }

TEST(TurnsTest, OnlySoManyWorkAtOnceAndAllGetTheirTurn) {
  Turns turns(2);
  std::atomic<int> working = 0;
  std::atomic<int> done = 0;
  const auto work = [&] {
    EXPECT_LE(++working, 2);
    std::this_thread::yield();
    --working;
    ++done;
    return absl::OkStatus();
  };
  std::vector<std::jthread> threads;
  for (int i = 0; i < 50; ++i) threads.emplace_back([&] { EXPECT_TRUE(turns.Take(Always, work).ok()); });
  threads.clear();
  EXPECT_EQ(done, 50);
}

TEST(TurnsTest, ACallerThatHasGoneLeavesTheQueue) {
  Turns turns(1);
  const auto wait_behind = [&] { return turns.Take([] { return absl::CancelledError(); }, Always); };
  EXPECT_TRUE(absl::IsCancelled(turns.Take(Always, wait_behind)));
  EXPECT_TRUE(wait_behind().ok());
}

TEST(OutboxTest, TheOldestAnswersAreCancelledToMakeRoom) {
  Outbox outbox(100);
  std::vector<int> cancelled;
  const std::function<absl::Status(int)> hold = [&](int number) {
    return outbox.Hold(
        40, [&] { cancelled.push_back(number); }, [&] { return number < 4 ? hold(number + 1) : Always(); });
  };
  for (int round = 0; round < 2; ++round) EXPECT_TRUE(hold(1).ok());
  EXPECT_THAT(cancelled, testing::ElementsAre(1, 2, 1, 2));
}

}  // namespace
}  // namespace memd

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "daemon/engine/engine.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/recording.h"

namespace memd::fixtures {
namespace {

// Samples wait for later rounds in the blocks that they were decompressed into, and those blocks are used again.
TEST(CompressedRecordingTest, KeepsEverySampleWhileBlocksAreReused) {
  constexpr perf::TaskId kTask = {7, 7};
  constexpr uint64_t kRounds = 8, kNamesInRound = 20, kSamplesOfName = 300;  // A round takes more than one block.
  Recording recording({.compression = perf::RecordType::kCompressed2});
  const RecordWriter writer = recording.AddPebsEvent();
  Counts expected;
  uint64_t time_ns = 0;
  for (uint64_t round = 0; round < kRounds; ++round) {
    std::string records;
    for (uint64_t i = 0; i < kNamesInRound; ++i) {
      const std::string name = absl::StrCat("task", round, "-", i);
      records += writer.Write(++time_ns, 0, perf::Comm{kTask, name, true});
      for (uint64_t left = expected[name] = kSamplesOfName + i; left > 0; --left)
        records += writer.Write(Sample{.task = kTask, .time_ns = ++time_ns, .data_src = kL1Hit});
    }
    recording.Add(records);
    recording.FinishRound();
  }
  const TempDir directory;
  v1::Answer answer;
  ASSERT_TRUE(
      NewEngine({.path = directory.Write("perf.data", recording.Build())})->Query(Ask("comm"), Into(answer)).ok());
  EXPECT_EQ(CountsOf(answer), expected);
  EXPECT_EQ(answer.summary().ledger().malformed(), 0);
}

}  // namespace
}  // namespace memd::fixtures

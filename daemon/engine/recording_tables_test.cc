// Announced questions get the answers that they would get alone, from fewer passes over the recording.

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/engine/engine.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/simulation.h"

namespace memd::fixtures {
namespace {

class RecordingTablesTest : public ::testing::Test {
 protected:
  struct Question {
    v1::QueryRequest query;
    uint32_t slices = 0;
  };

  RecordingTablesTest() { Simulation{.cpus = 4, .seconds = 4}.WriteTo(directory_.path()); }

  std::unique_ptr<Backend> Engine() {
    const auto count_passes = [this](uint64_t bytes_read, auto /*total_bytes*/) {
      passes_ += bytes_read < std::exchange(bytes_read_, bytes_read) ? 1 : 0;
    };
    passes_ = 0;
    bytes_read_ = ~uint64_t{0};
    return NewEngine({.path = directory_ / "simulated.data", .progress = count_passes});
  }

  static std::string AnswerTo(const Question& question, Backend& backend) {
    std::string text;
    const auto take = [&](const v1::Answer& part, bool /*last*/ = true) {
      text += part.DebugString();
      return absl::OkStatus();
    };
    v1::WatchRequest sliced;
    *sliced.mutable_query() = question.query;
    sliced.set_slices(question.slices);
    const absl::Status status =
        question.slices == 0
            ? backend.Query(question.query, take)
            : backend.Watch(sliced, [&](const v1::WatchResponse& each) { return take(each.answer()); });
    EXPECT_TRUE(status.ok()) << status;
    EXPECT_NE(text.find("rows {"), std::string::npos) << question.query.DebugString();
    return text;
  }

  // Returns the passes that `asked` took after `announced`.
  int PassesFor(const std::vector<Question>& announced, const std::vector<Question>& asked) {
    std::vector<std::string> alone;
    for (const Question& question : asked) alone.push_back(AnswerTo(question, *Engine()));
    const std::unique_ptr<Backend> engine = Engine();
    for (const Question& question : announced) engine->Expect(question.query, question.slices);
    for (size_t i = 0; i < asked.size(); ++i)
      EXPECT_TRUE(AnswerTo(asked[i], *engine) == alone[i]) << asked[i].query.DebugString();
    return passes_;
  }

 private:
  TempDir directory_;
  int passes_ = 0;
  uint64_t bytes_read_ = 0;
};

TEST_F(RecordingTablesTest, OnePassServesEveryQuestionWithinTheAnnouncedKeys) {
  EXPECT_EQ(PassesFor({{Ask("symbol,workload")}, {Ask("cpu,events")}},
                      {{Ask("mem")}, {Ask("symbol", "workload=search")}, {Ask("workload")}, {Ask("events", "cpu=1")}}),
            1);
}

TEST_F(RecordingTablesTest, SlicesAndLinesShareTheirFirstPass) {
  const std::vector<Question> questions = {
      {Ask("mem"), 7}, {Ask("line,line_offset,tid,op")}, {Ask("tid")}, {Ask("mem")}, {Ask("symbol")}};
  EXPECT_EQ(PassesFor(questions, questions), 2);
}

TEST_F(RecordingTablesTest, OtherTimesSlicesAndKeysTakeTheirOwnPasses) {
  v1::QueryRequest last_second = Ask("mem");
  last_second.mutable_since()->mutable_ago()->set_seconds(1);
  const std::vector<Question> questions = {{Ask("mem"), 3}, {Ask("mem"), 5}, {last_second}, {Ask("cpu")}};
  // The first pass finds the recording's times.
  EXPECT_EQ(PassesFor({questions.begin(), questions.end() - 1}, questions), 5);
}

}  // namespace
}  // namespace memd::fixtures

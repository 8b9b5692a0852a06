// Real programs with known answers, sampled on this machine by the timer.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "daemon/engine/engine.h"
#include "profile/analysis/analyses.h"
#include "test/end_to_end/live_fixture.h"

namespace memd::fixtures {
namespace {

using ::testing::HasSubstr, ::testing::IsEmpty, ::testing::Not;

constexpr const char* kPatterns = "test/workloads/patterns ";

class AnswersTest : public LiveFixture {
 protected:
  void SetUp() override {
    LiveFixture::SetUp();
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && CPU_COUNT(&allowed) < 2)
      GTEST_SKIP() << "sharing takes two CPUs";
  }

  std::unique_ptr<Backend> Profile(const std::string& command) const {
    const std::string snapshot = directory_ / "run.memd";
    const Outcome outcome = Shell(absl::StrCat(kMemctl, " run --source timer --output ", snapshot, " -- ", command));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return OpenFile({.path = snapshot}).value();
  }

  // Of the costliest line that has a verdict: "VERDICT VARIABLE", and for each offset " +OFFSET:WRITER".
  static std::string Finding(Backend& backend, const v1::AnalysisRequest& request = {}) {
    const v1::SharingReport report = AnalyzeSharing(request, backend).value();
    if (report.rows().empty() || report.rows(0).verdict() == "unclear") return "";
    std::string text = absl::StrCat(report.rows(0).verdict(), " ", report.rows(0).variable());
    for (const v1::SharingReport::Offset& at : report.rows(0).offsets())
      absl::StrAppend(&text, " +", at.offset(), ":", at.writer_symbol());
    return text;
  }
  std::string FindingOf(const std::string& pattern) const { return Finding(*Profile(kPatterns + pattern)); }
  // The CSV that `memctl run` prints.
  static std::string Explained(const std::string& pattern) {
    return Shell(absl::StrCat(kMemctl, " run --source timer --format csv -- ", kPatterns, pattern)).out;
  }
  std::string AdviceFor(const std::string& pattern) const {
    return AnalyzeTlb({}, *Profile(kPatterns + pattern)).value().rows(0).advice();
  }
};

TEST_F(AnswersTest, CountersInOneWordAreFalselyShared) {
  EXPECT_THAT(FindingOf("neighbours"),
              ::testing::ContainsRegex("^false tallies \\+0:.*CountRequests.* \\+4:.*CountRequests"));
}

TEST_F(AnswersTest, OneCounterIsTrulyShared) { EXPECT_THAT(FindingOf("tickets"), HasSubstr("true next_ticket +0:")); }

TEST_F(AnswersTest, ProcessesFalselyShareMemory) { EXPECT_THAT(FindingOf("prefork"), HasSubstr("false unknown +0:")); }

TEST_F(AnswersTest, JitCodeFalselySharesABuffer) {
  EXPECT_THAT(Finding(*Profile("node test/workloads/workers.js neighbours")), HasSubstr("false unknown +"));
}

TEST_F(AnswersTest, ADefaultDaemonFindsAWriterThatNeverWaits) {
  Start("--source timer");
  const Process program({"test/workloads/patterns", "heartbeat", "120"});
  v1::AnalysisRequest request;
  *request.mutable_query() = Ask("", absl::StrCat("pid=", program.pid()));
  DaemonClient daemon(Target());
  Eventually([&] { return !Finding(daemon, request).empty(); });
  EXPECT_THAT(Finding(daemon, request), ::testing::ContainsRegex("^false route \\+0: \\+24:.*NoteHeartbeats"));
}

TEST_F(AnswersTest, FixedAndHealthyProgramsGetNoVerdict) {
  for (const char* pattern :
       {"neighbours-fixed", "heartbeat-fixed", "tickets-fixed", "prefork-fixed", "readers", "relay"})
    EXPECT_THAT(FindingOf(absl::StrCat(pattern, " 1")), IsEmpty()) << pattern;
}

TEST_F(AnswersTest, RunLeadsWithTheRightFindingAndHasNoneForCacheHits) {
  EXPECT_THAT(Explained("big-table 1"), ::testing::ContainsRegex("\nkind,[^\n]*\nhuge-pages,patterns,[^\n]*LookUp"));
  EXPECT_THAT(Explained("small-table 0.5"), ::testing::ContainsRegex("\nkind,[^\n]*\n$"));
}

TEST_F(AnswersTest, OnlyABigTableOnSmallPagesGetsHugePageAdvice) {
  EXPECT_EQ(AdviceFor("big-table 1.5"), "try MADV_HUGEPAGE");
  EXPECT_EQ(AdviceFor("small-table 0.5"), "leave");
  const std::string setting = ReadText("/sys/kernel/mm/transparent_hugepage/enabled").value_or("[never]");
  if (setting.find("[never]") != std::string::npos) GTEST_SKIP() << "this kernel gives no huge pages";
  EXPECT_THAT(AdviceFor("big-table-fixed 1.5"), Not(HasSubstr("try")));
}

}  // namespace
}  // namespace memd::fixtures

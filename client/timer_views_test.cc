// What memctl prints for the timer, and for rows that were thinned. The samples are made up.

#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "client/memctl_fixture.h"
#include "client/render/ledger_text.h"
#include "profile/schema/abilities.h"
#include "profile/storage/snapshot.h"
#include "profile/window/window_builder.h"
#include "test/fixtures/windows.h"

namespace memd {
namespace {

using ::testing::AllOf, ::testing::Contains, ::testing::ContainsRegex, ::testing::HasSubstr, ::testing::Not,
    ::testing::StartsWith;

constexpr uint64_t kPeriodNs = 1'000'000;

// Each entry is a number of samples and their values, as in "op=load symbol=Walk".
Window TimerSecond(const std::vector<std::pair<int, std::string>>& entries) {
  const KeyList& keys = RoleNamed("detail").keys;
  TableBuilder all(keys);
  Window window = Window::OfSecond(fixtures::kMidnight);
  for (const auto& [samples, text] : entries) {
    const std::map<std::string, std::string> values = absl::StrSplit(text, absl::ByAnyChar(" ="));
    std::vector<Code> codes;
    for (const Key* key : keys) {
      const auto given = values.find(std::string(key->name));
      codes.push_back(given == values.end() ? key->unknown_code()
                      : key->is_name()      ? all.Intern(given->second)
                                            : key->Parse(given->second).value());
    }
    for (int i = 0; i < samples; ++i) all.Add(codes, Measures::OfSample(kPeriodNs, kUnknown));
    window.ledger.set_decoded(window.ledger.decoded() + samples);
  }
  Table rows = all.Build();
  WindowBuilder tables(size_t{1} << 20);
  for (const Role& role : Roles()) {
    if (role.kind == Role::Kind::kTotals) tables.AddTotals(role, rows);
  }
  tables.AddDetail(rows);
  std::move(tables).Finish(window);
  return window;
}

class TimerViewsTest : public MemctlFixture {
 protected:
  // `db` runs for 4 s in all and waits for 1 s of it. `web` runs for 1 s and waits for most.
  TimerViewsTest() {
    Window second = TimerSecond(
        {{1000, "workload=db pid=1 op=load footprint=1GiB symbol=ns::Walk dso=db code=db+0x10 dso_daddr=[heap]"},
         {3000, "workload=db pid=1 op=other symbol=Hash dso=db"},
         {800, "workload=web pid=2 op=load locked=yes footprint=64B dso=web symbol_daddr=g_hits dso_daddr=web"},
         {199, "workload=web pid=2 op=unknown symbol=schedule dso=[kernel]"},
         {1, "workload=web pid=2 op=store symbol=Rare dso=web"},
         {16, "workload=web pid=2 op=watch symbol=Publish dso=web"}});
    second.ledger.set_no_address(1);
    second.ledger.set_watchpoint_hits(16);
    Save(std::move(second), "timer");
  }

  void Save(Window window, const std::string& kind) {
    v1::Source source;
    source.set_kind(kind);
    source.set_simulated(true);
    FillAbilities(source);
    window.source = std::make_shared<const v1::Source>(source);
    window.first_sequence = window.last_sequence = 1;
    const WindowPtr shared = std::make_shared<const Window>(std::move(window));
    std::string bytes;
    const auto append = [&](absl::string_view piece) {
      absl::StrAppend(&bytes, piece);
      return absl::OkStatus();
    };
    ASSERT_TRUE(SnapshotWriter(append).Write(source, {&shared, 1}).ok());
    fixtures::WriteFile(path_, bytes);
  }
};

TEST_F(TimerViewsTest, AReportGivesCpuTimeAndItsShareOfTheWorkloadsOwn) {
  ASSERT_EQ(Run("report -i FILE"), 0) << err_;
  EXPECT_THAT(
      out_, AllOf(ContainsRegex("^SHARE +SAMPLES +TIME +OF CPU +OP +FOOTPRINT +WORKLOAD +FUNCTION +DATA\n"),
                  ContainsRegex("50% .* 1,000 +1.00s +25% +load +1GiB +db +ns::Walk +\\[heap\\]\n"),
                  ContainsRegex("40% .* 800ms +80% +load +64B +web +web +g_hits\n"),
                  ContainsRegex("<0.3% +1 +~1ms .* Rare"), HasSubstr("at most that much"), HasSubstr("too few samples"),
                  HasSubstr("1 sample (<0.1%) has no known address; 16 watchpoint hits")));
  EXPECT_THAT(out_, Not(ContainsRegex("LATENCY|MEM|Hash|Publish")));

  ASSERT_EQ(Run("report -i FILE --sort workload --format json"), 0);
  const nlohmann::json web = nlohmann::json::parse(out_).at("rows").at(1);
  EXPECT_EQ(web.at("workload"), "web");
  EXPECT_EQ(web.at("share"), 50);
  EXPECT_NEAR(web.at("share_error"), 2.2, 0.1);
  EXPECT_EQ(web.at("cpu_share"), 100);
  // A filter on code or data leaves the workload's time as it is.
  ASSERT_EQ(Run("report -i FILE --sort workload --filter footprint=1GiB --format json"), 0);
  EXPECT_EQ(nlohmann::json::parse(out_).at("rows").at(0).at("cpu_share"), 25);
}

TEST_F(TimerViewsTest, WhatTheSourceCannotTellIsLeftOutOrRefused) {
  EXPECT_EQ(Run("report -i FILE --sort mem,workload"), 0);
  EXPECT_THAT(out_, Not(HasSubstr("MEM")));
  EXPECT_THAT(err_, HasSubstr("cannot tell mem"));
  for (const std::string command : {"report", "top", "watch", "tlb", "report --format html"}) {
    EXPECT_EQ(Run(command + " -i FILE --filter mem=RAM"), 1) << command;
    EXPECT_EQ(out_, "");
    EXPECT_THAT(err_, HasSubstr("(the timer) cannot tell mem"));
  }
  EXPECT_EQ(Run("report -i FILE --filter mem=unknown"), 0);
  EXPECT_EQ(Run("report -i FILE --sort event"), 1);
}

TEST_F(TimerViewsTest, WatchpointHitsAreNeverTakenForTime) {
  EXPECT_EQ(Run("report -i FILE --filter op=watch"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr("WRITES"), HasSubstr("Publish"), Not(HasSubstr("TIME"))));
  EXPECT_EQ(Run("report -i FILE --filter op=watch --filter op=load"), 2);
}

TEST_F(TimerViewsTest, TopWatchAndThePageDivideTimeByFootprint) {
  ASSERT_EQ(Run("top -i FILE --sort large"), 0) << err_;
  EXPECT_THAT(out_, AllOf(ContainsRegex("TIME/s +OF CPU +<=32K +<=2M +\\*>2M +ATOMIC"), Not(HasSubstr("L1")),
                          ContainsRegex("\\(all\\) +100 .* 40 .*\ndb +50 .* 1.00s +25 .*LLLL\nweb ")));
  ASSERT_EQ(Run("top -i FILE --sort ram"), 0);
  EXPECT_THAT(out_, HasSubstr("cannot tell ram"));
  ASSERT_EQ(Run("watch -i FILE"), 0);
  EXPECT_THAT(out_, ContainsRegex("CPU TIME/s +IN ACCESSES +UNKNOWN .*\n.* 5.0s +36% +4.0% +44 .* 5,000 +0\n"));
  ASSERT_EQ(Run("watch -i FILE --sort workload"), 0);
  EXPECT_THAT(out_, ContainsRegex("TIME/s +OF CPU +WORKLOAD\n.* 1.00s +25% +db\n.* 100.0% +web\n"));
  ASSERT_EQ(Run("report -i FILE --format html"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr("g_hits"), HasSubstr("at most that much"), Not(ContainsRegex("Latency|tlb miss"))));
  ASSERT_EQ(Run("report -i FILE --format html --sort pod,symbol"), 0);
  EXPECT_THAT(out_, HasSubstr("Top code"));
}

TEST_F(TimerViewsTest, AnnotateFindsAFunctionWithoutItsNamespace) {
  ASSERT_EQ(Run("annotate Walk -i FILE"), 0) << err_;
  EXPECT_THAT(out_, AllOf(StartsWith("ns::Walk"), ContainsRegex("FOOTPRINT\n.*1,000 +\\+0x10 +1GiB")));
  EXPECT_EQ(Run("annotate alk -i FILE"), 1);
}

TEST_F(TimerViewsTest, TheFooterSaysWhatThinnedRowsRestOn) {
  Save(fixtures::Load{.samples = 4000, .functions = 2000, .max_bytes = 16 << 10}.Second(), "spe");
  ASSERT_EQ(Run("report -i FILE --sort symbol --filter workload=service1 --format json"), 0) << err_;
  const nlohmann::json answer = nlohmann::json::parse(out_);
  uint64_t kept = 0;
  for (const nlohmann::json& row : answer.at("rows")) kept += row.at("kept_samples").get<uint64_t>();
  ASSERT_LT(kept, answer.at("total").at("samples"));
  ASSERT_EQ(Run("report -i FILE --sort symbol --filter workload=service1"), 0);
  EXPECT_THAT(out_, AllOf(HasSubstr(absl::StrCat("estimates from ", kept, " of the ")), HasSubstr("~"),
                          Not(HasSubstr("0.3,")), Not(ContainsRegex("\\.[0-9][0-9]%"))));
}

TEST(FooterTest, FoldingByMemd03IsAShareOfWhatTheFiltersMatch) {
  v1::Summary summary;
  summary.mutable_ledger()->set_counted(1000);
  summary.mutable_ledger()->set_filtered(99'000);
  summary.mutable_total()->set_samples(1000);
  summary.mutable_folded()->set_samples(993);
  summary.add_filters()->set_key("mem");
  EXPECT_THAT(BasisLines(summary), Contains(AllOf(StartsWith("99.3% of"), HasSubstr("memd 0.3"))));
  summary.add_filters()->set_key("symbol");
  EXPECT_THAT(BasisLines(summary), Contains(StartsWith("Up to 99.3% of")));
}

}  // namespace
}  // namespace memd

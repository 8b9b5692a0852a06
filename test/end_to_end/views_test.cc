// The live view in tmux, and the page in Chromium, with names that would harm either.

#include <grpcpp/grpcpp.h>

#include <csignal>

#include "proto/analysis.grpc.pb.h"
#include "test/end_to_end/daemon_fixture.h"
#include "test/fixtures/simulation.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::ContainsRegex, ::testing::HasSubstr, ::testing::Not;

constexpr const char* kHostile = "\x1b]2;x\a\xE6\x97\xA5<img src=x onerror=\"document.title='hit'\"></table>\xff";

class ViewsTest : public DaemonFixture {
 protected:
  ViewsTest() { Simulation{.cpus = 4, .seconds = 40, .cache_name = kHostile}.WriteTo(directory_.path()); }
  ~ViewsTest() override { Shell(Tmux("kill-server")); }

  void Replay() {
    Start(absl::StrCat("--replay ", path_, " --speed max --loop"));
    Count(Ask(""));  // A daemon answers once it has caught up, which may take longer than top waits.
  }
  std::string Tmux(const std::string& command) const {
    return absl::StrCat("tmux -u -S ", directory_ / "tmux", " ", command);
  }
  // It says afterwards whether the terminal is as it was.
  void Open(const std::string& command, const std::string& environment = "LC_ALL=C.UTF-8") const {
    directory_.Write(
        "top.sh", absl::StrCat("was=$(stty -g); ", environment, " sh -c 'echo $$ >", directory_ / "pid", "; exec ",
                               command, "'\necho \"left with $?\"; [ $was = $(stty -g) ] && echo restored; sleep 100"));
    ASSERT_EQ(Shell(Tmux(absl::StrCat("-f /dev/null new-session -d -x 80 -y 24 sh ", directory_ / "top.sh"))).status,
              0);
  }
  std::string Screen(const std::string& options = "") const { return Shell(Tmux("capture-pane -p " + options)).out; }
  void Expect(const std::string& keys, const ::testing::Matcher<std::string>& shown) const {
    if (!keys.empty()) Shell(Tmux("send-keys " + keys));
    Eventually([&] { return shown.Matches(Screen()); });
    ASSERT_THAT(Screen(), shown) << keys;
  }

  const std::string path_ = directory_ / "simulated.data";
};

TEST_F(ViewsTest, TopDrillsFiltersAndShowsEachView) {
  Replay();
  Open(Command("top"));
  Expect("", AllOf(HasSubstr("SIMULATED DATA"), HasSubstr("PostingList::Seek"),
                   HasSubstr("\\x1b]2;x\\x07\xE6\x97\xA5<img")));
  EXPECT_THAT(Screen("-e"), ContainsRegex("\x1b\\[32m[^\n]*█"));
  EXPECT_NE(Shell(Tmux("display -p '#{pane_title}'")).out, "x\n");
  Expect("", HasSubstr(" of its latency"));
  Expect("0", AllOf(HasSubstr("Try: "), HasSubstr("$ memctl ")));
  Expect("1 / c h e c k", AllOf(HasSubstr("Filter: check"), Not(HasSubstr("\nsearch"))));
  Expect("Enter Down", HasSubstr("FUNCTION in checkout"));
  Expect("Enter Down", AllOf(HasSubstr("PROCESS"), HasSubstr("FUNCTION in 1000")));
  Expect("Enter Down", AllOf(HasSubstr("DATA in Router::Pick"), HasSubstr("g_stats")));
  Expect("Enter", HasSubstr("checkout > 1000  checkout > Router::Pick"));
  Expect("7", ContainsRegex("Router::Pick.*\\+0x1000"));
  Expect("2", HasSubstr("FALSE SHARING  g_stats"));
  Expect("Tab", ContainsRegex("P50 +P90 +P99"));
  Expect("Tab", HasSubstr("miss the TLB"));
  Expect("Tab", HasSubstr("NODE1 DRAM"));
  Expect("Tab", HasSubstr("the levels got slower"));
  Expect("?", HasSubstr("Filter as you type"));
  Expect("x 1 BSpace BSpace BSpace Right", AllOf(HasSubstr("WORKLOAD"), HasSubstr("*ACC/s")));
  Expect("q", HasSubstr("left with 0\nrestored"));
}

TEST_F(ViewsTest, TopStepsBackResizesAndOutlastsTheDaemon) {
  Replay();
  Open(Command("top"));
  const auto end_shown = [&] {
    const std::string screen = Screen();
    absl::Time time;
    absl::ParseTime("%H:%M:%S", screen.substr(screen.find("10s ending ") + 11, 8), &time, nullptr);
    return time;
  };
  Expect("", HasSubstr("10s ending"));
  Expect("Space", HasSubstr("FROZEN"));
  const absl::Time frozen = end_shown();
  Shell(Tmux("send-keys [ ["));
  EXPECT_TRUE(
      Eventually([&] { return (frozen - end_shown() + absl::Hours(24)) % absl::Hours(24) == absl::Seconds(20); }));
  Expect("End", Not(HasSubstr("FROZEN")));
  Shell(Tmux("resize-window -x 50 -y 12"));
  Expect("", ::testing::EndsWith("\n0 Findings 1 Top 2 Sharing 3 4 5 6 7  ?: help\n"));
  daemon_.reset();
  Expect("", HasSubstr("Trying again"));
  Replay();
  Expect("", Not(HasSubstr("Trying again")));
}

TEST_F(ViewsTest, TopDoesWithoutColoursOrUnicodeAndRestoresTheTerminalOnAnySignal) {
  for (const int signal : {SIGTERM, SIGHUP, SIGQUIT}) {
    Open(absl::StrCat(kMemctl, " top -i ", path_), "ulimit -c 0; NO_COLOR=1 LC_ALL=C");
    Expect("", AllOf(HasSubstr("\\x07??\?<img"), ContainsRegex("checkout .* 1+[23]*P+\n")));
    EXPECT_THAT(Screen("-e"), Not(ContainsRegex("\x1b\\[3[0-7]m")));
    Expect("[", ContainsRegex("FROZEN  4s ending 1(39|40)"));
    Shell(absl::StrCat("kill -", signal, " $(cat ", directory_ / "pid", ")"));
    Expect("", AllOf(HasSubstr("restored"), Not(HasSubstr("WORKLOAD"))));
    Shell(Tmux("kill-server; while [ -S " + directory_ / "tmux" + " ] && " + Tmux("list-sessions") +
               "; do sleep 0.1; done"));
  }
}

TEST_F(ViewsTest, ThePageHasEveryPartAndRunsNothing) {
  const Outcome page = Shell(absl::StrCat("cat ", path_, " | ", kMemctl, " report -i - --format html"));
  ASSERT_EQ(page.status, 0) << page.err;
  const Outcome browser = Shell(
      absl::StrCat("chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
                   "--disable-component-update --disable-sync --user-data-dir=",
                   directory_ / "profile", geteuid() == 0 ? " --no-sandbox" : "", " --dump-dom file://",
                   directory_.Write("page.html", page.out)));
  ASSERT_EQ(browser.status, 0) << browser.err;
  for (const char* part :
       {"<title>Memory profile of example</title>", "by memory level", "<figcaption><b>RAM</b>", "PostingList::Seek",
        "g_weights", "FALSE SHARING", "node1 DRAM", "\\x07\xE6\x97\xA5&lt;img src=x"}) {
    EXPECT_THAT(browser.out, HasSubstr(part));
  }
  EXPECT_THAT(browser.out, Not(ContainsRegex("<img|<script|href=|url\\(")));
}

TEST_F(ViewsTest, TheDaemonServesTheAnalysesThatMemctlGives) {
  Start(absl::StrCat("--replay ", path_, " --speed max"));
  const auto stub = v1::Analyzer::NewStub(grpc::CreateChannel(Target(), grpc::InsecureChannelCredentials()));
  std::array<grpc::ClientContext, 3> contexts;
  v1::SharingReport sharing;
  ASSERT_TRUE(stub->Sharing(contexts.data(), {}, &sharing).ok());
  EXPECT_THAT(Shell(Command("sharing --format csv")).out,
              HasSubstr(absl::StrCat("\nfalse,,checkout+0x1001000,g_stats,checkout,", sharing.rows(0).samples(), ",")));
  v1::DiffReport diff;
  ASSERT_TRUE(stub->Diff(&contexts[1], {}, &diff).ok());
  EXPECT_EQ(diff.verdict(), "The change is within noise.");
  v1::InstructionReport instructions;
  EXPECT_EQ(stub->Instructions(&contexts[2], {}, &instructions).error_code(), grpc::INVALID_ARGUMENT);
  for (const char* command : {"latency", "tlb", "numa", "annotate FindEntry"}) {
    const std::string own =
        Shell(absl::StrCat(kMemctl, " ", command, " --format csv -i ", path_, " | cut -d, -f1-3 | head -3")).out;
    EXPECT_EQ(std::ranges::count(own, '\n'), 3) << command;
    EXPECT_EQ(Shell(Command(absl::StrCat(command, " --format csv")) + " | cut -d, -f1-3 | head -3").out, own)
        << command;
  }
}

}  // namespace
}  // namespace memd::fixtures

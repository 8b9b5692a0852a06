// The timer source on this machine.

#include <fcntl.h>

#include <csignal>
#include <random>

#include "daemon/discovery/proc.h"
#include "test/end_to_end/live_fixture.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;

constexpr const char* kSharer = "test/vm/sharer";

// Whether any readable memory of a child's has the word.
bool Holds(pid_t pid, uint64_t word) {
  const Fd memory = Open(absl::StrCat("/proc/", pid, "/mem"), O_RDONLY).value();
  std::vector<uint64_t> words(1 << 16);
  DirectOpener opener;
  for (const perf::Mmap& mmap : ReadMaps(opener, pid)) {
    for (uint64_t at = mmap.start, end = at + mmap.size; mmap.writable && at < end; at += words.size() * sizeof(word)) {
      const size_t wanted = std::min<uint64_t>(words.size() * sizeof(word), end - at);
      const ssize_t size = pread(memory.get(), words.data(), wanted, static_cast<off_t>(at));
      if (size > 0 && std::ranges::count(std::span(words).first(size / sizeof(word)), word) > 0) return true;
    }
  }
  return false;
}

class TimerTest : public LiveFixture {
 protected:
  bool Sees(absl::string_view filters) const {
    return Eventually([&] { return !Count(Ask("comm", filters)).empty(); });
  }
};

TEST_F(TimerTest, FindsALoadsVariableAndAWriterThatNeverWaits) {
  Start("--source timer");
  const Process sharer({kSharer, "600"});
  const std::string own = absl::StrCat("pid=", sharer.pid(), " symbol_daddr=sharer::g_line ");
  EXPECT_TRUE(Sees(own + "op=load symbol=sharer::Read"));
  if (absl::StrContains(Status().source().DebugString(), "no hardware watchpoints")) GTEST_SKIP() << "no watchpoints";
  EXPECT_TRUE(Sees(own + "op=watch symbol=sharer::Publish"));
}

TEST_F(TimerTest, EstimatesMatchTheKernelsCpuTimeWhileTheRateChanges) {
  Start("--source timer --cpu-budget 100");
  Process sharer({kSharer, "4"});
  const std::string filters = absl::StrCat("pid=", sharer.pid(), " op=load op=store op=other op=branch op=unknown");
  for (const char* factor : {"8", "3"})
    ASSERT_EQ(Shell(Command(absl::StrCat("boost --for 1s --factor ", factor), "admin.sock") + "; sleep 1.3").status, 0);
  const double used_ns = std::stod(sharer.Wait().out);
  AwaitFirstSeconds();
  EXPECT_NEAR(Estimate(filters) / used_ns, 1, 0.15);
}

TEST_F(TimerTest, RegistersReachOnlyTheResolverWhichIsConfined) {
  if (geteuid() != 0) GTEST_SKIP() << "reading the resolver's memory needs root";
  const std::string state = directory_ / "state";
  Start("--source timer --state-dir " + state);
  const uint64_t secret = std::mt19937_64(std::random_device()())() | uint64_t{1} << 62;
  const Process sharer({kSharer, "600", absl::StrCat(secret)});
  ASSERT_TRUE(Sees(absl::StrCat("pid=", sharer.pid(), " symbol=sharer::Read")));
  const pid_t resolver = ChildPid("memd-resolver");
  ASSERT_NE(resolver, 0);
  EXPECT_TRUE(Eventually([&] { return Holds(resolver, secret); }));
  EXPECT_FALSE(Holds(daemon_->pid(), secret));

  const std::string process = absl::StrCat("/proc/", resolver);
  EXPECT_THAT(ReadText(process + "/status").value(),
              AllOf(HasSubstr("Seccomp:\t2"), HasSubstr("CapPrm:\t0000000000000000")));
  EXPECT_THAT(Shell("ls -l " + process + "/fd").out, AllOf(HasSubstr("perf_event"), Not(HasSubstr(directory_.path()))));
  kill(resolver, SIGKILL);
  EXPECT_THAT(daemon_->Wait().err, HasSubstr("resolver process has died"));
}

TEST_F(TimerTest, APauseClosesTheResolversEventsAndAnotherSourceHasNoResolver) {
  if (geteuid() != 0) GTEST_SKIP() << "listing the resolver's descriptors needs root";
  Start("--source timer");
  const std::string list = absl::StrCat("ls -l /proc/", ChildPid("memd-resolver"), "/fd");
  EXPECT_THAT(Shell(Command("pause", "admin.sock") + " -- " + list).out,
              AllOf(HasSubstr("socket"), Not(HasSubstr("perf_event"))));
  EXPECT_TRUE(Eventually([&] { return absl::StrContains(Shell(list).out, "perf_event"); }));
  daemon_.reset();
  Start("--source faults");
  EXPECT_EQ(ChildPid("memd-resolver"), 0);
}

}  // namespace
}  // namespace memd::fixtures

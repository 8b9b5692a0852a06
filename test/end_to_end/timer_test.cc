// The resolver on this machine: the timer source, and the stacks of timer samples and page faults.

#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>
#include <cstring>
#include <random>
#include <thread>

#include "daemon/discovery/proc.h"
#include "test/end_to_end/live_fixture.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::HasSubstr, ::testing::Not;
using ::testing::ContainsRegex;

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

// Two callers of the C library's memset, which has no frame pointer. With `is_fresh`, each of its pages faults.
class TwoCallers {
 public:
  explicit TwoCallers(bool is_fresh)
      : thread_([is_fresh](const std::stop_token& stop) {
          void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          madvise(memory, kBytes, MADV_NOHUGEPAGE);
          while (!stop.stop_requested()) {
            Often(memory, is_fresh);
            Seldom(memory, is_fresh);
          }
          munmap(memory, kBytes);
        }) {}

 private:
  static constexpr size_t kBytes = 256 << 10;

  // The empty statements keep the calls from becoming jumps, which would leave no frame.
  [[gnu::always_inline]] static void Fill(void* memory, bool is_fresh) {
    void* (*volatile const fill)(void*, int, size_t) = std::memset;
    if (is_fresh) madvise(memory, kBytes, MADV_DONTNEED);
    fill(memory, 1, kBytes);
    asm volatile("");
  }
  [[gnu::noinline]] static void Often(void* memory, bool is_fresh) {
    for (int i = 0; i < 3; ++i) Fill(memory, is_fresh);
  }
  [[gnu::noinline]] static void Seldom(void* memory, bool is_fresh) { Fill(memory, is_fresh); }

  std::jthread thread_;
};

class TimerTest : public LiveFixture {
 protected:
  bool Sees(absl::string_view filters) const {
    return Eventually([&] { return !Count(Ask("comm", filters)).empty(); });
  }

  // For a daemon that samples a TwoCallers of this process.
  void ExpectThreeToOne() const {
    constexpr uint64_t kEnoughSamples = 1500;  // The share's standard error is then about a point.
    const std::string own = absl::StrCat("pid=", getpid());
    double often = 0, seldom = 0;
    ASSERT_TRUE(Eventually([&] {
      v1::Answer answer;
      EXPECT_TRUE(DaemonClient(Target()).Query(Ask("caller", own), Into(answer)).ok());
      uint64_t samples = 0;
      for (const v1::Row& row : answer.rows()) {
        if (!absl::StrContains(row.values(0), "TwoCallers::")) continue;
        samples += row.measures().samples() - row.measures().dropped_samples();
        if (absl::StrContains(row.values(0), "::Often")) often = static_cast<double>(row.measures().accesses());
        if (absl::StrContains(row.values(0), "::Seldom")) seldom = static_cast<double>(row.measures().accesses());
      }
      return samples >= kEnoughSamples;
    }));
    EXPECT_NEAR(often / (often + seldom), 0.75, 0.07);
    // The costliest stack is whole.
    const std::string folded = Shell(Command("report --format folded --limit 1 --filter " + own)).out;
    EXPECT_THAT(folded, AllOf(ContainsRegex(";[^;]*::Often[^;]*;[^;]+ [0-9]+\n$"), Not(HasSubstr("[truncated]"))));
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

TEST_F(TimerTest, TellsTwoCallersApart) {
  Start("--source timer --period 500000");
  const TwoCallers callers(/*is_fresh=*/false);
  ExpectThreeToOne();
  EXPECT_THAT(Shell(Command("report --format html")).out, ContainsRegex("<title>[^<]*::Often"));
  EXPECT_THAT(Shell(Command("report --format pprof") + " | gunzip").out, HasSubstr("::Seldom"));
}

TEST_F(TimerTest, TellsTwoCallersOfPageFaultsApart) {
  Start("--source faults");
  const TwoCallers callers(/*is_fresh=*/true);
  ExpectThreeToOne();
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

TEST_F(TimerTest, APauseClosesTheResolversEventsAndFaultsWithoutStacksHaveNoResolver) {
  if (geteuid() != 0) GTEST_SKIP() << "listing the resolver's descriptors needs root";
  Start("--source timer");
  const std::string list = absl::StrCat("ls -l /proc/", ChildPid("memd-resolver"), "/fd");
  EXPECT_THAT(Shell(Command("pause", "admin.sock") + " -- " + list).out,
              AllOf(HasSubstr("socket"), Not(HasSubstr("perf_event"))));
  EXPECT_TRUE(Eventually([&] { return absl::StrContains(Shell(list).out, "perf_event"); }));
  daemon_.reset();
  Start("--source faults --no-stacks");
  EXPECT_EQ(ChildPid("memd-resolver"), 0);
  EXPECT_THAT(Shell(Command("report --format folded")).err, HasSubstr("have no call stacks"));
}

}  // namespace
}  // namespace memd::fixtures

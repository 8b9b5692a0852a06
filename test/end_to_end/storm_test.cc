// The daemon's budget, under what costs its naming most.

#include <iostream>

#include "base/bits.h"
#include "test/end_to_end/live_fixture.h"

namespace memd::fixtures {
namespace {

class StormTest : public LiveFixture {
 protected:
  void ExpectWithinBudget() const {
    // The rings come on top of the budget, but there is room for them too.
    const int64_t peak_mib = MemoryMib(daemon_->pid(), "VmHWM");
    std::cout << "Peak memory " << peak_mib << " MiB\n";
    EXPECT_LT(peak_mib, 128);
    EXPECT_LT(ListDirectory(absl::StrCat("/proc/", daemon_->pid(), "/fd")).size(), 2500);
    const v1::Ledger ledger = Status().ledger();
    EXPECT_EQ(ledger.lost() + ledger.lost_side_band() + ledger.overrun(), 0) << ledger.DebugString();
  }
};

TEST_F(StormTest, AHundredThousandShortLivedProcesses) {
  Start("--source faults --period 1");
  Run("cp /bin/true brief; for _ in 1 2; do (for _ in $(seq 50000); do ./brief; done) & done; wait");
  const int64_t end = absl::ToUnixSeconds(absl::Now());
  ASSERT_TRUE(Eventually([&] { return Status().end().seconds() > end; }));
  ExpectWithinBudget();
  v1::QueryRequest request = Ask("comm");
  request.mutable_since()->mutable_ago()->set_seconds(3600);
  Counts counts = Count(request);
  EXPECT_GT(counts["brief"], 100'000);
  EXPECT_LT(counts["unknown"], counts["brief"] / 1000);
}

TEST_F(StormTest, FourThousandWorkersWithManyMappingsBeforeAndAfterTheStart) {
  directory_.Write("server.c", R"(
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(int argc, char** argv) {
  for (int i = 0; i < 700; ++i) mmap(0, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < 4000; ++i) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    *(char*)mmap(0, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    pause();
  }
  creat(argv[1], 0600);
  pause();
})");
  Run("gcc server.c -o server");
  Start("--source faults --period 1");
  const Process server({directory_ / "server", directory_ / "ready"});
  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(directory_ / "ready"); }));
  AwaitFirstSeconds();
  ExpectWithinBudget();

  daemon_.reset();
  Start("--source faults --period 1");
  Run("head -c 1G /dev/zero | tail -c 256M >/dev/null");  // Faults, while /proc is being read.
  AwaitFirstSeconds();
  AwaitFirstSeconds();
  ExpectWithinBudget();
}

TEST_F(StormTest, ABinaryWithHalfAMillionSymbols) {
  const auto name_of = [](uint64_t index) {
    return absl::StrCat(
        "_ZN7service6detail16", absl::Hex(index / 50 * kHashMultiplier, absl::kZeroPad16), "8method",
        absl::Dec(index % 50, absl::kZeroPad2),
        "ERKSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS7_EERKSt10shared_ptrIS0_E");
  };
  std::ofstream fillers(directory_ / "fillers.s");
  std::string functions = "volatile char pages[1001 << 16];\n";
  std::string calls;
  Counts expected;
  fillers << ".section .note.GNU-stack,\"\",%progbits\n.text\n";
  for (uint64_t i = 0; i < 500'000; ++i) {
    const std::string name = name_of(i);
    if (i % 500 != 0) {
      fillers << ".type " << name << ",%function\n" << name << ": .skip 4\n.size " << name << ",4\n";
      continue;
    }
    absl::StrAppend(&functions, "void ", name, "() { pages[", (1 + i / 500) << 16, "] = 1; }\n");
    absl::StrAppend(&calls, name, "();\n");
    expected[name] = 1;
  }
  fillers.close();
  directory_.Write("large.c", absl::StrCat("#include <sys/prctl.h>\n", functions,
                                           "int main() { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);\n", calls, "}\n"));
  Run("gcc large.c fillers.s -o large");
  Start("--source faults --period 1");
  Run("./large");
  v1::QueryRequest request = Ask("symbol", "symbol_daddr=pages");
  request.set_no_demangle(true);
  ExpectEventually(request, expected);
  ExpectWithinBudget();
}

}  // namespace
}  // namespace memd::fixtures

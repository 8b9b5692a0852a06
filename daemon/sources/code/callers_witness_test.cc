// Steps a child through real code, and at every instruction holds the unwinder against the calls that really ran. The
// C library has no frame pointers, and the steps take in prologues, epilogues, the PLT and a signal handler.

#include <alloca.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "daemon/sources/code/access_resolver.h"
#include "daemon/sources/code/proc_code.h"

namespace memd {
namespace {

#if defined(__x86_64__)

volatile size_t g_sink = 0;

[[gnu::noinline]] void UseRealignedStack(size_t bytes) {
  alignas(64) std::array<char, 64> aligned;
  char* const variable = static_cast<char*>(alloca(bytes));
  g_sink = std::snprintf(aligned.data(), aligned.size(), "%d %s %.3f", 42, "text", 2.5);
  std::memmove(variable, aligned.data(), std::min(bytes, aligned.size()));
  g_sink = std::strlen(variable);
}

void Exercise() {
  std::array<int, 12> numbers = {7, 3, 10, 6, 2, 9, 5, 1, 8, 4, 0, 11};
  std::qsort(numbers.data(), numbers.size(), sizeof(int),
             [](const void* a, const void* b) { return *static_cast<const int*>(a) - *static_cast<const int*>(b); });
  UseRealignedStack(100 + g_sink % 2);
  std::raise(SIGUSR1);
  g_sink = static_cast<size_t>(std::strtod("12.5e3", nullptr));
}

class Child {
 public:
  Child() : pid_(fork()) {
    if (pid_ == 0) {
      std::signal(SIGUSR1, [](int) { UseRealignedStack(80); });
      if (ptrace(PTRACE_TRACEME, 0, 0, 0) != 0) _exit(1);
      std::raise(SIGSTOP);
      Exercise();
      _exit(0);
    }
    waitpid(pid_, &status_, 0);
    memory_ = Open(absl::StrCat("/proc/", pid_, "/mem"), O_RDONLY).value_or(Fd());
    ptrace(PTRACE_GETREGS, pid_, 0, &registers_);
  }
  ~Child() {
    if (is_alive() && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  }

  bool is_alive() const { return WIFSTOPPED(status_); }
  // The next step delivers it.
  bool has_signal() const { return WSTOPSIG(status_) == SIGUSR1; }
  uint64_t ip() const { return registers_.rip; }
  uint64_t sp() const { return registers_.rsp; }

  void Step() {
    ptrace(PTRACE_SINGLESTEP, pid_, 0, has_signal() ? SIGUSR1 : 0);
    waitpid(pid_, &status_, 0);
    ptrace(PTRACE_GETREGS, pid_, 0, &registers_);
  }
  uint64_t WordAt(uint64_t address) const { return ptrace(PTRACE_PEEKDATA, pid_, address, 0); }

  StackEnd FindCallers(AccessResolver& resolver, size_t stack_bytes, std::vector<uint64_t>& callers) {
    const user_regs_struct& r = registers_;
    const std::array<uint64_t, 18> words = {r.rax,    r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip,
                                            r.eflags, r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
    copy_.resize(stack_bytes);
    const ssize_t size = pread(memory_.get(), copy_.data(), copy_.size(), static_cast<off_t>(r.rsp));
    const RawStack stack{.registers = {reinterpret_cast<const uint8_t*>(words.data()), sizeof(words)},
                         .register_mask = SampledRegisterMask(Architecture::kX86),
                         .memory = Bytes(copy_).first(std::max<ssize_t>(size, 0))};
    callers.clear();
    return resolver.FindCallers(stack, {.ip = r.rip, .pid = static_cast<uint32_t>(pid_)}, callers);
  }

 private:
  const pid_t pid_;
  int status_ = 0;
  Fd memory_;
  user_regs_struct registers_{};
  std::vector<uint8_t> copy_;
};

// The calls that the child has made since it was first stepped, and has not returned from.
class ShadowStack {
 public:
  void Step(Child& child) {
    constexpr uint64_t kLongestCall = 8;
    const uint64_t ip = child.ip(), sp = child.sp();
    const bool enters_handler = child.has_signal();
    child.Step();
    if (!child.is_alive()) return;
    while (!calls_.empty() && child.sp() > calls_.back().slot) calls_.pop_back();
    const uint64_t top = child.WordAt(child.sp());
    if (enters_handler) calls_.push_back({sp - 1, ip});
    const bool has_called = child.sp() == sp - sizeof(uint64_t) && top - ip - 1 < kLongestCall && child.ip() != top;
    if (enters_handler || has_called) calls_.push_back({child.sp(), top - 1});
  }

  // Innermost first.
  std::vector<uint64_t> Callers() const {
    std::vector<uint64_t> callers;
    for (auto call = calls_.rbegin(); call != calls_.rend(); ++call) callers.push_back(call->address);
    return callers;
  }

 private:
  struct Call {
    uint64_t slot;  // It has returned once the stack pointer is above this.
    uint64_t address;
  };

  std::vector<Call> calls_;
};

bool StartsWith(const std::vector<uint64_t>& all, const std::vector<uint64_t>& start) {
  return start.size() <= all.size() && std::equal(start.begin(), start.end(), all.begin());
}

TEST(CallersWitnessTest, EveryStepHasItsTrueCallersAndAShortCopyIsCutButRight) {
  ProcCode code;
  const std::unique_ptr<AccessResolver> resolver = AccessResolver::Create(code, SamplePosition::kAt).value();
  Child child;
  if (!child.is_alive()) GTEST_SKIP() << "ptrace is not allowed here";
  ShadowStack shadow;
  std::vector<uint64_t> callers, fewer;
  size_t steps = 0, deepest = 0;
  for (; child.is_alive(); shadow.Step(child), ++steps) {
    const std::vector<uint64_t> truth = shadow.Callers();
    const StackEnd end = child.FindCallers(*resolver, 32 << 10, callers);
    ASSERT_TRUE(StartsWith(callers, truth) && end == StackEnd::kComplete)
        << "at " << std::hex << child.ip() << ": " << ::testing::PrintToString(callers) << " for "
        << ::testing::PrintToString(truth);
    ASSERT_EQ(child.FindCallers(*resolver, 8 * (steps % 64), fewer), StackEnd::kCut);
    ASSERT_TRUE(StartsWith(callers, fewer)) << "at " << std::hex << child.ip();
    deepest = std::max(deepest, truth.size());
  }
  EXPECT_GT(steps, 5000);
  EXPECT_GE(deepest, 8);
}

#else

TEST(CallersWitnessTest, EveryStepHasItsTrueCallersAndAShortCopyIsCutButRight) {
  GTEST_SKIP() << "it follows calls only on x86-64";
}

#endif

}  // namespace
}  // namespace memd

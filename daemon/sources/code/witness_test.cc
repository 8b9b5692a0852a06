// Steps a child through real code, libc's included, with its data, stack and thread-local data on pages that it may not
// touch. The processor's own faults then say where each instruction goes, and whether it writes.

#include <gtest/gtest.h>
#include <linux/perf_event.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/base/config.h"
#include "daemon/sources/code/access_resolver.h"
#include "daemon/sources/code/proc_code.h"

namespace memd {
namespace {

// On arm64 and POWER, stepping would keep an exclusive load and store from ever succeeding.
#if defined(__x86_64__)

constexpr size_t kPageBytes = 4096;

struct alignas(kPageBytes) Arena {
  struct Node {
    const Node* next;
  };
  std::array<char, 16 * kPageBytes> stack;
  std::array<char, 4 * kPageBytes> from, to;
  std::array<int, 24> numbers;
  std::array<Node, 16> nodes;
  std::atomic<uint64_t> counter;
} g_arena;
alignas(kPageBytes) thread_local std::array<uint64_t, kPageBytes / sizeof(uint64_t)> t_words;
alignas(16) std::array<char, 4 * kPageBytes> g_guard_stack;

bool IsGuarded(uint64_t address) {
  return address - reinterpret_cast<uint64_t>(&g_arena) < sizeof(g_arena) ||
         address - reinterpret_cast<uint64_t>(&t_words) < sizeof(t_words);
}

// The parent makes the child call this between two steps.
void Guard(int protection) {
  syscall(SYS_mprotect, &g_arena, sizeof(g_arena), protection);
  syscall(SYS_mprotect, &t_words, sizeof(t_words), protection);
  __builtin_trap();
}

void Exercise() {
  char* const from = g_arena.from.data();
  char* const to = g_arena.to.data();
  static volatile size_t sink = 0;
  for (const volatile size_t size : {3, 12, 24, 50, 100, 250, 700}) {
    std::memset(from, 'a', size);
    from[size] = '\0';
    std::memmove(to + 1, from, size + 1);
    std::memmove(to + 9, to + 1, size + 1);
    sink = std::strlen(from) + (std::memcmp(from, to + 9, size) == 0) + (std::strcmp(from, to + 9) == 0) +
           (std::strchr(from, 'b') == nullptr) + (std::strrchr(from, 'a') == nullptr) +
           (std::memchr(from, 'b', size) == nullptr) + (strncasecmp(from, to + 9, size) == 0);
  }
  sink = std::snprintf(to, kPageBytes, "%d %s %.3f", 42, "text", 2.5);
  sink = static_cast<size_t>(std::strtod("12.5e3", nullptr));
  for (size_t i = 0; i < g_arena.numbers.size(); ++i) g_arena.numbers[i] = static_cast<int>(i * 7 % 11);
  std::qsort(g_arena.numbers.data(), g_arena.numbers.size(), sizeof(int),
             [](const void* a, const void* b) { return *static_cast<const int*>(a) - *static_cast<const int*>(b); });
  for (size_t i = 0; i < 4; ++i) t_words[i * 9] += g_arena.counter.fetch_add(1);
  sink = sink + t_words[9];

  // What a compiler writes only when it optimizes, or for sizes that take too many steps.
  for (size_t i = 0; i + 1 < g_arena.nodes.size(); ++i) g_arena.nodes[i].next = &g_arena.nodes[i + 1];
  const Arena::Node* node = g_arena.nodes.data();
  asm volatile("1: mov (%0), %0; test %0, %0; jnz 1b" : "+r"(node) : : "memory", "cc");
  const char* source = from;
  char* destination = to;
  size_t count = 5;
  asm volatile("rep movsq; mov $3, %%ecx; rep stosb" : "+S"(source), "+D"(destination), "+c"(count) : : "memory");
  asm volatile("incq %%fs:16(%0)"
               :
               : "r"(reinterpret_cast<char*>(&t_words) - static_cast<char*>(__builtin_thread_pointer()))
               : "memory", "cc");
}

[[noreturn]] void RunChild() {
  if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(1);
  // The dynamic linker binds each function now, so that its thousands of steps are not among those that are checked.
  Exercise();
  syscall(SYS_getpid);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = g_arena.stack.data(), .ss_flags = 0, .ss_size = g_arena.stack.size()};
  makecontext(
      &context,
      [] {
        asm volatile("int3");
        Exercise();
        __builtin_trap();
      },
      0);
  setcontext(&context);
  _exit(1);
}

struct Step {
  user_regs_struct registers;
  std::optional<uint64_t> fault = {};  // Where it first touched guarded memory.
  std::optional<uint64_t> write_fault = {};
};

class Child {
 public:
  Child() : pid_(fork()) {
    if (pid_ == 0) RunChild();
  }
  Child(const Child&) = delete;
  ~Child() {
    if (is_reaped_) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  uint32_t pid() const { return pid_; }

  // Empty if the child cannot be traced.
  std::vector<Step> Trace() {
    std::vector<Step> steps;
    if (Wait() != SIGTRAP) return steps;
    SetGuard(PROT_NONE);
    for (int signal = SIGTRAP; signal == SIGTRAP;) {
      Step& step = steps.emplace_back(Step{Registers()});
      if (signal = Resume(PTRACE_SINGLESTEP); signal != SIGSEGV) continue;
      step.fault = FaultAddress();
      SetGuard(PROT_READ);
      if (signal = Resume(PTRACE_SINGLESTEP); signal == SIGSEGV) {
        step.write_fault = FaultAddress();
        SetGuard(PROT_READ | PROT_WRITE);
        signal = Resume(PTRACE_SINGLESTEP);
      }
      SetGuard(PROT_NONE);
    }
    return steps;
  }

 private:
  // Returns the signal that stopped it, or 0.
  int Wait() {
    int status = 0;
    is_reaped_ = waitpid(pid_, &status, 0) != pid_ || !WIFSTOPPED(status);
    return is_reaped_ ? 0 : WSTOPSIG(status);
  }
  int Resume(__ptrace_request how) { return ptrace(how, pid_, nullptr, nullptr) == 0 ? Wait() : 0; }

  user_regs_struct Registers() const {
    user_regs_struct registers{};
    ptrace(PTRACE_GETREGS, pid_, nullptr, &registers);
    return registers;
  }

  uint64_t FaultAddress() const {
    siginfo_t info{};
    ptrace(PTRACE_GETSIGINFO, pid_, nullptr, &info);
    return reinterpret_cast<uint64_t>(info.si_addr);
  }

  void SetGuard(int protection) {
    user_regs_struct saved = Registers(), call = saved;
    call.rip = reinterpret_cast<uint64_t>(&Guard);
    call.rsp = reinterpret_cast<uint64_t>(&g_guard_stack + 1) - sizeof(uint64_t);
    call.rdi = protection;
    ptrace(PTRACE_SETREGS, pid_, nullptr, &call);
    EXPECT_EQ(Resume(PTRACE_CONT), SIGILL);
    ptrace(PTRACE_SETREGS, pid_, nullptr, &saved);
  }

  const pid_t pid_;
  bool is_reaped_ = false;
};

class Witness {
 public:
  Witness(uint32_t pid, const std::vector<Step>& steps, bool has_files) : pid_(pid), steps_(steps) {
    code_.has_files = has_files;
    code_.thread_pointer = steps.front().registers.fs_base;
  }

  // The instruction at each step, by the registers before it.
  void CheckAt() {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      const ResolvedSample sample = Resolve(*at_, i);
      const bool claims_guarded = (sample.op == Op::kLoad || sample.op == Op::kStore) && IsGuarded(sample.address);
      if (!step.fault) {
        // A mask may select nothing.
        EXPECT_FALSE(claims_guarded && sample.access_bytes != 0) << "step " << i;
      } else if (sample.op == Op::kUnknown) {
        ADD_FAILURE() << "step " << i << " is not decoded";
      } else {
        // Of an instruction with two accesses, such as a call through a table, one is reported.
        EXPECT_TRUE(Matches(sample, step) || (!claims_guarded && sample.op == Op::kLoad && step.write_fault))
            << "step " << i;
      }
    }
  }

  // The same by the registers after it. Returns the share of the guarded accesses that got their address.
  double CheckAfter() {
    int accesses = 0, exact = 0;
    for (size_t i = 2; i < steps_.size(); ++i) {
      accesses += steps_[i - 1].fault.has_value();
      const ResolvedSample sample = Resolve(*after_, i);
      if (!IsGuarded(sample.address) || sample.op == Op::kPrefetch) continue;
      // It may be of a fused comparison, of the instruction before, of a `rep` under way, or of a chase's next turn.
      const auto near = std::span(steps_).subspan(i - 2).first(std::min<size_t>(5, steps_.size() - i + 2));
      EXPECT_TRUE(std::ranges::any_of(near,
                                      [&](const Step& step) {
                                        return step.registers.rip == sample.ip &&
                                               (Matches(sample, step) || (sample.access_bytes == 0 && !step.fault));
                                      }))
          << "step " << i;
      exact += steps_[i - 1].fault.has_value();
    }
    return static_cast<double>(exact) / accesses;
  }

 private:
  static bool Matches(const ResolvedSample& sample, const Step& step) {
    const bool writes = sample.op == Op::kStore || sample.locked == Locked::kYes;
    const std::optional<uint64_t> truth = writes ? step.write_fault : step.fault;
    if (!truth || (!writes && step.write_fault == step.fault)) return false;
    // A masked access faults at a byte that its mask selects.
    constexpr uint64_t kMaxVectorBytes = 64;
    return sample.access_bytes == 0 ? *truth - sample.address < kMaxVectorBytes : *truth == sample.address;
  }

  ResolvedSample Resolve(AccessResolver& resolver, size_t step) const {
    const user_regs_struct& r = steps_[step].registers;
    const std::array<uint64_t, 18> values = {r.rax,    r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip,
                                             r.eflags, r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
    ResolvedSample sample{.time_ns = step, .ip = r.rip, .pid = pid_, .tid = pid_};
    resolver.ResolveTimerSample({PERF_SAMPLE_REGS_ABI_64, values}, sample);
    return sample;
  }

  const uint32_t pid_;
  const std::vector<Step>& steps_;
  ProcCode code_;
  const std::unique_ptr<AccessResolver> at_ = AccessResolver::Create(code_, SamplePosition::kAt).value();
  const std::unique_ptr<AccessResolver> after_ = AccessResolver::Create(code_, SamplePosition::kAfter).value();
};

TEST(WitnessTest, AddressesAreThoseThatTheProcessorFaultsOn) {
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
  GTEST_SKIP() << "a sanitizer's own code would take most of the steps, and cannot run on the guard's stack";
#endif
  Child child;
  const std::vector<Step> steps = child.Trace();
  if (steps.empty()) GTEST_SKIP() << "ptrace is not allowed here";
  ASSERT_GT(std::ranges::count_if(steps, [](const Step& step) { return step.fault.has_value(); }), 2000);
  for (const bool has_files : {true, false}) {
    SCOPED_TRACE(has_files ? "from files" : "as JIT code");
    Witness witness(child.pid(), steps, has_files);
    witness.CheckAt();
    // Calls and returns are accesses too, but a sample after one does not tell its instruction.
    EXPECT_GT(witness.CheckAfter(), 0.6);
  }
}

#else

TEST(WitnessTest, AddressesAreThoseThatTheProcessorFaultsOn) { GTEST_SKIP() << "it steps only x86-64 code"; }

#endif

}  // namespace
}  // namespace memd

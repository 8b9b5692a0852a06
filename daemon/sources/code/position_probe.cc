#include "daemon/sources/code/position_probe.h"

#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <ctime>

#include "absl/cleanup/cleanup.h"
#include "base/mutex.h"

namespace memd {
namespace {

// The loop evicts this many cache lines, and then follows a pointer in each to the next.
constexpr int kLoads = 8;
// More than a page apart, so that no prefetcher fetches one with another.
struct Node {
  const Node* next;
  std::array<char, 4096 + 256 - sizeof(void*)> gap;
};

// Each load is followed by instructions that cannot stall, so that "after one load" is not "at the next".
#if defined(__x86_64__)
constexpr uintptr_t kLoadBytes = 3, kStepBytes = kLoadBytes + 8;
void Evict(const Node& node) { asm volatile("clflush %0" : : "m"(node.next) : "memory"); }
#define MEMD_CHASE "mfence; lea 1f(%%rip), %0; mov %0, %1; 1: .rept %c3; mov (%2), %2; .rept 8; nop; .endr; .endr"
#define MEMD_POINTER "+a"
uintptr_t InstructionPointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RIP]; }
#elif defined(__aarch64__)
constexpr uintptr_t kLoadBytes = 4, kStepBytes = kLoadBytes + 8 * 4;
void Evict(const Node& node) { asm volatile("dc civac, %0" : : "r"(&node) : "memory"); }
#define MEMD_CHASE "dsb sy; adr %0, 1f; str %0, %1; 1: .rept %c3; ldr %2, [%2]; .rept 8; nop; .endr; .endr"
#define MEMD_POINTER "+r"
uintptr_t InstructionPointer(const ucontext_t& context) { return context.uc_mcontext.pc; }
#else
constexpr uintptr_t kLoadBytes = 4, kStepBytes = kLoadBytes + 8 * 4;
void Evict(const Node& node) { asm volatile("dcbf 0, %0" : : "r"(&node) : "memory"); }
#define MEMD_CHASE                                                                                \
  "sync; mflr 0; bcl 20, 31, 2f; 2: mflr %0; mtlr 0; addi %0, %0, 1f - 2b; std%U1%X1 %0, %1; 1: " \
  ".rept %3; ld %2, 0(%2); .rept 8; nop; .endr; .endr"
#define MEMD_POINTER "+b"
uintptr_t InstructionPointer(const ucontext_t& context) { return context.uc_mcontext.gp_regs[32]; }  // After r31.
#endif

// Written by the probing thread and its signal handler alone.
uintptr_t g_first_load = 0;
std::atomic<uintptr_t> g_interrupted_at = 0;

void OnTimer(int, siginfo_t*, void* context) {
  g_interrupted_at.store(InstructionPointer(*static_cast<ucontext_t*>(context)), std::memory_order_relaxed);
}

[[gnu::noinline]] void Stall(const std::array<Node, kLoads>& nodes) {
  for (const Node& node : nodes) Evict(node);
  const Node* node = nodes.data();
  uintptr_t scratch = 0;
#if defined(__powerpc64__)
  asm volatile(MEMD_CHASE
               : "=&b"(scratch), "=m"(g_first_load), MEMD_POINTER(node)
               : "i"(kLoads)
               : "memory", "r0", "lr");
#else
  asm volatile(MEMD_CHASE : "=&r"(scratch), "=m"(g_first_load), MEMD_POINTER(node) : "i"(kLoads) : "memory");
#endif
}

void Count(uintptr_t ip, PositionCounts& counts) {
  const uintptr_t offset = ip - g_first_load;
  // The first load also follows the barrier, which stalls too.
  const bool is_in_chase = offset > 0 && offset < kLoads * kStepBytes;
  if (is_in_chase && offset % kStepBytes == 0) {
    ++counts.at;
  } else if (is_in_chase && offset % kStepBytes == kLoadBytes) {
    ++counts.after;
  } else {
    ++counts.elsewhere;
  }
}

}  // namespace

SamplePosition PositionCounts::Verdict() const {
  // If both were as likely, a lead of 16 to 4 would come about once in 170 tries, and 16 to 0 once in 65,000.
  constexpr uint32_t kMinVotes = 16, kMinLead = 4;
  // The loads take over half of the loop's time. An emulator that stops anywhere gives each position under a tenth.
  const uint32_t needed = std::max(kMinVotes, (at + after + elsewhere) / 5);
  if (after >= needed && after >= kMinLead * at) return SamplePosition::kAfter;
  if (at >= needed && at >= kMinLead * after) return SamplePosition::kAt;
  return SamplePosition::kUnknown;
}

PositionCounts ProbeSamplePosition() {
  static Mutex mutex;
  const MutexLock lock(mutex);
  PositionCounts counts;

  struct sigaction action = {}, old_action = {};
  action.sa_sigaction = OnTimer;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  if (sigaction(SIGRTMIN, &action, &old_action) != 0) return counts;
  sigset_t signals, old_signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGRTMIN);
  pthread_sigmask(SIG_UNBLOCK, &signals, &old_signals);
  const absl::Cleanup restore = [&] {
    pthread_sigmask(SIG_SETMASK, &old_signals, nullptr);
    sigaction(SIGRTMIN, &old_action, nullptr);
  };

  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGRTMIN;
  event._sigev_un._tid = gettid();
  timer_t timer = {};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return counts;
  const absl::Cleanup delete_timer = [&] { timer_delete(timer); };

  std::array<Node, kLoads> nodes;
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i].next = &nodes[(i + 3) % kLoads];  // 3 and 8 share no factor.

  // Setting a timer takes a guest about 10 microseconds, and the loop has to be running when it fires.
  constexpr itimerspec kOnce = {.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = 30'000}};
  constexpr int kMaxInterrupts = 160;
  // Each takes about a microsecond, so this is reached only if the signal never comes.
  constexpr int kMaxStalls = 200'000;
  int stalls = 0;
  for (int i = 0; i < kMaxInterrupts && counts.Verdict() == SamplePosition::kUnknown; ++i) {
    g_interrupted_at.store(0, std::memory_order_relaxed);
    if (timer_settime(timer, 0, &kOnce, nullptr) != 0) break;
    while (g_interrupted_at.load(std::memory_order_relaxed) == 0) {
      if (++stalls > kMaxStalls) return counts;
      Stall(nodes);
    }
    Count(g_interrupted_at.load(std::memory_order_relaxed), counts);
  }
  return counts;
}

}  // namespace memd

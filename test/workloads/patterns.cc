// Programs with one memory problem each, or none. `patterns NAME [SECONDS]` prints its rate of work. A name that
// ends in "-fixed" does the same work without the problem.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "base/check.h"

// Outside any namespace, so that their symbols are their names.
extern "C" {
struct alignas(128) Tallies {
  std::array<volatile uint32_t, 64> by_worker;
};
Tallies tallies;

struct alignas(128) Route {
  volatile uint64_t shard_count;
  std::array<volatile uint64_t, 31> last_seen;
};
Route route;

alignas(128) std::atomic<uint32_t> next_ticket;
}

namespace {

alignas(128) std::atomic<bool> stopping = false;
double seconds = 2;

bool Running() { return !stopping.load(std::memory_order_relaxed); }

// A few cycles of work for each round, which the compiler must keep.
uint64_t Churn(uint64_t state, int rounds) {
  for (int i = 0; i < rounds; ++i) {
    state = (state ^ state >> 31) * 0x9FB21C651E98DF25 + 1;
    asm volatile("" : "+r"(state));
  }
  return state;
}

using Job = std::function<uint64_t()>;

// Runs the jobs side by side, and returns the steps that they took.
uint64_t RunTogether(const std::vector<Job>& jobs) {
  std::atomic<uint64_t> steps = 0;
  {
    std::vector<std::jthread> threads;
    for (const Job& job : jobs) threads.emplace_back([&] { steps += job(); });
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    stopping = true;
  }
  return steps;
}

// With no rounds, nothing would use a step's result, and the compiler would drop its loads.
template <typename Step>
uint64_t Repeat(int rounds, Step step) {
  uint64_t steps = 0;
  for (uint64_t state = 1; Running(); ++steps) state = Churn(step(state), rounds);
  return steps;
}

[[gnu::noinline]] uint64_t CountRequests(volatile uint32_t& tally) {
  return Repeat(3, [&](uint64_t state) { return state + (tally = tally + 1, 0); });
}

[[gnu::noinline]] uint64_t PickShards() {
  return Repeat(3, [](uint64_t state) { return state + route.shard_count; });
}

// It works so long between two stores that none of them makes it wait.
[[gnu::noinline]] uint64_t NoteHeartbeats(volatile uint64_t& last_seen) {
  Repeat(80, [&](uint64_t state) { return (last_seen = state, state); });
  return 0;
}

[[gnu::noinline]] uint64_t TakeTickets(std::atomic<uint32_t>& counter) {
  return Repeat(2, [&](uint64_t state) { return state + counter.fetch_add(1); });
}

[[gnu::noinline]] uint64_t LookUp(const uint64_t* table, size_t count) {
  return Repeat(1, [=](uint64_t state) { return state + table[(state >> 17) & (count - 1)]; });
}

void* Map(size_t bytes, int flags) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

// Two 4-byte counters, which in the first form share an 8-byte word.
uint64_t Neighbours(bool fixed) {
  return RunTogether({[] { return CountRequests(tallies.by_worker[0]); },
                      [=] { return CountRequests(tallies.by_worker[fixed ? 32 : 1]); }});
}

uint64_t Heartbeat(bool fixed) {
  return RunTogether({PickShards, [=] { return NoteHeartbeats(route.last_seen[fixed ? 20 : 2]); }});
}

uint64_t Tickets(bool fixed) {
  const auto take = [=] {
    alignas(128) thread_local std::atomic<uint32_t> own = 0;
    return TakeTickets(fixed ? own : next_ticket);
  };
  return RunTogether({take, take});
}

template <size_t kAlignment>
struct alignas(128) Mailbox {
  alignas(kAlignment) std::atomic<uint32_t> sent = 0;
  alignas(kAlignment) std::atomic<uint32_t> taken = 0;
};

template <size_t kAlignment>
uint64_t UseMailbox() {
  const auto box = std::make_unique<Mailbox<kAlignment>>();
  return RunTogether({[&] { return TakeTickets(box->sent); }, [&] { return TakeTickets(box->taken); }});
}

uint64_t Mail(bool fixed) { return fixed ? UseMailbox<128>() : UseMailbox<4>(); }

uint64_t Prefork(bool fixed) {
  auto* const slots = static_cast<uint32_t*>(Map(4096, MAP_SHARED));
  const pid_t child = fork();
  const uint64_t steps = RunTogether({[=] { return CountRequests(slots[child == 0 ? (fixed ? 64 : 4) : 0]); }});
  if (child == 0) _exit(0);
  waitpid(child, nullptr, 0);
  return 2 * steps;
}

uint64_t LookUpIn(size_t bytes, int advice) {
  auto* const table = static_cast<uint64_t*>(Map(bytes, MAP_PRIVATE));
  madvise(table, bytes, advice);
  for (size_t i = 0; i < bytes / sizeof(uint64_t); i += 512) table[i] = i;
  return RunTogether({[=] { return LookUp(table, bytes / sizeof(uint64_t)); }});
}

uint64_t BigTable(bool fixed) { return LookUpIn(256 << 20, fixed ? MADV_HUGEPAGE : MADV_NOHUGEPAGE); }

struct SpreadAccount {
  uint64_t balance;
  std::array<char, 240> address;
  uint64_t limit;
};
struct CompactAccount {
  uint64_t balance;
  uint64_t limit;
  std::array<char, 240> address;
};

template <typename Account>
[[gnu::noinline]] uint64_t CheckAccounts(const Account* accounts, size_t count) {
  uint64_t next = 0;
  return Repeat(1, [&](uint64_t state) {
    const Account& account = accounts[(next += 7919) & (count - 1)];
    return state + account.balance + account.limit;
  });
}

template <typename Account>
uint64_t CheckAccountsOnHugePages() {
  constexpr size_t kCount = 2 << 20;
  auto* const accounts = static_cast<Account*>(Map(kCount * sizeof(Account), MAP_PRIVATE));
  madvise(accounts, kCount * sizeof(Account), MADV_HUGEPAGE);
  for (size_t i = 0; i < kCount; ++i) accounts[i].balance = i;
  return RunTogether({[=] { return CheckAccounts(accounts, kCount); }});
}

uint64_t Accounts(bool fixed) {
  return fixed ? CheckAccountsOnHugePages<CompactAccount>() : CheckAccountsOnHugePages<SpreadAccount>();
}

uint64_t SmallTable(bool /*fixed*/) { return LookUpIn(8 << 10, MADV_NOHUGEPAGE); }
uint64_t Readers(bool /*fixed*/) { return RunTogether({PickShards, PickShards}); }

// One thread after another counts at the same address.
uint64_t Relay(bool /*fixed*/) {
  constexpr int kTurns = 10;
  seconds /= kTurns;
  uint64_t steps = 0;
  for (int turn = 0; turn < kTurns; ++turn) {
    stopping = false;
    steps += RunTogether({[] { return TakeTickets(next_ticket); }});
  }
  seconds *= kTurns;
  return steps;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, uint64_t (*)(bool)> patterns = {
      {"neighbours", Neighbours}, {"heartbeat", Heartbeat},    {"tickets", Tickets}, {"prefork", Prefork},
      {"big-table", BigTable},    {"small-table", SmallTable}, {"readers", Readers}, {"relay", Relay},
      {"mailbox", Mail},          {"accounts", Accounts}};
  std::string name = argc > 1 ? argv[1] : "";
  const bool fixed = name.ends_with("-fixed");
  if (fixed) name.resize(name.rfind('-'));
  if (!patterns.contains(name)) {
    for (const auto& [each, run] : patterns) std::fprintf(stderr, "patterns %s[-fixed] [SECONDS]\n", each.c_str());
    return 2;
  }
  if (argc > 2) seconds = std::strtod(argv[2], nullptr);
  const auto steps = static_cast<double>(patterns.at(name)(fixed));
  std::printf("%.1f million steps a second\n", steps / seconds / 1e6);
}

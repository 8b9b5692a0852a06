#include "profile/analysis/verdict.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace memd {
namespace {

// With fewer of either, one stray sample could decide the verdict.
constexpr uint64_t kLeastContendedLoads = 20;
constexpr uint64_t kLeastStores = 5;
// The share of contended loads that one kind must explain for the verdict to be that kind alone.
constexpr double kClearShare = 0.8;

struct Blame {
  double on_same_bytes = 0;
  double on_other_bytes = 0;
  // The worst of each.
  uint32_t shared_offset = 0;
  uint32_t victim_offset = 0;
};

uint64_t StoresOf(const LineUses::mapped_type& threads) {
  uint64_t stores = 0;
  for (const auto& [tid, use] : threads) stores += use.stores;
  return stores;
}

// A contended load follows another thread's store. Where that thread also uses the load's bytes, moving its other
// bytes away would not help. So only the stores of threads that keep off these bytes count against the layout.
Blame Apportion(const LineUses& uses) {
  std::map<uint64_t, uint64_t> stores_by_thread;
  uint64_t all_stores = 0;
  for (const auto& [offset, threads] : uses) {
    for (const auto& [tid, use] : threads) stores_by_thread[tid] += use.stores;
    all_stores += StoresOf(threads);
  }
  Blame blame;
  Blame worst;
  for (const auto& [offset, threads] : uses) {
    const uint64_t stores_here = StoresOf(threads);
    uint64_t by_strangers = all_stores;
    for (const auto& [tid, use] : threads) by_strangers -= stores_by_thread[tid];
    Blame own;
    for (const auto& [tid, use] : threads) {
      const auto same = static_cast<double>(stores_here - use.stores);
      // Bytes that nobody writes suffer from every other thread's stores.
      const auto other = static_cast<double>(same == 0 ? all_stores - stores_by_thread[tid] : by_strangers);
      if (same + other == 0) continue;
      own.on_same_bytes += static_cast<double>(use.contended_loads) * same / (same + other);
      own.on_other_bytes += static_cast<double>(use.contended_loads) * other / (same + other);
    }
    blame.on_same_bytes += own.on_same_bytes;
    blame.on_other_bytes += own.on_other_bytes;
    if (own.on_same_bytes > worst.on_same_bytes) blame.shared_offset = offset;
    if (own.on_other_bytes > worst.on_other_bytes) blame.victim_offset = offset;
    worst = {std::max(worst.on_same_bytes, own.on_same_bytes), std::max(worst.on_other_bytes, own.on_other_bytes)};
  }
  return blame;
}

std::string Hex(uint32_t offset) { return absl::StrFormat("+0x%02x", offset); }

// The one with most stores, other than `victim`.
uint32_t BusiestOffset(const LineUses& uses, uint32_t victim) {
  return std::ranges::max_element(
             uses, {}, [&](const auto& entry) { return entry.first == victim ? 0 : 1 + StoresOf(entry.second); })
      ->first;
}

std::string FalseAdvice(const LineUses& uses, uint32_t victim) {
  if (StoresOf(uses.at(victim)) > 0) {
    return absl::StrCat("Different threads write ", Hex(victim), " and ", Hex(BusiestOffset(uses, victim)),
                        "; give each thread's data a line of its own.");
  }
  return absl::StrCat("Writes to ", Hex(BusiestOffset(uses, victim)), " slow the threads that only read ", Hex(victim),
                      "; put the two on separate lines.");
}

}  // namespace

bool WaitsForAnotherThread(const LineUses& uses) {
  const Blame blame = Apportion(uses);
  return blame.on_same_bytes + blame.on_other_bytes > 0;
}

SharingVerdict JudgeLine(const LineUses& uses, bool has_other_chip_loads) {
  uint64_t contended = 0;
  uint64_t stores = 0;
  std::set<uint64_t> tids;
  for (const auto& [offset, threads] : uses) {
    stores += StoresOf(threads);
    for (const auto& [tid, use] : threads) {
      contended += use.contended_loads;
      tids.insert(tid);
    }
  }
  if (contended == 0 && has_other_chip_loads) {
    return {"unclear", "Another chip served it, which may be plain memory; see `memctl numa`."};
  }
  if (contended < kLeastContendedLoads)
    return {"unclear", "Too few samples; ask for a longer time, or boost the rate."};
  if (tids.size() < 2) return {"unclear", "One thread was seen; it may be moving between CPUs, so try pinning it."};
  const Blame blame = Apportion(uses);
  const double explained = blame.on_same_bytes + blame.on_other_bytes;
  if (stores < kLeastStores || explained < static_cast<double>(contended) / 2) {
    return {"unclear", "Too few stores were sampled to tell who writes what; sample stores, or for longer."};
  }
  if (blame.on_other_bytes >= kClearShare * explained) return {"false", FalseAdvice(uses, blame.victim_offset)};
  const std::string shared =
      absl::StrCat(uses.at(blame.shared_offset).size(), " threads share ", Hex(blame.shared_offset));
  if (blame.on_same_bytes >= kClearShare * explained) {
    return {"true",
            absl::StrCat(shared, ", so padding will not help; write it less often, or keep a copy for each thread.")};
  }
  return {"mixed",
          absl::StrCat(shared, ", and other bytes get in each other's way too; move ",
                       Hex(blame.victim_offset == blame.shared_offset ? BusiestOffset(uses, blame.shared_offset)
                                                                      : blame.victim_offset),
                       " to another line first.")};
}

}  // namespace memd

// Bounds the time spent on decoding, whatever code the host runs. Work is counted in bytes of code scanned, at about
// 5 ns each, and other steps count as the bytes that would take as long.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace memd {

class WorkBudget {
 public:
  // A system call on a file.
  static constexpr int64_t kSmallStep = 512;
  // A request to another process, or the opening of an ELF file.
  static constexpr int64_t kLargeStep = 8192;

  void OnSample() { balance_ = std::min(balance_ + kPerSample, kMaxBalance); }

  // Work that has begun is finished, and later samples pay off the debt.
  bool IsSpent() const { return balance_ <= 0; }
  void Spend(int64_t work) { balance_ -= work; }
  void SpendOnPlan(size_t paths) { Spend(kPathStep * static_cast<int64_t>(paths + 1)); }

 private:
  // Decoding and solving the instructions of one path.
  static constexpr int64_t kPathStep = 2048;
  // In the long run a sample may cost about 60 microseconds. The reserve is for the start, when all code is new.
  static constexpr int64_t kPerSample = 12 << 10, kMaxBalance = 32 << 20;

  int64_t balance_ = kMaxBalance;
};

}  // namespace memd

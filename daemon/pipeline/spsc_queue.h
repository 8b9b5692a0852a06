// A lock-free queue from one thread to one other.

#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

namespace memd {

template <typename T, uint32_t kCapacity>
class SpscQueue {
  static_assert((kCapacity & (kCapacity - 1)) == 0, "the counters wrap");

 public:
  // For the producer.
  uint32_t size() const { return pushed_.load(std::memory_order_relaxed) - popped_.load(std::memory_order_acquire); }

  // For the producer. Waits until fewer than `size` items are left.
  void WaitUntilBelow(uint32_t size) const {
    const uint32_t pushed = pushed_.load(std::memory_order_relaxed);
    for (uint32_t popped = 0; pushed - (popped = popped_.load(std::memory_order_acquire)) >= size;)
      popped_.wait(popped);
  }

  // For the producer. Waits while the queue is full.
  void Push(T item) {
    WaitUntilBelow(kCapacity);
    const uint32_t pushed = pushed_.load(std::memory_order_relaxed);
    slots_[pushed % kCapacity] = std::move(item);
    pushed_.store(pushed + 1, std::memory_order_release);
    pushed_.notify_one();
  }

  // For the consumer. Waits while the queue is empty.
  T Pop() {
    const uint32_t popped = popped_.load(std::memory_order_relaxed);
    pushed_.wait(popped, std::memory_order_acquire);
    T item = std::exchange(slots_[popped % kCapacity], {});
    popped_.store(popped + 1, std::memory_order_release);
    popped_.notify_one();
    return item;
  }

 private:
  std::array<T, kCapacity> slots_{};
  // Written by the producer. Its release publishes the slot just filled.
  alignas(64) std::atomic<uint32_t> pushed_ = 0;
  // Written by the consumer. Its release hands the slot just emptied back.
  alignas(64) std::atomic<uint32_t> popped_ = 0;
};

}  // namespace memd

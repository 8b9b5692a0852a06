#include "decoders/perf/ring.h"

#include <algorithm>
#include <atomic>

#include "decoders/perf/record.h"

namespace memd::perf {
namespace {

template <typename T>
T Acquire(T& shared) {
  return std::atomic_ref(shared).load(std::memory_order_acquire);
}

}  // namespace

std::optional<spe::TimeConversion> ReadTimeConversion(ControlPage& page) {
  while (true) {
    const uint32_t sequence = Acquire(page.sequence);
    const uint64_t capabilities = Acquire(page.capabilities);
    spe::TimeConversion conversion{Acquire(page.time_shift), Acquire(page.time_multiplier), Acquire(page.time_zero)};
    if ((capabilities & ControlPage::kHasShortCounter) != 0) {
      conversion.reference_ticks = Acquire(page.time_cycles);
      conversion.tick_mask = Acquire(page.time_mask);
    }
    if (sequence % 2 != 0 || Acquire(page.sequence) != sequence) continue;
    if ((capabilities & ControlPage::kHasTimeZero) == 0) return std::nullopt;
    return conversion;
  }
}

Ring::Unread Ring::Take() {
  // Acquire: the bytes below the head were written before it moved.
  const uint64_t size = std::min<uint64_t>(Acquire(head_) - taken_, data_.size());
  const Bytes to_end = data_.subspan(taken_ & (data_.size() - 1));
  const Bytes first = to_end.first(std::min<uint64_t>(size, to_end.size()));
  const Unread unread{taken_, first, data_.first(size - first.size())};
  taken_ += size;
  return unread;
}

std::array<Bytes, 3> Ring::TakeRecords() {
  const auto [position, first, second] = Take();
  if (second.empty()) return {first};
  Bytes rest = first;
  while (TakeRecord(rest, std::endian::native)) {
  }
  // Records are multiples of 8 bytes, so a header never wraps. Anything else is damage, for the decoder to count.
  const size_t size = rest.size() < kHeaderSize ? 0 : RecordSize(rest.data(), std::endian::native);
  if (size <= rest.size() || size - rest.size() > second.size()) return {first, second};
  const Bytes remainder = second.first(size - rest.size());
  wrapped_.assign(rest.begin(), rest.end());
  wrapped_.insert(wrapped_.end(), remainder.begin(), remainder.end());
  return {first.first(first.size() - rest.size()), wrapped_, second.subspan(remainder.size())};
}

// Release: we are done with the bytes before the kernel sees that it may overwrite them.
void Ring::Release() { std::atomic_ref(tail_).store(taken_, std::memory_order_release); }

// The kernel drops a record that does not fit, so a ring can lose some before it is full. A quarter is ample for that.
bool Ring::IsNearlyFull() const { return Acquire(head_) - tail_ > data_.size() / 4 * 3; }

}  // namespace memd::perf

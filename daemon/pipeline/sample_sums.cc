#include "daemon/pipeline/sample_sums.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/bits.h"
#include "base/check.h"
#include "base/hot.h"

namespace memd {
namespace {

// A row's word of counts, which is 0 in an empty slot. Samples without a latency have rows of their own. A row is full
// once the top bit of its number of samples is set, and further samples start another, so that no sum overflows.
constexpr int kLatencyBits = 16;
constexpr BitField kSamples{0, 24}, kCycles{24, 39};
constexpr uint64_t kIsFull = Bit(kSamples.bits - 1), kIsTimed = Bit(63);
static_assert(kSamples.bits - 1 + kLatencyBits <= kCycles.bits);

// Within a slot, counted from the end of the key.
constexpr size_t kCountsWord = 0, kSquaresWord = 1, kFirstStageWord = 2;

constexpr size_t kCacheLineBytes = 64;
// A smaller table stays in the first cache, and prefetching it would be wasted work.
constexpr size_t kPrefetchAboveRows = 512;

// A collision costs a mispredicted branch. That is worth many empty slots while they stay in the cache.
size_t SlotsFor(size_t rows) {
  constexpr size_t kCachedSlots = 8192, kCachedSlotsPerRow = 4, kFullestPercent = 60;
  return std::bit_ceil(std::max({std::min(kCachedSlotsPerRow * rows, kCachedSlots), rows * 100 / kFullestPercent,
                                 kCacheLineBytes / sizeof(uint64_t)}));
}

uint64_t Mixed(uint64_t hash, uint64_t word) { return (std::rotl(hash, 32) ^ word ^ (word >> 29)) * kHashMultiplier; }

// Whether `slot` has the row that takes the sample with key number `i` and these `counts`.
template <size_t kKeyWords>
bool Holds(const uint64_t* slot, const KeyPacker::Words* keys, size_t i, uint64_t counts) {
  uint64_t difference = (slot[kKeyWords + kCountsWord] ^ counts) & (kIsTimed | kIsFull);
  for (size_t word = 0; word != kKeyWords; ++word) difference |= slot[word] ^ keys[word][i];
  return difference == 0;
}

Measures MeasuresOf(const uint64_t* sums, uint64_t period, bool has_stages) {
  const uint64_t samples = kSamples.Get(sums[kCountsWord]);
  const uint64_t timed = (sums[kCountsWord] & kIsTimed) != 0 ? samples : 0;
  const uint64_t cycles = kCycles.Get(sums[kCountsWord]);
  const double squared_period = static_cast<double>(period) * static_cast<double>(period);
  const auto variance = [&](uint64_t sum) { return squared_period * static_cast<double>(static_cast<int64_t>(sum)); };
  const auto stage = [&](size_t index) { return has_stages ? sums[kFirstStageWord + index] * period : 0; };
  return {{.samples = samples,
           .weight = cycles,
           .timed_samples = timed,
           .accesses = samples * period,
           .scaled_weight = cycles * period,
           .timed_accesses = timed * period,
           .accesses_variance = variance(samples),
           .cycles_variance = variance(sums[kSquaresWord])},
          {.scaled_issue_cycles = stage(0),
           .scaled_translation_cycles = stage(1),
           .scaled_retire_cycles = stage(2),
           .timed_variance = variance(timed),
           .timed_cycles_covariance = variance(cycles)}};
}

}  // namespace

MEMD_HOT bool SampleSums::Terms::Take(const SampleBatch& batch, bool with_stages) {
  const uint64_t* __restrict const latencies = batch[Column::kLatency];
  const uint64_t* __restrict const periods = batch[Column::kPeriod];
  const size_t count = batch.size();
  const uint64_t period = period_ = periods[0];
  uint64_t misfits = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t if_timed = -uint64_t{latencies[i] != kUnknown};
    const uint64_t cycles = latencies[i] & if_timed;
    misfits |= (periods[i] ^ period) | cycles >> kLatencyBits;
    counts_[i] = 1 | cycles << kCycles.shift | (kIsTimed & if_timed);
    squares_[i] = uint64_t{static_cast<uint32_t>(cycles)} * static_cast<uint32_t>(cycles);
  }
  if (misfits != 0) return false;
  for (size_t stage = 0; with_stages && stage < kStages.size(); ++stage) {
    const uint64_t* __restrict const cycles = batch[kStages[stage]];
    for (size_t i = 0; i < count; ++i) stages_[stage][i] = cycles[i] == kUnknown ? 0 : cycles[i];
  }
  return true;
}

size_t SampleSums::slot_words() const { return key_words_ + kFirstStageWord + (has_stages_ ? kStages.size() : 0); }

size_t SampleSums::bytes() const {
  const size_t slots =
      size_ == 0 ? slots_ : std::max(slots_, SlotsFor(size_ + std::min(size_, SampleBatch::kCapacity)));
  return slots * slot_words() * sizeof(uint64_t);
}

MEMD_HOT void SampleSums::Add(std::span<const KeyPacker::Words> keys, const Terms& terms, size_t first, size_t count) {
  period_ = terms.period_;
  Reserve(size_ + count);
  const auto add_if_width_is = [&]<size_t... kWidths>(std::index_sequence<kWidths...>) {
    const auto add = [&](auto width) {
      has_stages_ ? AddSamples<width(), true>(keys.data(), terms, first, count)
                  : AddSamples<width(), false>(keys.data(), terms, first, count);
    };
    ((key_words_ == kWidths ? add(std::integral_constant<size_t, kWidths>()) : void()), ...);
  };
  add_if_width_is(std::make_index_sequence<kMaxKeyWords + 1>());
}

template <size_t kKeyWords, bool kHasStages>
void SampleSums::AddSamples(const KeyPacker::Words* keys, const Terms& terms, size_t first, size_t count) {
  constexpr size_t kSlotWords = kKeyWords + kFirstStageWord + (kHasStages ? kStages.size() : 0);
  uint64_t* __restrict const words = words_.get();
  const uint64_t* const end = words + slots_ * kSlotWords;
  const int shift = 64 - std::countr_zero(slots_);
  std::array<uint64_t, SampleBatch::kCapacity> homes;
  for (size_t i = 0; i < count; ++i) {
    uint64_t hash = 0;
    for (size_t word = 0; word != kKeyWords; ++word) hash = Mixed(hash, keys[word][i]);
    homes[i] = (hash >> shift) * kSlotWords;
  }
  if (size_ > kPrefetchAboveRows) {
    for (size_t i = 0; i < count; ++i) {
      __builtin_prefetch(words + homes[i]);
      if (kCacheLineBytes % (sizeof(uint64_t) * kSlotWords) != 0) __builtin_prefetch(words + homes[i] + kSlotWords - 1);
    }
  }

  size_t size = size_;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t counts = terms.counts_[first + i];
    uint64_t* slot = words + homes[i];
    while (slot[kKeyWords + kCountsWord] != 0 && !Holds<kKeyWords>(slot, keys, i, counts)) [[unlikely]] {
      slot += kSlotWords;
      if (slot == end) slot = words;
    }
    if (slot[kKeyWords + kCountsWord] == 0) [[unlikely]] {
      for (size_t word = 0; word != kKeyWords; ++word) slot[word] = keys[word][i];
      ++size;
    }
    uint64_t* const sums = slot + kKeyWords;
    sums[kCountsWord] = (sums[kCountsWord] & ~kIsTimed) + counts;
    sums[kSquaresWord] += terms.squares_[first + i];
    for (size_t stage = 0; kHasStages && stage < kStages.size(); ++stage)
      sums[kFirstStageWord + stage] += terms.stages_[stage][first + i];
  }
  size_ = size;
}

void SampleSums::Reserve(size_t rows) {
  if (rows == 0 || SlotsFor(rows) <= slots_) return;
  const size_t old_slots = std::exchange(slots_, SlotsFor(rows));
  const size_t width = slot_words();
  const size_t bytes = slots_ * width * sizeof(uint64_t);
  auto* const words = static_cast<uint64_t*>(std::aligned_alloc(kCacheLineBytes, bytes));
  CHECK(words != nullptr);
  const auto old_words = std::exchange(words_, MallocBlock<uint64_t>(words));
  PreferHugePages(words, bytes);
  std::fill_n(words, slots_ * width, 0);

  // Busy rows go first, so that they get the slots where the search for them starts.
  constexpr uint64_t kBusySamples = 8;
  for (const bool takes_busy : {true, false}) {
    for (size_t old = 0; old < old_slots; ++old) {
      const uint64_t* const row = old_words.get() + old * width;
      const uint64_t samples = kSamples.Get(row[key_words_ + kCountsWord]);
      if (takes_busy ? samples < kBusySamples : samples - 1 >= kBusySamples - 1) continue;
      uint64_t hash = 0;
      for (size_t word = 0; word < key_words_; ++word) hash = Mixed(hash, row[word]);
      size_t slot = hash >> (64 - std::countr_zero(slots_));
      while (words[slot * width + key_words_ + kCountsWord] != 0) slot = (slot + 1) & (slots_ - 1);
      std::copy_n(row, width, words + slot * width);
    }
  }
}

size_t SampleSums::Read(size_t slot, size_t max_rows, std::vector<uint64_t>& keys,
                        std::vector<Measures>& measures) const {
  const size_t width = slot_words();
  std::array<const uint64_t*, SampleBatch::kCapacity> rows;
  while (slot < slots_ && measures.size() < max_rows) {
    // Full slots are listed first, without a branch that would be mispredicted for every other one.
    const size_t room = std::min(rows.size(), max_rows - measures.size());
    size_t count = 0;
    for (; slot < slots_ && count < room; ++slot) {
      rows[count] = words_.get() + slot * width;
      count += rows[count][key_words_ + kCountsWord] != 0 ? 1 : 0;
    }
    for (const uint64_t* const row : std::span(rows).first(count)) {
      for (size_t word = 0; word < key_words_; ++word) keys.push_back(row[word]);
      measures.push_back(MeasuresOf(row + key_words_, period_, has_stages_));
    }
  }
  return slot;
}

}  // namespace memd

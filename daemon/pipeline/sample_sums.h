// Adds up samples that all have the same period, as most sources' do. Their Measures follow from two words, which lie
// beside the key in the hash table's slot. So a sample costs a few additions and touches one cache line.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "daemon/pipeline/key_packer.h"
#include "decoders/sample_batch.h"
#include "profile/schema/measures.h"
#include "profile/table/table_memory.h"

namespace memd {

class SampleSums {
 public:
  // Empty slots take as much room as full ones, which is too much for wider keys.
  static constexpr size_t kMaxKeyWords = 4;
  static constexpr std::array kStages = {Column::kIssueLatency, Column::kTranslationLatency, Column::kRetireLatency};

  // What each sample of a batch adds to its row, in any table.
  class Terms {
   public:
    // Returns false if the samples differ in period, or if a latency is too long to be summed here.
    bool Take(const SampleBatch& batch, bool with_stages);

   private:
    friend SampleSums;
    using Words = std::array<uint64_t, SampleBatch::kCapacity>;

    uint64_t period_ = 0;
    Words counts_{};
    Words squares_{};
    std::array<Words, kStages.size()> stages_{};
  };

  SampleSums(size_t key_words, bool has_stages) : key_words_(key_words), has_stages_(has_stages) {}

  // The first samples that are added set the period.
  bool Accepts(const Terms& terms) const {
    return key_words_ <= kMaxKeyWords && (size_ == 0 || terms.period_ == period_);
  }
  // Adds `count` samples of a batch, from `first` on. `keys` starts with the key of `first`.
  void Add(std::span<const KeyPacker::Words> keys, const Terms& terms, size_t first, size_t count);
  void Reserve(size_t rows);

  // Appends the rows from `slot` on, until there are `max_rows` measures, and returns the slot to go on from. Several
  // rows may have the same key.
  size_t Read(size_t slot, size_t max_rows, std::vector<uint64_t>& keys, std::vector<Measures>& measures) const;

  size_t size() const { return size_; }
  // What it takes once it has room for another batch, so that its owner can hand it on before it doubles.
  size_t bytes() const;

 private:
  template <size_t kKeyWords, bool kHasStages>
  void AddSamples(const KeyPacker::Words* keys, const Terms& terms, size_t first, size_t count);
  size_t slot_words() const;

  size_t key_words_;
  bool has_stages_;
  uint64_t period_ = 0;
  size_t size_ = 0;
  size_t slots_ = 0;  // A power of two, or 0.
  // Each slot has the key, the counts, the sum of squared latencies, and perhaps the sum of each stage.
  MallocBlock<uint64_t> words_;
};

}  // namespace memd

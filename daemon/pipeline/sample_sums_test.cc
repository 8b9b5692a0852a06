#include "daemon/pipeline/sample_sums.h"

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <random>
#include <vector>

namespace memd {
namespace {

constexpr size_t kBatch = SampleBatch::kCapacity;
constexpr uint64_t kPeriod = 1024, kLongestLatency = 0xFFFF;

using Rows = std::map<std::vector<uint64_t>, Measures>;

class SampleSumsTest : public ::testing::Test {
 protected:
  SampleSumsTest() {
    batch_->set_size(kBatch);
    Fill(Column::kPeriod, kPeriod);
  }

  void Fill(Column column, uint64_t value) { std::fill_n((*batch_)[column], kBatch, value); }
  // A few rows at a time, as a namer reads them.
  static Rows RowsOf(const SampleSums& sums, size_t key_words) {
    Rows rows;
    for (size_t slot = 0, read = 0; read < sums.size();) {
      std::vector<uint64_t> keys;
      std::vector<Measures> measures;
      slot = sums.Read(slot, /*max_rows=*/300, keys, measures);
      for (size_t i = 0; i < measures.size(); ++i, ++read)
        rows[{keys.data() + i * key_words, keys.data() + (i + 1) * key_words}] += measures[i];
    }
    return rows;
  }

  const std::unique_ptr<SampleBatch> batch_ = std::make_unique<SampleBatch>();
  SampleSums::Terms terms_;
};

TEST_F(SampleSumsTest, GivesTheSumsOfEachSamplesMeasures) {
  std::mt19937_64 random(1);
  const auto below_or_unknown = [&](uint64_t limit) { return random() % 3 == 0 ? kUnknown : random() % limit; };
  for (size_t words = 0; words <= SampleSums::kMaxKeyWords; ++words) {
    for (const bool has_stages : {false, true}) {
      SampleSums sums(words, has_stages);
      std::vector<KeyPacker::Words> keys(words);
      Rows expected;
      for (int batches = 0; batches < 60; ++batches) {
        const size_t first = random() % kBatch;
        for (size_t i = first; i < kBatch; ++i) {
          const uint64_t latency = (*batch_)[Column::kLatency][i] = below_or_unknown(4096);
          const uint64_t issue = (*batch_)[Column::kIssueLatency][i] = below_or_unknown(99);
          std::vector<uint64_t> key;
          for (KeyPacker::Words& word : keys) key.push_back(word[i - first] = random() % 12);
          Measures sample = Measures::OfSample(kPeriod, latency);
          if (has_stages && issue != kUnknown) sample.scaled_issue_cycles = issue * kPeriod;
          expected[key] += sample;
        }
        ASSERT_TRUE(terms_.Take(*batch_, has_stages));
        ASSERT_TRUE(sums.Accepts(terms_));
        sums.Add(keys, terms_, first, kBatch - first);
      }
      EXPECT_TRUE(RowsOf(sums, words) == expected) << words << " words; stages: " << has_stages;
    }
  }
}

TEST_F(SampleSumsTest, ARowWithMillionsOfTheLongestLatencyDoesNotOverflow) {
  constexpr uint64_t kSamples = uint64_t{5} << 22;
  Fill(Column::kLatency, kLongestLatency);
  ASSERT_TRUE(terms_.Take(*batch_, /*with_stages=*/false));
  SampleSums sums(1, /*has_stages=*/false);
  const std::vector<KeyPacker::Words> keys(1);
  for (uint64_t added = 0; added < kSamples; added += kBatch) sums.Add(keys, terms_, 0, kBatch);
  const Measures total = RowsOf(sums, 1).at({0});
  EXPECT_EQ(total.samples, kSamples);
  EXPECT_EQ(total.weight, kSamples * kLongestLatency);
  EXPECT_DOUBLE_EQ(total.cycles_variance, kSamples * Measures::OfSample(kPeriod, kLongestLatency).cycles_variance);
}

TEST_F(SampleSumsTest, LeavesOtherPeriodsLongerLatenciesAndWiderKeysToOthers) {
  ASSERT_TRUE(terms_.Take(*batch_, /*with_stages=*/false));
  EXPECT_FALSE(SampleSums(SampleSums::kMaxKeyWords + 1, /*has_stages=*/false).Accepts(terms_));
  SampleSums sums(0, /*has_stages=*/false);
  sums.Add({}, terms_, 0, kBatch);

  (*batch_)[Column::kPeriod][kBatch - 1] = kPeriod + 1;
  EXPECT_FALSE(terms_.Take(*batch_, /*with_stages=*/false));
  Fill(Column::kPeriod, kPeriod + 1);
  ASSERT_TRUE(terms_.Take(*batch_, /*with_stages=*/false));
  EXPECT_FALSE(sums.Accepts(terms_));
  (*batch_)[Column::kLatency][kBatch - 1] = kLongestLatency + 1;
  EXPECT_FALSE(terms_.Take(*batch_, /*with_stages=*/false));
}

}  // namespace
}  // namespace memd

#include "daemon/pipeline/counter.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/hot.h"
#include "decoders/access.h"

namespace memd {
namespace {

using enum Column;

// A query by line forgets the other keys of a sample that is on none. Doing so here too saves a row for nearly each.
std::vector<uint64_t> LineMaskOf(const KeyPacker& packer) {
  constexpr ColumnSet kOfFewValues = {kAccess, kHazard, kLatencyBucket, kWorkload, kCgroup, kComm, kPid};
  KeyList forgotten = Contains(packer.keys(), KeyNamed("line")) ? packer.keys() : KeyList();
  std::erase_if(forgotten, [&](const Key* key) { return kOfFewValues.Has(key->column); });
  return forgotten.empty() ? std::vector<uint64_t>() : packer.MaskOf(forgotten);
}

MEMD_HOT void ForgetOutsideLines(std::span<const uint64_t> lines, std::span<const uint64_t> line_mask,
                                 std::span<KeyPacker::Words> keys) {
  for (size_t word = 0; word < line_mask.size(); ++word) {
    const uint64_t mask = line_mask[word];
    for (size_t i = 0; i < lines.size(); ++i) keys[word][i] |= mask & -uint64_t{lines[i] == kUnknown};
  }
}

MEMD_HOT uint64_t CountImprecise(std::span<const uint64_t> accesses) {
  uint64_t count = 0;
  for (const uint64_t access : accesses) count += Access::kImpreciseLevel.Get(access);
  return count;
}

// Those that do not depend on a table's keys.
ColumnSet CommonColumnsOf(const Plan& plan) {
  ColumnSet columns;
  if (plan.by_second || plan.slice_ns != 0 || plan.times != Interval{}) columns |= {kTime};
  if (plan.only_finds_lines) columns |= {kLine};
  if (plan.has_extra_sums) columns |= {kIssueLatency, kTranslationLatency, kRetireLatency};
  return columns;
}

}  // namespace

ColumnSet Counter::ColumnsOf(const Plan& plan) {
  ColumnSet columns = CommonColumnsOf(plan);
  for (const Plan::TablePlan& table : plan.tables) columns |= table.packer.columns();
  if (plan.listing) columns |= plan.listing->columns();
  return columns;
}

ColumnSet Counter::ColumnsOf(const Plan& plan, Plan::Samples kind) {
  ColumnSet columns = CommonColumnsOf(plan);
  for (const Plan::TablePlan& table : plan.tables) {
    if (table.samples == kind) columns |= table.packer.columns();
  }
  return columns;
}

Counter::Counter(const Plan& plan)
    : plan_(plan),
      last_sizes_(plan.tables.size()),
      keys_by_word_(kColumnCount),
      keys_(SampleBatch::kCapacity * kColumnCount) {
  for (const Plan::TablePlan& table : plan.tables) {
    line_masks_.push_back(table.samples == Plan::Samples::kFew ? std::vector<uint64_t>() : LineMaskOf(table.packer));
  }
}

template <typename Take>
void Counter::ForEachRun(size_t count, SampleTimes times, const WallClock& clock, uint64_t slice_ns, Take take) {
  const auto place_of = [&](uint64_t time_ns) {
    constexpr int64_t kNanosPerSecond = 1'000'000'000;
    const uint64_t slice =
        slice_ns == 0 || !plan_.times.Contains(time_ns) ? 0 : (time_ns - plan_.times.begin) / slice_ns;
    const int64_t second = plan_.by_second ? std::max<int64_t>(clock.WallNanos(time_ns), 0) / kNanosPerSecond
                                           : static_cast<int64_t>(slice);
    return std::tuple(second, time_ns < plan_.times.begin, time_ns >= plan_.times.end);
  };
  const bool is_one_run = place_of(times.first_ns) == place_of(times.last_ns);
  for (size_t begin = 0, end = 0; begin < count; begin = end) {
    const auto place = place_of(times.each[begin]);
    end = is_one_run ? count : begin + 1;
    while (end < count && place_of(times.each[end]) == place) ++end;
    const auto [second, too_early, too_late] = place;
    Tally& tally = TallyOf(second);
    bytes_ -= tally.bytes();
    take(Run{begin, end, tally, too_early || too_late});
    bytes_ += tally.bytes();
  }
}

void Counter::Account(SampleBatch& batch, SampleTimes times, const WallClock& clock, bool list) {
  if (list) {
    uint64_t* const column = batch[kTime];
    std::transform(column, column + batch.size(), column,
                   [&](uint64_t time_ns) { return time_ns == kUnknown ? kUnknown : clock.WallNanos(time_ns); });
  }
  ForEachRun(batch.size(), times, clock, plan_.slice_ns, [&](const Run& run) {
    const size_t count = run.end - run.begin;
    v1::Ledger& ledger = run.tally.ledger;
    ledger.set_decoded(ledger.decoded() + count);
    if (run.is_filtered) return;
    ledger.set_imprecise_level(ledger.imprecise_level() + CountImprecise({batch[kAccess] + run.begin, count}));
    uint64_t first_ns = times.first_ns;
    uint64_t last_ns = times.last_ns;
    if (count < batch.size()) {
      const auto [first, last] = std::minmax_element(times.each + run.begin, times.each + run.end);
      std::tie(first_ns, last_ns) = std::pair(*first, *last);
    }
    run.tally.first = std::min(run.tally.first, clock.Wall(first_ns));
    run.tally.last = std::max(run.tally.last, clock.Wall(last_ns));
    if (list) List(batch, run);
  });
}

Counter::NewRows Counter::Count(const SampleBatch& batch, std::span<const uint32_t> strides, SampleTimes times,
                                const WallClock& clock, TableSet tables) {
  NewRows rows{};
  if (plan_.tables.empty()) return rows;
  has_terms_ = strides.empty() && terms_.Take(batch, plan_.has_extra_sums);
  has_measures_ = false;
  const auto count = [&](uint64_t slice_ns) {
    ForEachRun(batch.size(), times, clock, slice_ns, [&](const Run& run) {
      for (size_t table = 0; !run.is_filtered && table < plan_.tables.size(); ++table) {
        const Plan::TablePlan& planned = plan_.tables[table];
        const auto samples = static_cast<size_t>(planned.samples);
        if (tables[samples] && slice_ns == (planned.is_sliced ? plan_.slice_ns : 0))
          rows[samples] += AddRows(batch, strides, run, table);
      }
    });
  };
  count(/*slice_ns=*/0);
  if (plan_.slice_ns != 0) count(plan_.slice_ns);
  return rows;
}

MEMD_HOT void Counter::Measure(const SampleBatch& batch, std::span<const uint32_t> strides) {
  const uint64_t* const latencies = batch[kLatency];
  const uint64_t* const periods = batch[kPeriod];
  const size_t count = batch.size();
  if (!plan_.has_extra_sums && strides.empty()) {
    for (size_t i = 0; i < count; ++i)
      static_cast<CoreSums&>(measures_[i]) = Measures::OfSample(periods[i], latencies[i]);
    return;
  }
  const auto scaled = [&](Column column, size_t i) {
    return batch[column][i] == kUnknown ? 0 : batch[column][i] * periods[i];
  };
  for (size_t i = 0; i < count; ++i) {
    Measures& sample = measures_[i];
    const std::array stages = {scaled(kIssueLatency, i), scaled(kTranslationLatency, i), scaled(kRetireLatency, i)};
    sample.SetSample(periods[i], latencies[i]);
    sample.scaled_issue_cycles = stages[0];
    sample.scaled_translation_cycles = stages[1];
    sample.scaled_retire_cycles = stages[2];
  }
  for (size_t i = 0; i < strides.size(); ++i) measures_[i].ScaleUp(strides[i]);
}

size_t Counter::AddRows(const SampleBatch& batch, std::span<const uint32_t> strides, const Run& run, size_t table) {
  const KeyPacker& packer = plan_.tables[table].packer;
  const size_t count = run.end - run.begin;
  const std::span<KeyPacker::Words> keys = std::span(keys_by_word_).first(packer.words());
  packer.Pack(batch, run.begin, run.end, keys);
  ForgetOutsideLines({batch[kLine] + run.begin, count}, line_masks_[table], keys);
  CountedTable& counted = run.tally.tables[table];
  const size_t rows_before = counted.size();
  if (has_terms_ && counted.sums.Accepts(terms_)) {
    counted.sums.Add(keys, terms_, run.begin, count);
  } else {
    if (!std::exchange(has_measures_, true)) Measure(batch, strides);
    KeyPacker::Interleave(keys, count, keys_.data());
    counted.rows.Add(std::span(keys_).first(count * keys.size()), std::span(measures_).subspan(run.begin, count));
  }
  return counted.size() - rows_before;
}

void Counter::List(const SampleBatch& batch, const Run& run) {
  Tally& tally = run.tally;
  const size_t words = plan_.listing->words();
  const size_t listed = std::min(run.end - run.begin, plan_.max_listed - tally.listed.size() / words);
  const std::span<KeyPacker::Words> keys = std::span(keys_by_word_).first(words);
  plan_.listing->Pack(batch, run.begin, run.begin + listed, keys);
  KeyPacker::Interleave(keys, listed, keys_.data());
  tally.listed.insert(tally.listed.end(), keys_.data(), keys_.data() + listed * words);
  tally.unlisted += run.end - run.begin - listed;
}

Tally& Counter::TallyOf(int64_t second) {
  const auto [entry, added] = tallies_.try_emplace(second);
  Tally& tally = entry->second;
  if (added) {
    tally.second = second;
    for (size_t table = 0; table < plan_.tables.size(); ++table) {
      // One tally is much like the last, so it need not grow step by step. Should many be open, they start small.
      const Plan::TablePlan& planned = plan_.tables[table];
      CountedTable& counted =
          tally.tables.emplace_back(planned.packer.words(), plan_.has_extra_sums && planned.has_extra_sums);
      const auto [sums, rows] = std::exchange(last_sizes_[table], {});
      counted.sums.Reserve(sums);
      counted.rows.Reserve(rows);
    }
    bytes_ += tally.bytes();
  }
  return tally;
}

void Counter::TakeBefore(int64_t second, std::vector<Tally>& tallies) {
  while (!tallies_.empty() && tallies_.begin()->first < second) {
    bytes_ -= tallies_.begin()->second.bytes();
    const Tally& tally = tallies.emplace_back(std::move(tallies_.extract(tallies_.begin()).mapped()));
    for (size_t table = 0; table < last_sizes_.size(); ++table)
      last_sizes_[table] = {tally.tables[table].sums.size(), tally.tables[table].rows.size()};
  }
}

}  // namespace memd

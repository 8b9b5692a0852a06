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

MEMD_HOT Counter::Times Counter::Times::Of(const uint64_t* each, size_t count) {
  uint64_t first_ns = kUnknown;
  uint64_t last_ns = 0;
  for (size_t i = 0; i < count; ++i) {
    first_ns = each[i] < first_ns ? each[i] : first_ns;
    last_ns = each[i] > last_ns ? each[i] : last_ns;
  }
  return {each, first_ns, last_ns};
}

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
    : plan_(plan), last_sizes_(plan.tables.size()), keys_(SampleBatch::kCapacity * kColumnCount) {
  for (const Plan::TablePlan& table : plan.tables) {
    line_masks_.push_back(table.samples == Plan::Samples::kFew ? std::vector<uint64_t>() : LineMaskOf(table.packer));
  }
}

template <typename Take>
void Counter::ForEachRun(size_t count, Times times, const WallClock& clock, uint64_t slice_ns, Take take) {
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

void Counter::Account(SampleBatch& batch, Times times, const WallClock& clock, bool list) {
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

Counter::NewRows Counter::Count(const SampleBatch& batch, std::span<const uint32_t> strides, Times times,
                                const WallClock& clock, TableSet tables) {
  NewRows rows{};
  if (plan_.tables.empty()) return rows;
  Measure(batch);
  for (size_t i = 0; i < strides.size(); ++i) measures_[i].ScaleUp(strides[i]);
  const auto count = [&](uint64_t slice_ns) {
    ForEachRun(batch.size(), times, clock, slice_ns, [&](const Run& run) {
      for (size_t table = 0; !run.is_filtered && table < plan_.tables.size(); ++table) {
        const Plan::TablePlan& planned = plan_.tables[table];
        const auto samples = static_cast<size_t>(planned.samples);
        if (tables[samples] && slice_ns == (planned.is_sliced ? plan_.slice_ns : 0))
          rows[samples] += AddRows(batch, run, table);
      }
    });
  };
  count(/*slice_ns=*/0);
  if (plan_.slice_ns != 0) count(plan_.slice_ns);
  return rows;
}

MEMD_HOT void Counter::Measure(const SampleBatch& batch) {
  const uint64_t* const latencies = batch[kLatency];
  const uint64_t* const periods = batch[kPeriod];
  const size_t count = batch.size();
  if (!plan_.has_extra_sums) {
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
}

size_t Counter::AddRows(const SampleBatch& batch, const Run& run, size_t table) {
  const KeyPacker& packer = plan_.tables[table].packer;
  const size_t words = packer.words();
  packer.Pack(batch, run.begin, run.end, keys_.data());
  const std::span<const Measures> measures = std::span(measures_).subspan(run.begin, run.end - run.begin);
  const std::vector<uint64_t>& line_mask = line_masks_[table];
  for (size_t i = 0; !line_mask.empty() && i < measures.size(); ++i) {
    const uint64_t if_unwatched = -uint64_t{batch[kLine][run.begin + i] == kUnknown};
    for (size_t word = 0; word < words; ++word) keys_[i * words + word] |= line_mask[word] & if_unwatched;
  }
  RowTable& rows = run.tally.tables[table];
  const size_t rows_before = rows.size();
  rows.Add(std::span(keys_).first(measures.size() * words), measures);
  return rows.size() - rows_before;
}

void Counter::List(const SampleBatch& batch, const Run& run) {
  Tally& tally = run.tally;
  const size_t words = plan_.listing->words();
  const size_t listed = std::min(run.end - run.begin, plan_.max_listed - tally.listed.size() / words);
  plan_.listing->Pack(batch, run.begin, run.begin + listed, keys_.data());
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
      tally.tables
          .emplace_back(plan_.tables[table].packer.words(), plan_.has_extra_sums && plan_.tables[table].has_extra_sums)
          .Reserve(std::exchange(last_sizes_[table], 0));
    }
    bytes_ += tally.bytes();
  }
  return tally;
}

void Counter::TakeBefore(int64_t second, std::vector<Tally>& tallies) {
  while (!tallies_.empty() && tallies_.begin()->first < second) {
    bytes_ -= tallies_.begin()->second.bytes();
    const Tally& tally = tallies.emplace_back(std::move(tallies_.extract(tallies_.begin()).mapped()));
    for (size_t table = 0; table < last_sizes_.size(); ++table) last_sizes_[table] = tally.tables[table].size();
  }
}

}  // namespace memd

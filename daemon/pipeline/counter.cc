#include "daemon/pipeline/counter.h"

#include <algorithm>

#include "base/hot.h"
#include "decoders/access.h"
#include "profile/window/roles.h"

namespace memd {
namespace {

constexpr std::pair<Column, uint64_t Measures::*> kStages[] = {
    {Column::kIssueLatency, &Measures::issue_cycles},
    {Column::kTranslationLatency, &Measures::translation_cycles},
    {Column::kRetireLatency, &Measures::retire_cycles},
};

}  // namespace

ColumnSet Counter::ColumnsOf(const Plan& plan, Tables tables) {
  ColumnSet columns;
  const bool has_all = tables != Tables::kTotals;
  for (const KeyPacker& packer : plan.tables) {
    if (has_all || &packer != &plan.tables.back()) columns |= packer.columns();
  }
  if (plan.listing && has_all) columns |= plan.listing->columns();
  if (plan.by_second || plan.slice_ns != 0 || plan.times != Interval{}) columns |= {Column::kTime};
  if (plan.only_finds_lines) columns |= {Column::kLine};
  if (plan.sums_stages) {
    for (const auto& [column, measure] : kStages) columns |= {column};
  }
  return columns;
}

Counter::Counter(const Plan& plan)
    : plan_(plan), last_sizes_(plan.tables.size()), keys_(SampleBatch::kCapacity * kColumnCount) {
  measures_.fill({.samples = 1});
  for (const KeyPacker& packer : plan.tables) {
    const KeyList detail = LineOnlyKeys(packer.keys());
    line_detail_.push_back(detail.empty() ? std::vector<uint64_t>() : packer.MaskOf(detail));
  }
}

size_t Counter::Count(SampleBatch& batch, Times batch_times, const WallClock& clock, bool list, Tables tables) {
  const auto [times, first_ns, last_ns] = batch_times;
  if (list) {
    uint64_t* const column = batch[Column::kTime];
    std::transform(column, column + batch.size(), column,
                   [&](uint64_t time_ns) { return time_ns == kUnknown ? kUnknown : clock.WallNanos(time_ns); });
  }
  // Samples with the same place go to the same tally, and are all filtered out or all counted.
  const auto place_of = [&](uint64_t time_ns) {
    constexpr int64_t kNanosPerSecond = 1'000'000'000;
    const uint64_t slice =
        plan_.slice_ns == 0 || !plan_.times.Contains(time_ns) ? 0 : (time_ns - plan_.times.begin) / plan_.slice_ns;
    const int64_t second = plan_.by_second ? std::max<int64_t>(clock.WallNanos(time_ns), 0) / kNanosPerSecond
                                           : static_cast<int64_t>(slice);
    return std::tuple(second, time_ns < plan_.times.begin, time_ns >= plan_.times.end);
  };
  const bool one_run = place_of(first_ns) == place_of(last_ns);
  size_t added = 0;
  for (size_t begin = 0, end = 0; begin < batch.size(); begin = end) {
    const auto place = place_of(times[begin]);
    end = one_run ? batch.size() : begin + 1;
    while (end < batch.size() && place_of(times[end]) == place) ++end;

    const auto [second, too_early, too_late] = place;
    Tally& tally = TallyOf(second);
    const size_t accounted = tables == Tables::kDetail ? 0 : end - begin;
    tally.ledger.set_decoded(tally.ledger.decoded() + accounted);
    if (too_early || too_late) {
      tally.ledger.set_filtered(tally.ledger.filtered() + accounted);
      continue;
    }
    tally.first = std::min(tally.first, clock.Wall(one_run ? first_ns : *std::min_element(times + begin, times + end)));
    tally.last = std::max(tally.last, clock.Wall(one_run ? last_ns : *std::max_element(times + begin, times + end)));
    tally.is_thinned |= tables != Tables::kAll;
    bytes_ -= tally.bytes();
    const uint64_t imprecise = Measure(batch, begin, end - begin);
    if (accounted > 0) tally.ledger.set_imprecise_level(tally.ledger.imprecise_level() + imprecise);
    added += AddRows(batch, begin, end, tables, tally);
    if (list) List(batch, begin, end - begin, tally);
    bytes_ += tally.bytes();
  }
  return added;
}

MEMD_HOT uint64_t Counter::Measure(const SampleBatch& batch, size_t begin, size_t count) {
  const uint64_t* const accesses = batch[Column::kAccess] + begin;
  const uint64_t* const latencies = batch[Column::kLatency] + begin;
  const uint64_t* const periods = batch[Column::kPeriod] + begin;
  uint64_t imprecise = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t timed = latencies[i] != kUnknown ? 1 : 0;
    const uint64_t weight = latencies[i] & -timed;
    Measures& measures = measures_[i];
    measures.weight = weight;
    measures.timed_samples = timed;
    measures.accesses = periods[i];
    measures.scaled_weight = weight * periods[i];
    imprecise += Access::kImpreciseLevel.Get(accesses[i]);
  }
  if (plan_.sums_stages) {
    for (const auto& [column, measure] : kStages) {
      const uint64_t* const cycles = batch[column] + begin;
      for (size_t i = 0; i < count; ++i) measures_[i].*measure = cycles[i] == kUnknown ? 0 : cycles[i];
    }
  }
  return imprecise;
}

size_t Counter::AddRows(const SampleBatch& batch, size_t begin, size_t end, Tables tables, Tally& tally) {
  if (tally.tables.empty()) return 0;
  const size_t count = end - begin;
  const size_t last = tally.tables.size() - 1;
  const size_t rows_before = tally.tables[last].size();
  for (size_t table = tables == Tables::kDetail ? last : 0; table < last + (tables == Tables::kTotals ? 0 : 1);
       ++table) {
    const KeyPacker& packer = plan_.tables[table];
    packer.Pack(batch, begin, end, keys_.data());
    if (const std::vector<uint64_t>& detail = line_detail_[table]; !detail.empty()) {
      for (size_t i = 0; i < count; ++i) {
        const uint64_t unwatched = batch[Column::kLine][begin + i] == kUnknown ? ~uint64_t{0} : 0;
        for (size_t word = 0; word < detail.size(); ++word) keys_[i * detail.size() + word] |= detail[word] & unwatched;
      }
    }
    tally.tables[table].Add(std::span(keys_).first(count * packer.words()), std::span(measures_).first(count));
  }
  return tally.tables[last].size() - rows_before;
}

void Counter::List(const SampleBatch& batch, size_t begin, size_t count, Tally& tally) {
  const size_t words = plan_.listing->words();
  const size_t listed = std::min(count, plan_.max_listed - tally.listed.size() / words);
  plan_.listing->Pack(batch, begin, begin + listed, keys_.data());
  tally.listed.insert(tally.listed.end(), keys_.data(), keys_.data() + listed * words);
  tally.unlisted += count - listed;
}

Tally& Counter::TallyOf(int64_t second) {
  const auto [entry, added] = tallies_.try_emplace(second);
  Tally& tally = entry->second;
  if (added) {
    tally.second = second;
    for (size_t table = 0; table < plan_.tables.size(); ++table) {
      // One tally is much like the last, so it need not grow step by step. Should many be open, they start small.
      tally.tables.emplace_back(plan_.tables[table].words()).Reserve(std::exchange(last_sizes_[table], 0));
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

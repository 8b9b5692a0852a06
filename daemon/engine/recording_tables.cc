#include "daemon/engine/recording_tables.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "base/times.h"
#include "daemon/naming/namer.h"
#include "profile/schema/ledger.h"

namespace memd {
namespace {

uint64_t Nanos(const google::protobuf::Timestamp& time) {
  return static_cast<uint64_t>(absl::ToUnixNanos(FromProto(time)));
}

v1::Summary SummaryOfSlice(const Plan& plan, int64_t slice, v1::Summary whole, v1::Ledger ledger) {
  const absl::Duration length = absl::Nanoseconds(plan.slice_ns);
  const absl::Time start = absl::UnixEpoch() + absl::Nanoseconds(plan.times.begin) + slice * length;
  *whole.mutable_ledger() = std::move(ledger);
  *whole.mutable_start() = ToProto(start);
  *whole.mutable_end() = ToProto(start + length);
  if (whole.has_covered()) *whole.mutable_covered() = ToProto(length);
  return whole;
}

}  // namespace

bool RecordingTables::Need::has_stages() const {
  return Contains(keys, KeyNamed("events")) || Contains(keys, KeyNamed("hot_range"));
}

bool RecordingTables::Need::Covers(const Need& other) const {
  // A table by line tells its other keys only for samples that are on a watched line.
  const Key* const line = KeyNamed("line");
  return times == other.times && (other.slices == 0 || other.slices == slices) &&
         KeySet(keys).HasAll(KeySet(other.keys)) && has_stages() == other.has_stages() &&
         Contains(keys, line) == Contains(other.keys, line);
}

void RecordingTables::Expect(Need need) {
  const auto covers = [&](const Need& other) { return other.Covers(need); };
  if (std::ranges::any_of(expected_, covers) || std::ranges::any_of(kept_, covers, &Kept::need)) return;
  std::erase_if(expected_, [&](const Need& other) { return need.Covers(other); });
  expected_.push_back(std::move(need));
}

std::vector<RecordingTables::Need> RecordingTables::TakeExpectedWith(const Need& need) {
  std::vector<Need> taken;
  uint32_t slices = std::ranges::find_if(expected_, [&](const Need& each) { return each.Covers(need); })->slices;
  for (Need& each : std::exchange(expected_, {})) {
    const bool fits = each.times == need.times && (each.slices == 0 || slices == 0 || each.slices == slices);
    if (fits) slices = std::max(slices, each.slices);
    (fits ? taken : expected_).push_back(std::move(each));
  }
  return taken;
}

absl::StatusOr<RecordingTables::Summaries> RecordingTables::Give(const Need& need, RowSink sink) {
  const auto find_kept = [&] {
    Kept* smallest = nullptr;
    for (Kept& each : kept_) {
      if (each.need.Covers(need) && (smallest == nullptr || each.need.keys.size() < smallest->need.keys.size()))
        smallest = &each;
    }
    return smallest;
  };
  if (find_kept() == nullptr) {
    // A question that comes alone gets its rows as they are counted, and nothing is kept.
    if (expected_.empty()) return Count({need}, [&](size_t, int64_t slice, Table& rows) { sink(slice, rows); });
    Expect(need);
    RETURN_IF_ERROR(CountAndKeep(TakeExpectedWith(need)));
  }
  const Kept& kept = *find_kept();
  for (const auto& [slice, sum] : kept.by_slice) {
    Table rows = sum.Build();
    sink(need.slices == 0 ? 0 : slice, rows);
  }
  return kept.summaries;
}

absl::Status RecordingTables::CountAndKeep(const std::vector<Need>& needs) {
  std::vector<std::map<int64_t, TableBuilder>> sums(needs.size());
  ASSIGN_OR_RETURN(const Summaries summaries, Count(needs, [&](size_t index, int64_t slice, const Table& rows) {
                     sums[index].try_emplace(slice, needs[index].keys).first->second.Merge(rows);
                   }));
  for (size_t i = 0; i < needs.size(); ++i) kept_.push_back({needs[i], summaries, std::move(sums[i])});
  return absl::OkStatus();
}

absl::StatusOr<RecordingTables::Summaries> RecordingTables::Count(
    const std::vector<Need>& needs, absl::FunctionRef<void(size_t, int64_t, Table&)> sink) {
  Plan plan;
  plan.times = needs.front().times;
  for (const Need& need : needs) {
    plan.tables.push_back(
        {.packer = KeyPacker(need.keys), .has_extra_sums = need.has_stages(), .is_sliced = need.slices != 0});
    plan.has_extra_sums |= need.has_stages();
  }
  if (const uint32_t slices = std::ranges::max(needs, {}, &Need::slices).slices; slices != 0) {
    ASSIGN_OR_RETURN(const v1::Summary whole, passes_.Survey(plan));
    plan.times.Narrow({Nanos(whole.start()), Nanos(whole.end()) + 1});
    if (plan.times.begin < plan.times.end) plan.slice_ns = (plan.times.end - plan.times.begin - 1) / slices + 1;
  }

  std::vector<RowNamer> namers;
  for (const Plan::TablePlan& table : plan.tables) namers.emplace_back(table.packer, symbolizer_, RowNamer::Options());
  std::map<int64_t, v1::Ledger> ledgers;
  Summaries summaries;
  ASSIGN_OR_RETURN(summaries.whole, passes_.Run(plan, [&](Delivery delivery) {
    for (Tally& tally : delivery.tallies) {
      if (plan.slice_ns != 0) ledgers[tally.second] += tally.ledger;
      for (size_t i = 0; i < needs.size(); ++i) {
        namers[i].Name(CountedTable(std::move(tally.tables[i])), delivery.catalog, tally.stacks,
                       [&](Table& rows) { sink(i, tally.second, rows); });
      }
    }
    return absl::OkStatus();
  }));
  for (auto& [slice, ledger] : ledgers)
    summaries.by_slice[slice] = SummaryOfSlice(plan, slice, summaries.whole, std::move(ledger));
  return summaries;
}

}  // namespace memd

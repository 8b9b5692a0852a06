#include "daemon/history/assembler.h"

#include <algorithm>
#include <utility>

#include "daemon/naming/namer.h"
#include "daemon/pipeline/thinning.h"
#include "profile/schema/ledger.h"
#include "profile/table/fold.h"

namespace memd {
namespace {

// Longer silence from the pipeline stays a gap.
constexpr int64_t kMaxFilledSeconds = 60;
// The present one and the last, which are bounded by folding instead.
constexpr size_t kSecondsInProgress = 2;
// Named rows take three times the room of counted ones.
constexpr size_t kRowsNamedAtOnce = 8192;
constexpr size_t kMaxUndetailedRows = 1024;

v1::Table AsDetail(v1::Table totals) {
  AddFoldedKeys(DetailKeys(), totals);
  Table detail(DetailKeys());
  detail.Merge(totals);
  if (detail.size() > kMaxUndetailedRows) Fold(detail, 0, TableTypes().back().max_workloads);
  return detail.Export();
}

}  // namespace

Plan WindowPlan() {
  Plan plan;
  plan.by_second = true;
  plan.sums_stages = true;
  // Events mostly follow from the class, so one table counts both.
  KeySet classes(TableTypes()[0].keys);
  for (const Key* key : TableTypes()[1].keys) classes.Add(key);
  plan.tables.emplace_back(classes.List());
  plan.tables.emplace_back(TableTypes()[2].keys);
  plan.tables.emplace_back(DetailKeys());
  return plan;
}

void Assembler::Add(Delivery& delivery, Sink sink) {
  if (source_ == nullptr || source_->SerializeAsString() != delivery.source.SerializeAsString()) {
    source_ = std::make_shared<const v1::Source>(delivery.source);
  }
  for (Tally& tally : delivery.tallies) Merge(tally, delivery.catalog);
  if (delivery.ends_stretch) {
    while (!open_.empty()) CloseOldest(sink);
    return next_second_.reset();
  }
  const int64_t settled = absl::ToUnixSeconds(delivery.settled);
  const auto is_crowded = [&] { return open_bytes_ > options_.max_open_bytes && open_.size() > kSecondsInProgress; };
  while (!open_.empty() && (open_.begin()->first < settled || is_crowded())) CloseOldest(sink);
  if (delivery.settled > absl::UnixEpoch() && delivery.settled != absl::InfiniteFuture()) FillUntil(settled, sink);
}

void Assembler::Merge(Tally& tally, const Catalog::Snapshot& catalog) {
  const auto [entry, is_new] = open_.try_emplace(tally.second, Open{{}, WindowBuilder(options_.max_window_bytes)});
  Open& open = entry->second;
  open_bytes_ -= is_new ? 0 : open.tables.bytes();
  open.ledger += tally.ledger;
  // Detail that was dropped counts as folded.
  const bool has_detail = tally.tables.size() == plan_.tables.size();
  static_assert(kTotalsTables == 3);
  const v1::Table classes = NameRows(tally.tables[0], plan_.tables[0], catalog, symbolizer_);
  open.tables.AddTotals(0, classes);
  open.tables.AddTotals(1, classes);
  open.tables.AddTotals(2, NameRows(tally.tables[1], plan_.tables[1], catalog, symbolizer_));
  const KeyPacker& packer = plan_.tables.back();
  RowTable detail = has_detail ? std::move(tally.tables.back()) : RowTable(packer.words());
  const RowTable rest =
      tally.is_thinned || !has_detail ? ScaleToTotals(detail, packer, tally.tables[0], plan_.tables[0]) : RowTable(0);
  for (size_t first = 0; first < detail.size(); first += kRowsNamedAtOnce) {
    const size_t count = std::min(kRowsNamedAtOnce, detail.size() - first);
    open.tables.AddDetail(NameRows(detail, first, count, packer, catalog, symbolizer_));
  }
  if (rest.size() > 0) open.tables.AddDetail(AsDetail(NameRows(rest, plan_.tables[0], catalog, symbolizer_)));
  open_bytes_ += open.tables.bytes();
}

void Assembler::CloseOldest(Sink sink) {
  auto node = open_.extract(open_.begin());
  const int64_t second = node.key();
  Open& open = node.mapped();
  open_bytes_ -= open.tables.bytes();
  FillUntil(second, sink);

  Window window = NewWindow(second);
  window.late = second < next_second_;
  window.ledger = std::move(open.ledger);
  std::move(open.tables).Finish(window);
  if (!window.late) next_second_ = second + 1;
  sink(std::move(window));
}

Window Assembler::NewWindow(int64_t second) const {
  Window window = Window::OfSecond(second);
  window.source = source_;
  return window;
}

void Assembler::FillUntil(int64_t second, Sink sink) {
  int64_t next = next_second_.value_or(second);
  if (second - next > kMaxFilledSeconds) next = second;
  for (; next < second; ++next) sink(NewWindow(next));
  next_second_ = next;
}

}  // namespace memd

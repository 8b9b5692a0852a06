#include "daemon/history/assembler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "daemon/pipeline/namer.h"
#include "profile/fold.h"
#include "profile/ledger.h"

namespace memd {
namespace {

// Longer silence from the pipeline stays a gap.
constexpr int64_t kMaxFilledSeconds = 60;
// The present one and the last, which are bounded by folding instead.
constexpr size_t kSecondsInProgress = 2;
// About what a row takes when serialized.
constexpr size_t kStoredRowBytes = 24;
// More than the class totals of a table usually have.
constexpr size_t kLeastOpenRows = 4096;

// A function's total is spread over many instructions, of which none may be costly by itself. Tables of classes alone
// have nothing to fold.
bool IsWorthNamingWhole(const KeyList& keys) {
  const bool by_function =
      Contains(keys, KeyNamed("symbol")) &&
      std::ranges::none_of(Keys("code,data,pid"), [&](const Key* key) { return Contains(keys, key); });
  return by_function || HasOwnFolding(keys) || std::ranges::all_of(keys, SurvivesFolding);
}

// A binary is best looked for through a process that was sampled in it, so the tables that tell one go first.
const std::vector<size_t>& NamingOrder() {
  static const auto& order = *new std::vector<size_t>([] {
    std::vector<size_t> types(TableTypes().size());
    std::iota(types.begin(), types.end(), 0);
    std::ranges::stable_partition(types,
                                  [](size_t type) { return Contains(TableTypes()[type].keys, KeyNamed("pid")); });
    return types;
  }());
  return order;
}

}  // namespace

Plan WindowPlan() {
  Plan plan;
  plan.by_second = true;
  plan.sums_stages = true;
  for (const TableType& type : TableTypes()) plan.tables.emplace_back(type.keys);
  return plan;
}

size_t EssentialTables() {
  const auto has_detail = [](const TableType& type) { return Contains(type.keys, KeyNamed("comm")); };
  return std::ranges::find_if(TableTypes(), has_detail) - TableTypes().begin();
}

size_t Assembler::Open::bytes() const {
  size_t bytes = 0;
  for (const Table& table : tables) bytes += sizeof(Table) + table.bytes();
  return bytes;
}

void Assembler::Add(const Delivery& delivery, Sink sink) {
  if (source_ == nullptr || source_->SerializeAsString() != delivery.source.SerializeAsString()) {
    source_ = std::make_shared<const v1::Source>(delivery.source);
  }
  for (const Tally& tally : delivery.tallies) Merge(tally, delivery.catalog);
  if (delivery.ends_stretch) {
    while (!open_.empty()) CloseOldest(sink);
    return next_second_.reset();
  }
  const int64_t settled = absl::ToUnixSeconds(delivery.settled);
  const auto is_crowded = [&] { return open_bytes_ > options_.max_open_bytes && open_.size() > kSecondsInProgress; };
  while (!open_.empty() && (open_.begin()->first < settled || is_crowded())) CloseOldest(sink);
  if (delivery.settled > absl::UnixEpoch() && delivery.settled != absl::InfiniteFuture()) FillUntil(settled, sink);
}

void Assembler::Merge(const Tally& tally, const Catalog::Snapshot& catalog) {
  Open& open = open_[tally.second];
  open_bytes_ -= open.bytes();
  open.ledger += tally.ledger;
  while (open.tables.size() < plan_.tables.size()) open.tables.emplace_back(plan_.tables[open.tables.size()].keys());
  for (const size_t type : NamingOrder()) {
    const KeyList& keys = plan_.tables[type].keys();
    Table& table = open.tables[type];
    const TableType& spec = TableTypes()[type];
    const size_t share_bytes = options_.max_window_bytes * spec.share / 100;

    // In place of a table that was dropped, the first one's totals count as folded detail.
    const size_t source = type < tally.tables.size() ? type : 0;
    const size_t max_rows = IsWorthNamingWhole(keys) ? ~size_t{0} : 2 * share_bytes / kStoredRowBytes;
    auto [named, folded] =
        NameCostliestRows(tally.tables[source], max_rows, plan_.tables[source], catalog, symbolizer_);
    for (v1::Table* rows : {&named, &folded}) {
      AddFoldedKeys(keys, *rows);
      table.Merge(*rows);
    }
    // A second can come in many parts, and far more of it than will be kept.
    if (table.size() > kLeastOpenRows + 3 * share_bytes / kStoredRowBytes) {
      const v1::Table less = Fold(std::exchange(table, Table(keys)).Export(), share_bytes, spec.max_workloads);
      table.Merge(less);
    }
  }
  open_bytes_ += open.bytes();
}

void Assembler::CloseOldest(Sink sink) {
  auto node = open_.extract(open_.begin());
  const int64_t second = node.key();
  Open& open = node.mapped();
  open_bytes_ -= open.bytes();
  FillUntil(second, sink);

  Window window = NewWindow(second);
  window.late = second < next_second_;
  window.ledger = std::move(open.ledger);
  window.Pack([&](size_t type) { return Table(std::move(open.tables[type])).Export(); }, options_.max_window_bytes);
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

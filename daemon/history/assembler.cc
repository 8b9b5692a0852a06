#include "daemon/history/assembler.h"

#include <algorithm>
#include <random>
#include <utility>

#include "profile/schema/ledger.h"

namespace memd {
namespace {

// Longer silence from the pipeline stays a gap.
constexpr int64_t kMaxFilledSeconds = 60;
// The current second and the one before it are never closed early to save memory; thinning bounds them instead.
constexpr size_t kSecondsInProgress = 2;

KeyList KeysOf(std::initializer_list<absl::string_view> roles) {
  KeySet keys;
  for (const absl::string_view role : roles) {
    for (const Key* key : RoleNamed(role).keys) keys.Add(key);
  }
  return keys.List();
}

}  // namespace

Plan WindowPlan(double detail_rate) {
  Plan plan;
  plan.by_second = true;
  plan.has_extra_sums = true;
  plan.detail_rate = detail_rate;
  // Events mostly follow from the class, so one table counts both.
  plan.tables = {{KeyPacker(KeysOf({"classes", "workloads", "events"}))},
                 {KeyPacker(KeysOf({"latencies"})), Plan::Samples::kMany},
                 {KeyPacker(KeysOf({"processes"})), Plan::Samples::kMany},
                 {KeyPacker(KeysOf({"cpus"})), Plan::Samples::kMany},
                 {KeyPacker(KeysOf({"symbols"})), Plan::Samples::kMany},
                 {KeyPacker(KeysOf({"stacks"})), Plan::Samples::kStacks},
                 {KeyPacker(KeysOf({"detail"})), Plan::Samples::kFew}};
  return plan;
}

Plan WindowPlanWithSecret(double detail_rate) {
  Plan plan = WindowPlan(detail_rate);
  std::random_device random;
  for (uint64_t& word : plan.secret) word = uint64_t{random()} << 32 | random();
  return plan;
}

Assembler::Assembler(const Plan& plan, Symbolizer& symbolizer, Options options) : plan_(plan), options_(options) {
  for (const Plan::TablePlan& table : plan.tables) namers_.emplace_back(table.packer, symbolizer, options.names);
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
  auto entry = open_.find(tally.second);
  if (entry == open_.end()) {
    entry = open_.emplace(tally.second, Open{{}, WindowBuilder(options_.max_window_bytes, source_->abilities())}).first;
  } else {
    open_bytes_ -= entry->second.tables.bytes();
  }
  Open& open = entry->second;
  open.ledger += tally.ledger;
  const auto table_for = [&](const Role& role) {
    const auto has_keys = [&](const Plan::TablePlan& table) {
      return KeySet(table.packer.keys()).HasAll(KeySet(role.keys));
    };
    return static_cast<size_t>(std::ranges::find_if(plan_.tables, has_keys) - plan_.tables.begin());
  };
  // The detail goes first. Its rows have pids, by which the symbolizer finds binaries that are new to it.
  for (size_t i = tally.tables.size(); i-- > 0;) {
    const CountedTable counted = std::move(tally.tables[i]);
    bool continues = false;
    const auto take = [&](Table& rows) {
      if (plan_.tables[i].samples == Plan::Samples::kFew)
        return open.tables.AddDetail(rows, std::exchange(continues, true));
      for (const Role& role : Roles()) {
        const bool is_counted_apart = role.kind == Role::Kind::kTotals || role.kind == Role::Kind::kStacks;
        if (is_counted_apart && table_for(role) == i) open.tables.AddTotals(role, rows);
      }
    };
    namers_[i].Name(counted, catalog, tally.stacks, take);
  }
  if (open.tables.bytes() > options_.max_open_bytes) open.tables.Shrink();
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

#include "profile/window/window_builder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/status_macros.h"
#include "profile/schema/ledger.h"

namespace memd {
namespace {

// Rows that are added later may be the same as those in hand, and so thinning loses least when it comes last. A sum
// may therefore grow to this many times its room before it is thinned to half of that.
constexpr size_t kOvergrowth = 4;
// About what a row takes when serialized, beside a byte or so for each key.
constexpr size_t kMeasuresBytes = 20;

size_t RowBytes(const TableBuilder& sum) { return kMeasuresBytes + sum.keys().size(); }

size_t RoomOf(const Role& role, size_t window_bytes) { return window_bytes * role.share / 100; }

// Until there are summaries, the detail has their room as well as its own.
size_t RoomOfAllDetail(size_t window_bytes) {
  size_t bytes = 0;
  for (const Role& role : Roles()) {
    if (role.is_from_detail() || role.kind == Role::Kind::kDetail) bytes += RoomOf(role, window_bytes);
  }
  return bytes;
}

const Role& DetailRole() { return Roles().back(); }

}  // namespace

WindowBuilder::WindowBuilder(size_t max_bytes, const v1::Abilities& abilities)
    : max_bytes_(std::min(max_bytes, kMaxTableBytes / 2)), has_stacks_(abilities.stacks()) {
  KeySet untold;
  for (const std::string& name : abilities.unknown_keys()) {
    // A damaged recording can hold more than it declares, and the totals by class must stay exact.
    if (const Key* key = KeyOrNull(name); key != nullptr && !key->is_class()) untold.Add(key);
  }
  for (const Role& role : Roles()) {
    KeyList keys = role.keys;
    std::erase_if(keys, [&](const Key* key) { return untold.Has(key); });
    sums_.emplace_back(std::move(keys));
  }
  listed_detail_ = TablePacker(SumOf(DetailRole()).keys());
}

void WindowBuilder::Add(const Role& role, const Table& rows) {
  SumOf(role).Merge(rows);
  Limit(role, kOvergrowth, kOvergrowth / 2);
}

void WindowBuilder::Shrink() {
  for (const Role& role : Roles()) Limit(role, /*max_rooms=*/1, /*kept_rooms=*/1);
}

void WindowBuilder::Limit(const Role& role, size_t max_rooms, size_t kept_rooms) {
  TableBuilder& sum = SumOf(role);
  const size_t room = std::max(RoomOf(role, max_bytes_), role.least_bytes);
  const bool may_be_thinned = role.kind != Role::Kind::kDetail || has_summaries_;
  // Names count too, since a table of stacks consists of little else. bytes() is tested first because it is cheap and
  // is the larger of the two sizes.
  if (!may_be_thinned || sum.bytes() <= max_rooms * room || sum.StoredBytes() <= max_rooms * room) return;
  sum.ThinToFit(kept_rooms * room);
  sum.DropUnusedNames();
}

void WindowBuilder::AddTotals(const Role& role, const Table& rows) { Add(role, rows); }

void WindowBuilder::AddDetail(Table& rows, bool continues) {
  const TableBuilder& sum = SumOf(DetailRole());
  const bool fits = (listed_detail_.size() + rows.size()) * RowBytes(sum) <= RoomOfAllDetail(max_bytes_);
  if (fits && sum.size() == 0 && !has_summaries_) return listed_detail_.Append(rows, continues);
  SumListedDetail();
  SumDetail(rows);
}

void WindowBuilder::SumListedDetail() {
  if (listed_detail_.size() == 0) return;
  const KeyList& keys = SumOf(DetailRole()).keys();
  const std::string bytes = std::exchange(listed_detail_, TablePacker(keys)).Serialize();
  TableParser parser;
  SumOf(DetailRole()).Merge(*parser.Parse(bytes, KeySet(keys)).value());
}

void WindowBuilder::SumDetail(Table& rows) {
  if ((SumOf(DetailRole()).size() + rows.size()) * RowBytes(SumOf(DetailRole())) > RoomOfAllDetail(max_bytes_))
    StartSummaries();
  Add(DetailRole(), rows);
  if (has_summaries_) Summarize(rows);
}

void WindowBuilder::StartSummaries() {
  if (std::exchange(has_summaries_, true)) return;
  Table so_far = SumOf(DetailRole()).Build();
  Summarize(so_far);
}

void WindowBuilder::Summarize(Table& detail, const Window* window) {
  // The table of lines comes last, since ForgetOutsideLines() erases values of `detail` that the summaries need.
  for (const Role::Kind kind : {Role::Kind::kSummary, Role::Kind::kLines}) {
    for (const Role& role : Roles()) {
      if (role.kind != kind || (window != nullptr && !window->TableFor(role.keys)->Is(Role::Kind::kDetail))) continue;
      if (kind == Role::Kind::kLines && Contains(detail.keys, KeyNamed("line"))) detail.ForgetOutsideLines();
      Add(role, detail);
    }
  }
}

absl::Status WindowBuilder::AddWindow(const Window& window, TableParser& parser) {
  if (window.tables.empty()) return absl::OkStatus();
  SumListedDetail();
  const auto has_own_table = [&](const Role& role) {
    return role.is_from_detail() && !window.TableFor(role.keys)->Is(Role::Kind::kDetail);
  };
  if (std::ranges::any_of(Roles(), has_own_table)) StartSummaries();
  for (const Role& role : Roles()) {
    if (role.kind != Role::Kind::kTotals && !has_own_table(role)) continue;
    ASSIGN_OR_RETURN(const Table* const rows, window.Unpack(window.TableFor(role.keys), SumOf(role).keys(), parser));
    Add(role, *rows);
  }
  for (const StoredTable& table : window.tables) {
    if (!table.Is(Role::Kind::kStacks)) continue;
    ASSIGN_OR_RETURN(const Table* const rows, window.Unpack(&table, SumOf(*table.role).keys(), parser));
    Add(*table.role, *rows);
    has_stacks_ = true;
  }
  // A window of version 1 may have no detail, and then its keys count as folded.
  const auto stored = std::ranges::find(window.tables, &DetailRole(), &StoredTable::role);
  const StoredTable* const table =
      stored != window.tables.end() ? &*stored : window.TableFor(RoleNamed("functions").keys);
  ASSIGN_OR_RETURN(Table* const detail, window.Unpack(table, SumOf(DetailRole()).keys(), parser));
  if (!has_summaries_) {
    SumDetail(*detail);
  } else {
    Add(DetailRole(), *detail);
    Summarize(*detail, &window);
  }
  return absl::OkStatus();
}

size_t WindowBuilder::bytes() const {
  size_t bytes = listed_detail_.bytes();
  for (const TableBuilder& sum : sums_) bytes += sizeof(sum) + sum.bytes();
  return bytes;
}

void WindowBuilder::Finish(Window& window) && {
  if (listed_detail_.bytes() > RoomOfAllDetail(max_bytes_)) SumListedDetail();
  if (SumOf(DetailRole()).StoredBytes() > RoomOfAllDetail(max_bytes_)) StartSummaries();
  window.tables.clear();
  std::string body;
  size_t shared_room = 0;
  size_t room_for_stacks = 0;
  const bool has_samples = sums_.front().size() > 0;
  for (const Role& role : Roles()) {
    const bool is_for_stacks = role.kind == Role::Kind::kStacks;
    size_t& room = is_for_stacks ? room_for_stacks : shared_room;
    room += RoomOf(role, max_bytes_);
    if (!has_samples || (role.is_from_detail() && !has_summaries_) || (is_for_stacks && !has_stacks_)) continue;
    TableBuilder sum = std::move(SumOf(role));
    room -= std::min(room, sum.ThinToFit(std::max(room, role.least_bytes)));
    // Even a table that thinning has emptied is stored, or a reader would take another in its place and be biased.
    TablePacker rows = role.kind == Role::Kind::kDetail ? std::move(listed_detail_) : TablePacker(sum.keys());
    rows.Append(sum);
    const std::string packed = rows.Pack();
    window.tables.push_back({&role, KeySet(rows.keys()), rows.kept_samples(), body.size(), packed.size()});
    body += packed;
  }
  window.body = std::make_shared<MemoryInput>(std::move(body));
}

Window MergeWindows(std::span<const WindowPtr> windows, int64_t length_seconds, size_t max_bytes,
                    std::vector<WindowPtr>& unreadable) {
  Window merged = **std::ranges::max_element(windows, {}, &Window::last_sequence);
  merged.length_seconds = length_seconds;
  merged.late = std::ranges::all_of(windows, &Window::late);
  merged.coverage = {};
  merged.parts = 0;
  merged.ledger.Clear();
  WindowBuilder tables(max_bytes, merged.SourceOrEmpty().abilities());
  TableParser parser;
  for (const WindowPtr& window : windows) {
    if (window->late == merged.late) merged.coverage.Add(window->coverage);
    merged.first_sequence = std::min(merged.first_sequence, window->first_sequence);
    merged.parts += window->parts;
    merged.ledger += window->ledger;
    merged.replay.set_played_ns(std::max(merged.replay.played_ns(), window->replay.played_ns()));
    if (!tables.AddWindow(*window, parser).ok()) unreadable.push_back(window);
  }
  std::move(tables).Finish(merged);
  return merged;
}

}  // namespace memd

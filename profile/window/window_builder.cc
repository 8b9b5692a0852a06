#include "profile/window/window_builder.h"

#include <algorithm>
#include <utility>

#include "profile/table/fold.h"
#include "profile/table/packed_table.h"
#include "profile/window/roles.h"

namespace memd {
namespace {

// About what a row takes when serialized: in a table of some type, and with every key.
constexpr size_t kRowBytes = 24, kDetailRowBytes = 50;
// More than the class totals of a table usually have.
constexpr size_t kLeastOpenRows = 4096;

}  // namespace

WindowBuilder::WindowBuilder(size_t max_bytes) : max_bytes_(std::min(max_bytes, kMaxTableBytes / 4)) {
  for (size_t type = 0; type < kTotalsTables; ++type) tables_.emplace_back(TableTypes()[type].keys);
}

void WindowBuilder::Add(size_t type, const v1::Table& rows) {
  const TableType& spec = TableTypes()[type];
  Table& table = tables_[type];
  table.Merge(rows);
  // A second can come in many parts, and far more of it than will be kept.
  const size_t share_bytes = max_bytes_ * spec.share / 100;
  if (table.size() <= kLeastOpenRows + 3 * share_bytes / kRowBytes) return;
  Fold(table, share_bytes, spec.max_workloads);
  table.DropUnusedNames();
}

void WindowBuilder::AddDetail(v1::Table rows) {
  detail_bytes_ += RowCount(rows) * kDetailRowBytes;
  for (const std::string& text : rows.strings()) detail_bytes_ += text.size();
  Append(std::move(rows), detail_);
  if (detail_bytes_ > max_bytes_) Spill();
}

void WindowBuilder::Spill() {
  while (tables_.size() < TableTypes().size()) tables_.emplace_back(TableTypes()[tables_.size()].keys);
  if (RowCount(detail_) == 0) return;
  for (size_t type = kTotalsTables; type < tables_.size(); ++type) {
    KeepToLines(TableTypes()[type].keys, detail_);  // That type is the last.
    Add(type, detail_);
  }
  detail_ = {};
  detail_bytes_ = 0;
}

size_t WindowBuilder::bytes() const {
  size_t bytes = detail_bytes_ * 6;  // In memory each number takes a word.
  for (const Table& table : tables_) bytes += sizeof(Table) + table.bytes();
  return bytes;
}

void WindowBuilder::Finish(Window& window) && {
  const auto table_of = [&](size_t type) { return std::move(tables_[type]); };
  if (tables_.size() == kTotalsTables) return window.Pack(table_of, max_bytes_, &detail_);
  Spill();
  window.Pack(table_of, max_bytes_);
}

}  // namespace memd

#include "profile/listing.h"

#include <algorithm>
#include <string>

#include "profile/demangle.h"
#include "profile/table.h"

namespace memd {

struct Listing::Batch {
  std::shared_ptr<const v1::Table> table;
  std::vector<const Code*> columns;    // For each key to print.
  std::vector<std::string> demangled;  // For each string; empty until needed.
};

absl::StatusOr<Listing> Listing::Parse(const v1::SamplesRequest& request) {
  absl::StatusOr<Selection> selection = Selection::Parse(request.keys(), request.filters());
  if (!selection.ok()) return selection.status();
  return Listing(*std::move(selection), !request.no_demangle());
}

KeyList Listing::NeededKeys() const { return selection_.KeysWith(KeyNamed("time")); }

void Listing::Add(std::shared_ptr<const v1::Table> table) {
  const auto batch = std::make_shared<Batch>();
  batch->table = std::move(table);
  for (const Key* key : selection_.keys()) batch->columns.push_back(ColumnOf(*batch->table, key));
  batch->demangled.resize(batch->table->strings_size());
  const Code* times = ColumnOf(*batch->table, KeyNamed("time"));
  const std::vector<Selection::Verdict> verdicts = selection_.Judge(*batch->table);
  for (uint32_t row = 0; row < verdicts.size(); ++row) {
    if (verdicts[row] != Selection::Verdict::kMatch) continue;
    waiting_.push_back({times[row] == kUnknownCode ? 0 : static_cast<uint64_t>(times[row]), batch, row});
  }
}

absl::Status Listing::Release(uint64_t time_ns, SamplesSink sink) {
  constexpr int kRowsPerMessage = 64;  // Under gRPC's limit even if every name is as long as can be.
  const auto unsorted = waiting_.begin() + static_cast<ptrdiff_t>(sorted_);
  std::ranges::stable_sort(unsorted, waiting_.end(), {}, &Waiting::time_ns);
  std::ranges::inplace_merge(waiting_, unsorted, {}, &Waiting::time_ns);
  auto end = std::ranges::upper_bound(waiting_, time_ns, {}, &Waiting::time_ns);
  if (waiting_.end() - end > static_cast<ptrdiff_t>(kMaxWaiting)) end = waiting_.end() - kMaxWaiting / 2;

  v1::Samples message;
  for (auto sample = waiting_.begin(); sample != end; ++sample) {
    Print(*sample, *message.add_rows());
    if (message.rows_size() < kRowsPerMessage && sample + 1 != end) continue;
    if (absl::Status status = sink(message); !status.ok()) return status;
    message.Clear();
  }
  released_ += end - waiting_.begin();
  waiting_.erase(waiting_.begin(), end);
  sorted_ = waiting_.size();
  return absl::OkStatus();
}

void Listing::Print(const Waiting& sample, v1::Row& row) const {
  Batch& batch = *sample.batch;
  for (size_t k = 0; k < batch.columns.size(); ++k) {
    const Key& key = *selection_.keys()[k];
    const Code code = batch.columns[k][sample.row];
    std::string& value = *row.add_values();
    if (!key.is_name() || code < 0) {
      key.Print(code, value);
    } else if (key.kind == Key::Kind::kSymbol && demangle_) {
      if (batch.demangled[code].empty()) batch.demangled[code] = Demangle(batch.table->strings(static_cast<int>(code)));
      value = batch.demangled[code];
    } else {
      value = batch.table->strings(static_cast<int>(code));
    }
  }
}

}  // namespace memd

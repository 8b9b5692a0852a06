#include "profile/query/listing.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "profile/table/table.h"

namespace memd {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 10, kMessageBytes = size_t{64} << 10;

}  // namespace

absl::StatusOr<Listing> Listing::Parse(const v1::SamplesRequest& request) {
  ASSIGN_OR_RETURN(Selection selection, Selection::Parse(request.keys(), request.filters()));
  return Listing(std::move(selection), {.demangles = !request.no_demangle(), .as_csv = request.as_csv()});
}

KeyList Listing::NeededKeys() const { return selection_.KeysWith(KeyNamed("time")); }

void Listing::Add(const Table& table, bool continues) {
  if (!continues || !printer_) printer_.emplace(table, selection_.keys(), options_);
  printer_->Reread();
  const Code* times = table.ColumnOf(KeyNamed("time"));
  const std::vector<Selection::Verdict> verdicts = selection_.Judge(table);
  for (uint32_t row = 0; row < verdicts.size(); ++row) {
    if (verdicts[row] == Selection::Verdict::kMatch)
      Hold(times[row] == kUnknownCode ? 0 : times[row], printer_->Print(row));
  }
}

void Listing::Hold(uint64_t time_ns, absl::string_view line) {
  if (blocks_.empty() || blocks_.back().text.size() + line.size() > blocks_.back().text.capacity()) {
    if (spare_blocks_.empty()) spare_blocks_.emplace_back();
    blocks_.splice(blocks_.end(), spare_blocks_, spare_blocks_.begin());
    blocks_.back().text.clear();
    blocks_.back().text.reserve(std::max(line.size(), kBlockBytes));
    blocks_.back().last_ns = 0;
  }
  Block& block = blocks_.back();
  block.last_ns = std::max(block.last_ns, time_ns);
  if (!waiting_.empty() && time_ns < waiting_.back().time_ns) run_ends_.push_back(waiting_.size());
  waiting_.push_back({time_ns, {block.text.data() + block.text.size(), line.size()}});
  block.text.append(line.data(), line.size());
}

// Each CPU's samples are in order already, so merging those runs takes a fraction of a full sort's time.
void Listing::Sort() {
  while (!run_ends_.empty()) {
    run_ends_.push_back(waiting_.size());
    scratch_.resize(waiting_.size());
    std::vector<size_t> merged_ends;
    for (size_t run = 0, begin = 0; run < run_ends_.size(); run += 2, begin = merged_ends.back()) {
      const size_t middle = run_ends_[run];
      const size_t end = merged_ends.emplace_back(run_ends_[std::min(run + 1, run_ends_.size() - 1)]);
      const Waiting* const all = waiting_.data();
      std::merge(all + begin, all + middle, all + middle, all + end, scratch_.data() + begin,
                 [](const Waiting& a, const Waiting& b) { return a.time_ns < b.time_ns; });
    }
    merged_ends.pop_back();
    run_ends_ = std::move(merged_ends);
    waiting_.swap(scratch_);
  }
}

absl::Status Listing::Release(uint64_t time_ns, SamplesSink sink) {
  // Many small tables come for each step of time, and sorting after each would cost more than printing them.
  if (std::exchange(released_ns_, time_ns) == time_ns && time_ns != kUnknown && waiting_.size() <= kMaxWaiting)
    return absl::OkStatus();
  Sort();
  auto end = std::ranges::upper_bound(waiting_, time_ns, {}, &Waiting::time_ns);
  if (waiting_.end() - end > static_cast<ptrdiff_t>(kMaxWaiting)) end = waiting_.end() - kMaxWaiting / 2;

  v1::Samples message;
  size_t bytes = 0;
  for (auto sample = waiting_.begin(); sample != end; ++sample) {
    constexpr int kAhead = 16;
    if (end - sample > kAhead) __builtin_prefetch(sample[kAhead].line.data());
    if (options_.as_csv) {
      message.mutable_csv()->append(sample->line.data(), sample->line.size());
    } else {
      v1::Row& row = *message.add_rows();
      for (const absl::string_view value : absl::StrSplit(sample->line, '\n'))
        row.add_values(value.data(), value.size());
      row.mutable_values()->RemoveLast();
    }
    bytes += sample->line.size() + 1;
    if (bytes < kMessageBytes && sample + 1 != end) continue;
    RETURN_IF_ERROR(sink(message));
    message.Clear();
    bytes = 0;
  }
  released_ += end - waiting_.begin();
  waiting_.erase(waiting_.begin(), end);
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    const auto each = block++;
    if (waiting_.empty() || each->last_ns < waiting_.front().time_ns)
      spare_blocks_.splice(spare_blocks_.end(), blocks_, each);
  }
  return absl::OkStatus();
}

}  // namespace memd

#include "daemon/pipeline/line_evidence.h"

#include <algorithm>

#include "base/hot.h"
#include "daemon/pipeline/watch_list.h"
#include "decoders/access.h"

namespace memd {
namespace {

constexpr size_t kMaxLines = 4096;
// A line keeps about this many samples of each second, and as many again each time that it has twice as many to offer.
// A verdict takes a few dozen, so one hot line must not take the budget from the others.
constexpr uint32_t kSamplesPerLine = 32;
// A line that has been quiet for longer is forgotten.
constexpr int64_t kQuietSeconds = 3;

}  // namespace

LineEvidence::Line* LineEvidence::Find(uint64_t line, bool may_add) {
  if (const auto found = lines_.find(line); found != lines_.end()) return &found->second;
  if (!may_add || lines_.size() == kMaxLines) return nullptr;
  AddToFilter(line);
  return &(lines_[line] = {.last_second = second_});
}

void LineEvidence::StartSecond(int64_t second) {
  // When room is short, the lines that another core served just once give way at once.
  const bool is_crowded = lines_.size() > kMaxLines / 2;
  absl::erase_if(lines_, [&](const auto& entry) {
    return std::abs(second - entry.second.last_second) > kQuietSeconds || (is_crowded && entry.second.samples <= 1);
  });
  filter_ = {};
  for (auto& [address, line] : lines_) {
    AddToFilter(address);
    line.samples = 0;
  }
  second_ = second;
  expected_ = 0;
}

MEMD_HOT void LineEvidence::Protect(const SampleBatch& batch, int64_t second, Candidates& all) {
  if (second > second_ || second + kQuietSeconds < second_) StartSecond(second);
  const uint64_t* const accesses = batch[Column::kAccess];
  const uint64_t* const addresses = batch[Column::kAddress];
  const size_t count = batch.size();
  // A first look, without branches, at whether a sample is on a known line or may bring a new one.
  std::array<uint32_t, SampleBatch::kCapacity> may_matter;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t index = FilterIndex(addresses[i] >> WatchList::kLineBits);
    const auto access = static_cast<uint32_t>(accesses[i]);
    const auto is = [access](BitField field, auto value) {
      return uint32_t{(access & static_cast<uint32_t>(field.mask())) == static_cast<uint32_t>(field.Put(value))};
    };
    may_matter[i] = (filter_[index / 32] >> index % 32 & 1) | is(Access::kSnoop, Snoop::kHitm) |
                    is(Access::kSnoop, Snoop::kPeer) | is(Access::kOp, Op::kWatch);
  }
  for (size_t i = 0; i < count; ++i) {
    if (may_matter[i] == 0 || addresses[i] == kUnknown) [[likely]]
      continue;
    const Access access = Access::Unpack(accesses[i]);
    const uint64_t address = addresses[i] >> WatchList::kLineBits;
    Line* const line = Find(address, /*may_add=*/access.IsContended() || access.op == Op::kWatch);
    if (line == nullptr) continue;
    line->last_second = second_;
    // Past the budget, every stride doubles with each quarter of it that is spent.
    constexpr int kMostDoublings = 15, kDoublingsPerBudget = 4;
    const int doublings =
        static_cast<int>(std::clamp<double>(kDoublingsPerBudget * (expected_ / rate_ - 1) + 1, 0, kMostDoublings));
    all.limits[i] = std::min<uint32_t>(1 + line->samples++ / kSamplesPerLine, LowBits(15)) << doublings;
    expected_ += 1.0 / all.limits[i];
  }
}

void LineEvidence::Learn(const SampleBatch& batch) {
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch[Column::kLine][i] != kUnknown) Find(batch[Column::kAddress][i] >> WatchList::kLineBits, /*may_add=*/true);
  }
}

}  // namespace memd

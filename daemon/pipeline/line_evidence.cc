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
constexpr uint32_t kNoLimit = ~uint32_t{0};

}  // namespace

LineEvidence::Line* LineEvidence::Find(uint64_t line, bool may_add) {
  if (const auto found = lines_.find(line); found != lines_.end()) return &found->second;
  if (!may_add || lines_.size() == kMaxLines) return nullptr;
  filter_.set(FilterIndex(line));
  return &(lines_[line] = {.last_second = second_});
}

void LineEvidence::StartSecond(int64_t second) {
  // When room is short, the lines that another core served just once give way at once.
  const bool is_crowded = lines_.size() > kMaxLines / 2;
  absl::erase_if(lines_, [&](const auto& entry) {
    return std::abs(second - entry.second.last_second) > kQuietSeconds || (is_crowded && entry.second.samples <= 1);
  });
  filter_.reset();
  for (auto& [address, line] : lines_) {
    filter_.set(FilterIndex(address));
    line.samples = 0;
  }
  second_ = second;
  expected_ = 0;
}

MEMD_HOT const Thinner::StrideLimits& LineEvidence::LimitsFor(const SampleBatch& batch, int64_t second) {
  if (second > second_ || second + kQuietSeconds < second_) StartSecond(second);
  const uint64_t* const accesses = batch[Column::kAccess];
  const uint64_t* const addresses = batch[Column::kAddress];
  const size_t count = batch.size();
  std::array<uint8_t, SampleBatch::kCapacity> is_evidence;
  for (size_t i = 0; i < count; ++i) {
    const Access access = Access::Unpack(accesses[i]);
    is_evidence[i] = access.IsContended() || access.op == Op::kWatch;
    limits_[i] = kNoLimit;
  }
  for (size_t i = 0; i < count; ++i) {
    const uint64_t address = addresses[i] >> WatchList::kLineBits;
    if ((is_evidence[i] == 0 && !filter_[FilterIndex(address)]) || addresses[i] == kUnknown) [[likely]] continue;
    Line* const line = Find(address, is_evidence[i] != 0);
    if (line == nullptr) continue;
    line->last_second = second_;
    // Past the budget, every stride doubles with each quarter of it that is spent.
    constexpr int kMostDoublings = 16, kDoublingsPerBudget = 4;
    const int doublings = static_cast<int>(std::clamp<double>(kDoublingsPerBudget * (expected_ / rate_ - 1) + 1, 0, kMostDoublings));
    limits_[i] = std::min<uint32_t>(1 + line->samples++ / kSamplesPerLine, LowBits(15)) << doublings;
    expected_ += 1.0 / limits_[i];
  }
  return limits_;
}

void LineEvidence::Learn(const SampleBatch& batch) {
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch[Column::kLine][i] != kUnknown) Find(batch[Column::kAddress][i] >> WatchList::kLineBits, /*may_add=*/true);
  }
}

}  // namespace memd

#include "daemon/history/history.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "profile/schema/abilities.h"
#include "profile/schema/ledger.h"
#include "profile/window/window_choice.h"

namespace memd {
namespace {

bool SameSource(const Window& a, const Window& b) { return CheckAlike(a.SourceOrEmpty(), b.SourceOrEmpty()).ok(); }

auto FirstFrom(auto& seconds, uint64_t sequence) {
  return std::ranges::lower_bound(seconds, sequence, {}, &Window::first_sequence);
}

}  // namespace

void History::Resume(std::span<const WindowPtr> stored) {
  const auto age = [](const WindowPtr& window) { return std::pair(window->timeline, window->coverage.end()); };
  for (const WindowPtr& window : stored) {
    first_sequence_ = std::max(first_sequence_, window->last_sequence + 2);  // The hole tells streams of the restart.
    if (newest_ == nullptr || age(window) > age(newest_)) newest_ = window;
  }
  const MutexLock lock(mutex_);
  next_sequence_ = first_sequence_;
}

bool History::PlaceInTime(Window& second) {
  if (newest_ == nullptr) return true;
  second.timeline = newest_->timeline;
  const bool same_clock = second.replay.recording() == newest_->replay.recording();
  const absl::Duration behind = newest_->coverage.end() - second.coverage.start();
  if (!second.late) {
    // A second in which the daemon restarted has two parts.
    second.late = same_clock && behind == absl::Seconds(1) && SameSource(second, *newest_);
    const bool overlaps = !second.late && behind > absl::ZeroDuration();
    repeating_ = overlaps && same_clock && behind <= kLongestRepeat;
    if (!second.late && (overlaps || !same_clock || !SameSource(second, *newest_))) ++second.timeline;
  }
  return !repeating_;
}

void History::Skip(const Window& second) {
  v1::Ledger ledger;
  ledger.set_repeated(second.ledger.decoded());
  if (second.replay.recording() == 0) skipped_ += ledger;  // What a replay skips is in history already.
  ledger.set_decoded(second.ledger.decoded());
  const MutexLock lock(mutex_);
  ledger_ += ledger;
}

void History::Append(Window second) {
  if (!PlaceInTime(second)) return Skip(second);
  {
    const MutexLock lock(mutex_);
    ledger_ += second.ledger;
    second.ledger += std::exchange(skipped_, {});
    second.first_sequence = second.last_sequence = next_sequence_++;
    const WindowPtr& added = seconds_.emplace_back(std::make_shared<const Window>(std::move(second)));
    if (!added->late) newest_ = added;
    DropWaitingOverLimit();
  }
  changed_.notify_all();
}

void History::DropWaitingOverLimit() {
  const auto first = FirstFrom(seconds_, published_sequence_);
  auto kept = seconds_.end() - 1;
  for (size_t bytes = 0; kept != first && bytes < max_waiting_bytes_; --kept) bytes += (*kept)->memory_bytes();
  seconds_.erase(first, kept);
}

void History::End() {
  {
    const MutexLock lock(mutex_);
    ended_ = true;
  }
  changed_.notify_all();
}

void History::Publish(uint64_t sequence, const std::vector<WindowPtr>& seconds, std::vector<WindowPtr> longer,
                      Usage usage) {
  std::deque<WindowPtr> all(seconds.begin(), seconds.end());
  const MutexLock lock(mutex_);
  all.insert(all.end(), FirstFrom(seconds_, sequence), seconds_.end());
  // What is replaced may hold a deleted file, which is then closed outside the lock.
  seconds_.swap(all);
  longer_.swap(longer);
  published_sequence_ = sequence;
  usage_ = std::move(usage);
}

History::Batch History::WaitForSeconds(uint64_t sequence, absl::Duration timeout) const {
  MutexLock lock(mutex_);
  lock.Wait(changed_, timeout, [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return ended_ || (!seconds_.empty() && seconds_.back()->first_sequence >= sequence);
  });
  return {{FirstFrom(seconds_, sequence), seconds_.end()}, ended_};
}

History::Batch History::WaitFrom(uint64_t sequence, absl::Duration timeout) const {
  Batch batch = WaitForSeconds(sequence, timeout);
  const bool is_whole =
      batch.windows.empty() ? sequence >= next_sequence() : batch.windows[0]->first_sequence == sequence;
  if (is_whole) return batch;
  batch.windows = ChooseWindows(All());
  std::erase_if(batch.windows, [&](const WindowPtr& window) { return window->first_sequence < sequence; });
  return batch;
}

std::vector<WindowPtr> History::All() const {
  const MutexLock lock(mutex_);
  std::vector<WindowPtr> all = longer_;
  all.insert(all.end(), seconds_.begin(), seconds_.end());
  return all;
}

std::vector<WindowPtr> History::Between(absl::Time since, absl::Time until) const {
  return ChooseWindows(All(), since, until);
}

History::Totals History::totals() const {
  const MutexLock lock(mutex_);
  return {ledger_, seconds_.size() + longer_.size(), usage_};
}

std::optional<absl::Time> History::NewestEnd() const {
  const MutexLock lock(mutex_);
  const auto newest = std::ranges::find(seconds_.rbegin(), seconds_.rend(), false, &Window::late);
  return newest == seconds_.rend() ? std::nullopt : std::optional((*newest)->coverage.end());
}

uint64_t History::next_sequence() const {
  const MutexLock lock(mutex_);
  return next_sequence_;
}

}  // namespace memd

#include "daemon/history/history.h"

#include <algorithm>
#include <utility>

#include "profile/ledger.h"

namespace memd {

void History::Append(Window window) {
  {
    const std::lock_guard lock(mutex_);
    ledger_ += window.ledger;
    bytes_ += window.bytes();
    windows_.push_back(std::make_shared<const Window>(std::move(window)));
  }
  changed_.notify_all();

  // A quarter of the budget is for the newest windows, in full detail.
  const size_t thin_bytes = max_bytes_ * 3 / 4 / kPromisedWindows;
  while (bytes_ > max_bytes_ && windows_.size() > 1) {
    const size_t index = std::max(unthinned_sequence_, first_sequence_) - first_sequence_;
    if (windows_.size() > kPromisedWindows || index == windows_.size()) {
      const std::lock_guard lock(mutex_);
      bytes_ -= windows_.front()->bytes();
      windows_.pop_front();
      ++first_sequence_;
      continue;
    }
    unthinned_sequence_ = first_sequence_ + index + 1;
    if (windows_[index]->bytes() <= thin_bytes) continue;
    auto thinned = std::make_shared<const Window>(windows_[index]->Thinned(thin_bytes));
    const std::lock_guard lock(mutex_);
    bytes_ += thinned->bytes() - windows_[index]->bytes();
    windows_[index] = std::move(thinned);
  }
}

void History::End() {
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
  }
  changed_.notify_all();
}

std::vector<std::shared_ptr<const Window>> History::Between(absl::Time since, absl::Time until) const {
  std::vector<std::shared_ptr<const Window>> found;
  const std::lock_guard lock(mutex_);
  std::ranges::copy_if(windows_, std::back_inserter(found),
                       [&](const auto& window) { return window->end() > since && window->start < until; });
  return found;
}

History::Totals History::totals() const {
  const std::lock_guard lock(mutex_);
  Totals totals{ledger_, windows_.size(), bytes_};
  for (const auto& window : windows_) {
    totals.start = std::min(totals.start, window->start);
    totals.end = std::max(totals.end, window->end());
  }
  return totals;
}

uint64_t History::SequenceAt(absl::Time time) const {
  const std::lock_guard lock(mutex_);
  const auto first = std::ranges::find_if(windows_, [&](const auto& window) { return window->end() > time; });
  return first_sequence_ + (first - windows_.begin());
}

History::Next History::WaitFor(uint64_t sequence, absl::Duration timeout) const {
  std::unique_lock lock(mutex_);
  const auto has_come = [&] { return sequence < first_sequence_ + windows_.size(); };
  changed_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [&] { return ended_ || has_come(); });
  if (!has_come()) return {nullptr, sequence, ended_};
  sequence = std::max(sequence, first_sequence_);
  return {windows_[sequence - first_sequence_], sequence};
}

}  // namespace memd

// The seconds for which something was sampled.

#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/time/time.h"

namespace memd {

class Coverage {
 public:
  // In seconds since 1970, up to but not including `end`.
  struct Stretch {
    int64_t begin;
    int64_t end;

    bool operator==(const Stretch&) const = default;
  };

  Coverage() = default;
  explicit Coverage(Stretch stretch) : stretches_{stretch} {}

  void Add(Stretch added) {
    const auto first = std::ranges::lower_bound(stretches_, added.begin, {}, &Stretch::end);
    const auto last = std::ranges::upper_bound(stretches_, added.end, {}, &Stretch::begin);
    if (first != last) added = {std::min(added.begin, first->begin), std::max(added.end, (last - 1)->end)};
    stretches_.insert(stretches_.erase(first, last), added);
  }
  void Add(const Coverage& other) {
    for (const Stretch stretch : other.stretches_) Add(stretch);
  }

  bool Overlaps(absl::Time since, absl::Time until) const {
    const auto first = std::ranges::upper_bound(stretches_, absl::ToUnixSeconds(since), {}, &Stretch::end);
    return first != stretches_.end() && absl::FromUnixSeconds(first->begin) < until;
  }
  bool Overlaps(const Coverage& other) const {
    return std::ranges::any_of(other.stretches_, [this](Stretch stretch) {
      return Overlaps(absl::FromUnixSeconds(stretch.begin), absl::FromUnixSeconds(stretch.end));
    });
  }

  bool empty() const { return stretches_.empty(); }
  // In order, and with a gap between any two.
  std::span<const Stretch> stretches() const { return stretches_; }
  absl::Time start() const { return empty() ? absl::InfiniteFuture() : absl::FromUnixSeconds(stretches_[0].begin); }
  absl::Time end() const { return empty() ? absl::InfinitePast() : absl::FromUnixSeconds(stretches_.back().end); }
  absl::Duration total() const {
    int64_t seconds = 0;
    for (const Stretch stretch : stretches_) seconds += stretch.end - stretch.begin;
    return absl::Seconds(seconds);
  }

 private:
  std::vector<Stretch> stretches_;
};

}  // namespace memd

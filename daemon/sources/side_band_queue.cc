#include "daemon/sources/side_band_queue.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace memd {

void SideBandQueue::Add(perf::SideBand record) {
  if (const auto* change = std::get_if<perf::Switch>(&record.what)) {
    switches_.push_back({record.time_ns, *change});
  } else {
    waiting_.push_back(std::move(record));
  }
}

void SideBandQueue::Release(uint64_t time_ns, Round& round) {
  if (!std::ranges::is_sorted(waiting_, {}, &perf::SideBand::time_ns)) {
    std::ranges::stable_sort(waiting_, {}, &perf::SideBand::time_ns);
  }
  const auto end = std::ranges::upper_bound(waiting_, time_ns, {}, &perf::SideBand::time_ns);
  std::move(waiting_.begin(), end, std::back_inserter(round.side_band));
  waiting_.erase(waiting_.begin(), end);
  round.switches.insert(round.switches.end(), switches_.begin(), switches_.end());
  switches_.clear();
}

}  // namespace memd

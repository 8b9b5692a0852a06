#include "daemon/sources/side_band_queue.h"

#include <algorithm>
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
  // Records are large, so their places are sorted instead, and each moves once.
  std::vector<std::pair<uint64_t, size_t>> due;
  for (size_t i = 0; i < waiting_.size(); ++i) {
    if (waiting_[i].time_ns <= time_ns) due.emplace_back(waiting_[i].time_ns, i);
  }
  std::ranges::sort(due);
  if (round.side_band.empty()) round.side_band.reserve(due.size());
  for (const auto& [time, i] : due) round.side_band.push_back(std::move(waiting_[i]));
  std::erase_if(waiting_, [&](const perf::SideBand& record) { return record.time_ns <= time_ns; });
  round.switches.insert(round.switches.end(), switches_.begin(), switches_.end());
  switches_.clear();
}

}  // namespace memd

// What each workload's problems cost, by kind, for /metrics. It is `explain` over the last five minutes.

#pragma once

#include <prometheus/metric_family.h>

#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "daemon/serve/served.h"

namespace memd {

// Any thread may call it.
class FindingMetrics {
 public:
  // `served` must outlive it.
  explicit FindingMetrics(Served& served) : served_(served) {}

  // Gives the last result again while that is fresh, or while another thread works out the next one.
  std::vector<prometheus::MetricFamily> Families();

 private:
  Served& served_;
  Mutex mutex_;
  std::vector<prometheus::MetricFamily> families_ ABSL_GUARDED_BY(mutex_);
  // By the clock's uptime. It is infinite while a thread is at work.
  absl::Duration fresh_until_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
};

}  // namespace memd

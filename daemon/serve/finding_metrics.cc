#include "daemon/serve/finding_metrics.h"

#include <algorithm>
#include <utility>

#include "daemon/kernel/cpu_meter.h"
#include "daemon/serve/history_backend.h"
#include "profile/explain/explain.h"
#include "profile/export/finding_gauges.h"

namespace memd {
namespace {

// A result is used for this many times as long as it took, so that scrapes cost at most 0.1% of a core however often
// they come. It is never older than the time that it covers.
constexpr int kReuseFactor = 1000;
constexpr absl::Duration kLongestReuse = absl::Minutes(5);

}  // namespace

std::vector<prometheus::MetricFamily> FindingMetrics::Families() {
  const absl::Duration start = served_.clock.Uptime();
  {
    const MutexLock lock(mutex_);
    if (start < fresh_until_ || !served_.caught_up.HasBeenNotified()) return families_;
    fresh_until_ = absl::InfiniteDuration();
  }
  // It takes no turn with the queries, since a scrape must not wait for a client's long one.
  const absl::Duration cpu_before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  Call call(served_);
  HistoryBackend backend(call);
  v1::ExplainRequest request;
  request.set_no_comparison(true);
  std::vector<prometheus::MetricFamily> families =
      FindingGauges(Explain(request, backend).value_or(v1::ExplainReport()));

  const MutexLock lock(mutex_);
  fresh_until_ = start + std::min(kReuseFactor * (CpuTime(CLOCK_THREAD_CPUTIME_ID) - cpu_before), kLongestReuse);
  return families_ = std::move(families);
}

}  // namespace memd

// Adds up windows into Prometheus's cumulative counters and histograms.

#pragma once

#include <prometheus/metric_family.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/mutex.h"
#include "base/string_pool.h"
#include "profile/export/series_choice.h"
#include "profile/window/window.h"

namespace memd {

// Any thread may call it.
class ProfileCounters {
 public:
  // A workload's series end after it has been idle for one whole term.
  static constexpr int64_t kTermSeconds = 600;

  explicit ProfileCounters(size_t max_workloads) : series_choice_(max_workloads) {}

  void Add(const Window& window);
  std::vector<prometheus::MetricFamily> Families() const;

 private:
  // A family's index, and the codes of its labels.
  using Series = std::array<uint16_t, 4>;
  // In doubles, as Prometheus has them: a large host's cycles would overflow 64 bits within weeks.
  using Sums = absl::btree_map<Series, double>;

  struct Workload {
    Sums sums;
    bool was_absent = false;  // From the chosen ones, at the last review.
  };
  struct Histogram {
    // Bucket N has latencies of N bits.
    std::array<uint64_t, 65> loads{};
    double cycles = 0;
  };

  void Review() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Observe(const Table& classes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // For each row, the sums that it goes to.
  std::vector<Sums*> SumsOf(const Table& table) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddClasses(const Table& table, bool is_cpu_time) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddHazards(const Table& table, const v1::Abilities& abilities) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddLatencies(const Table& table) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsShown(const std::string& workload) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return workload == kFoldedText || series_choice_.Has(workload);
  }
  prometheus::MetricFamily LatencyFamily() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  SeriesChoice series_choice_ ABSL_GUARDED_BY(mutex_);
  int64_t term_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
  // One that has lost its series stays here for a term, so that its counters go on should it return.
  std::map<std::string, Workload> workloads_ ABSL_GUARDED_BY(mutex_);
  StringPool causes_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::vector<Code>, std::vector<uint16_t>> causes_by_codes_ ABSL_GUARDED_BY(mutex_);
  std::map<Code, Histogram> histograms_ ABSL_GUARDED_BY(mutex_);  // By level.
};

}  // namespace memd

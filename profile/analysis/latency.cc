#include <cmath>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/rows.h"
#include "profile/schema/abilities.h"
#include "profile/schema/latency_bucket.h"

namespace memd {
namespace {

constexpr absl::string_view kAll = "(all)";
constexpr size_t kAllLevels = 0, kUnknownLevel = Mix::kPlaceCount + 1;

using Buckets = std::map<uint64_t, Measures>;
using Levels = std::map<size_t, Buckets>;  // By one more than their Mix::Part.

Measures TotalOf(const Buckets& buckets) {
  Measures total;
  for (const auto& [bucket, measures] : buckets) total += measures;
  return total;
}

// Counters of 12 or 16 bits stop at their largest value, so nothing lies above its bucket.
std::optional<uint64_t> SaturatedBucket(const Buckets& all, const v1::Abilities& abilities) {
  if (all.empty()) return std::nullopt;
  const uint64_t top = all.rbegin()->first;
  const bool is_limit = top == LatencyBucket(LowBits(16)) ||
                        top == LatencyBucket(LowBits(static_cast<int>(std::min(abilities.latency_bits(), 16U))));
  return is_limit ? std::optional(top) : std::nullopt;
}

// A straight line through the bucket that it falls in.
double Percentile(const Buckets& buckets, double share) {
  double left = share * static_cast<double>(TotalOf(buckets).accesses);
  for (const auto& [bucket, measures] : buckets) {
    const auto accesses = static_cast<double>(measures.accesses);
    const auto first = static_cast<double>(LatencyBucketStart(bucket));
    if (left <= accesses)
      return first + Ratio(left, accesses) * (static_cast<double>(LatencyBucketStart(bucket + 1) - 1) - first);
    left -= accesses;
  }
  return static_cast<double>(LatencyBucketStart(buckets.rbegin()->first));
}

void Write(const Buckets& buckets, std::optional<uint64_t> saturated, v1::LatencyReport::Histogram& out) {
  const Measures total = TotalOf(buckets);
  out.set_samples(total.samples);
  const Estimate mean = total.MeanLatency().value_or(Estimate());
  out.set_mean(mean.value);
  out.set_mean_error(mean.margin);
  double ceiling = HUGE_VAL;
  if (saturated && buckets.contains(*saturated)) {
    const uint64_t last = LatencyBucketStart(*saturated + 1) - 1;
    const Measures& top = buckets.at(*saturated);
    const bool all_stopped = std::round(top.MeanLatency().value_or(Estimate()).value) >= static_cast<double>(last);
    ceiling = static_cast<double>(all_stopped ? last : LatencyBucketStart(*saturated));
    out.set_saturated_from(ceiling);
  }
  const auto at = [&](double share) {
    const double cycles = Percentile(buckets, share);
    return saturated && cycles >= static_cast<double>(LatencyBucketStart(*saturated)) ? ceiling : cycles;
  };
  // At least two samples must lie beyond a percentile, and a median takes five in all.
  const auto is_supported = [samples = total.EffectiveSamples()](double share) { return samples * (1 - share) > 1.99; };
  if (is_supported(0.6)) out.set_p50(at(0.5));
  if (is_supported(0.9)) out.set_p90(at(0.9));
  if (is_supported(0.99)) out.set_p99(at(0.99));
  for (const auto& [bucket, measures] : buckets) {
    v1::LatencyReport::Bucket& added = *out.add_buckets();
    added.set_first(LatencyBucketStart(bucket));
    added.set_last(LatencyBucketStart(bucket + 1) - 1);
    added.set_samples(measures.samples);
    added.set_accesses(measures.accesses);
  }
}

absl::string_view LevelName(size_t level) {
  if (level == kAllLevels) return kAll;
  return level == kUnknownLevel ? kUnknownText : Mix::kNames[level - 1];
}

constexpr absl::string_view kHistogramKeys = "mem,hops,snoop,latency";

v1::QueryRequest GroupsQuery(const v1::AnalysisRequest& request) {
  v1::QueryRequest query = WithKeys(request.query(), request.query().keys().empty() ? "workload" : "");
  KeepToLoads(query);
  return query;
}

}  // namespace

void ExpectLatency(const v1::AnalysisRequest& request, Backend& backend) {
  backend.Expect(WithKeys(GroupsQuery(request), kHistogramKeys), /*slices=*/0);
}

absl::StatusOr<v1::LatencyReport> AnalyzeLatency(const v1::AnalysisRequest& request, Backend& backend) {
  const v1::QueryRequest query = GroupsQuery(request);
  const std::vector<std::string> keys(query.keys().begin(), query.keys().end());
  Levels all;
  std::map<std::string, Levels> groups;
  uint64_t untimed = 0;
  const auto take = [&](const TypedRow& row) {
    const std::optional<uint64_t> bucket = row.latency_bucket();
    untimed += bucket ? 0 : row.measures().samples;
    if (!bucket) return;
    const std::optional<Mix::Part> served = Mix::Served(row.access());
    const std::string group =
        absl::StrJoin(keys, "  ", [&](std::string* out, const std::string& key) { *out += row[key]; });
    for (Levels* levels : {&all, &groups[group]}) {
      for (const size_t level : {kAllLevels, served ? static_cast<size_t>(*served) + 1 : kUnknownLevel}) {
        (*levels)[level][*bucket] += row.measures();
      }
    }
  };
  ASSIGN_OR_RETURN(const v1::Summary summary, AskRows(backend, WithKeys(query, kHistogramKeys), take));
  const v1::Source& source = summary.source();
  if (source.latency_kind().empty())
    return CannotTell(source.abilities(), "latencies", "SPE, PEBS, IBS or POWER9 and later");

  v1::LatencyReport report;
  *report.mutable_summary() = summary;
  report.mutable_summary()->mutable_keys()->Add(keys.begin(), keys.end());
  report.add_notes(absl::StrCat("Latency is in cycles: ", source.latency_kind(), "."));
  if (untimed > 0) report.add_notes(absl::StrCat("Samples that have no latency are left out (", untimed, ")."));
  if (all.empty()) return report;

  std::vector<std::pair<std::string, const Levels*>> ranked;
  for (const auto& [name, levels] : groups) ranked.emplace_back(name, &levels);
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) {
    return std::pair(entry.first != kFoldedText, TotalOf(entry.second->at(kAllLevels)).rank());
  });
  report.mutable_summary()->set_row_count(ranked.size());
  if (const uint32_t limit = request.query().limit(); limit != 0 && limit < ranked.size()) ranked.resize(limit);
  ranked.emplace(ranked.begin(), kAll, &all);
  const std::optional<uint64_t> saturated = SaturatedBucket(all[kAllLevels], source.abilities());
  const Measures total = TotalOf(all[kAllLevels]);
  for (const auto& [name, levels] : ranked) {
    for (const auto& [level, buckets] : *levels) {
      v1::LatencyReport::Histogram& added = *report.add_rows();
      added.set_group(name);
      added.set_level(std::string(LevelName(level)));
      const Estimate share = TotalOf(buckets).CostShare(total);
      added.set_share(share.value);
      added.set_share_error(share.margin);
      Write(buckets, saturated, added);
    }
  }
  if (!std::ranges::all_of(report.rows(), &v1::LatencyReport::Histogram::has_p99)) {
    report.add_notes("A percentile is left out where there are too few samples for it.");
  }
  return report;
}

}  // namespace memd

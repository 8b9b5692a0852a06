// Keeping less may widen an answer's error, and never shifts it. Each analysis and export is run on all of a simulated
// host's samples and on a small part of them, with periods that change, and the two are held against each other.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "daemon/sources/recording.h"
#include "google/protobuf/io/gzip_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/hazards.h"
#include "profile/analysis/rows.h"
#include "profile/export/counters.h"
#include "profile/export/pprof.h"
#include "profile/window/window_builder.h"
#include "proto/pprof.pb.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/simulation.h"
#include "test/fixtures/window_rig.h"

namespace memd::fixtures {
namespace {

// Gives each CPU a new period in each round, up to sixteen times another's.
class MixedPeriods final : public Source {
 public:
  MixedPeriods(const std::string& path, uint64_t seed)
      : recording_(RecordingSource::Open(path).value()), random_(seed) {}

  absl::StatusOr<Round> NextRound() override {
    absl::StatusOr<Round> round = recording_->NextRound();
    for (Chunk& chunk : round.value().chunks) chunk.period = 1000 << random_() % 5;
    return round;
  }
  v1::Source Describe() const override { return recording_->Describe(); }

 private:
  std::unique_ptr<RecordingSource> recording_;
  std::mt19937_64 random_;
};

// Counts the estimates that hold the truth within their margin, and sums how far off they are.
class Scores {
 public:
  void Add(double truth, Estimate estimate) {
    ++count_;
    held_ += std::abs(estimate.value - truth) <= estimate.margin + 1e-9 * truth ? 1 : 0;
    if (estimate.margin > 0) deviations_ += (estimate.value - truth) / estimate.margin;
  }
  void ExpectUnbiasedAndWithinMargins(int least_count) const {
    ASSERT_GE(count_, least_count);
    EXPECT_GE(held_, count_ * 19 / 20) << "of " << count_;
    EXPECT_NEAR(deviations_ / count_, 0, 0.2);
  }

 private:
  int count_ = 0;
  int held_ = 0;
  double deviations_ = 0;
};

// By the values of `keys`.
std::map<std::string, Measures> RowsOf(Backend& backend, const v1::QueryRequest& query, Measures& total) {
  std::map<std::string, Measures> rows;
  const auto take = [&](const TypedRow& row) { rows[absl::StrJoin(row.row().values(), ",")] = row.measures(); };
  total = FromProto(AskRows(backend, query, take).value().total());
  return rows;
}

class ReducedDetailTest : public ::testing::TestWithParam<uint64_t> {
 protected:
  ReducedDetailTest() {
    Simulation{.records_per_cpu_second = 1500, .cpus = 6, .seconds = 10, .plain_functions = 60, .seed = GetParam()}
        .WriteTo(directory_.path());
    all_ = Seconds({});
    seconds_ = Seconds({.detail_rate = 400, .max_window_bytes = 100'000});
    std::vector<WindowPtr> unreadable;
    full_ = BackendOver(all_);
    reduced_.push_back(BackendOver(seconds_));
    reduced_.push_back(BackendOver({std::make_shared<Window>(MergeWindows(seconds_, 10, 100'000, unreadable))}));
  }

  std::vector<WindowPtr> Seconds(Reduction reduction) const {
    MixedPeriods source(directory_ / "simulated.data", GetParam());
    return WindowsFrom(source, reduction);
  }

  void CheckQueries() {
    Scores shares;
    Scores means;
    Scores totals;
    for (const char* filters : {"", "cpu=1", "workload=search", "mem=RAM", "data_kind=heap", "tid=1001",
                                "tlb=miss op=load", "symbol=FindEntry"}) {
      for (const char* keys : {"symbol", "cpu", "pid,mem", "data_kind", "tid,op", "latency"}) {
        Measures true_total;
        const auto truth = RowsOf(*full_, Ask(keys, filters), true_total);
        for (const auto& backend : reduced_) {
          Measures total;
          for (const auto& [name, row] : RowsOf(*backend, Ask(keys, filters), total)) {
            if (name.starts_with("other")) continue;
            shares.Add(truth.at(name).CostShare(true_total).value, row.CostShare(total));
            means.Add(truth.at(name).MeanLatency().value().value, row.MeanLatency().value());
          }
          totals.Add(true_total.Accesses().value, total.Accesses());
        }
      }
    }
    shares.ExpectUnbiasedAndWithinMargins(1000);
    means.ExpectUnbiasedAndWithinMargins(1000);
    totals.ExpectUnbiasedAndWithinMargins(90);
  }

  void CheckHazards(Backend& backend) {
    const auto report_of = [](Backend& each) {
      HazardReport report(each.GetStatus().value().source(), {"symbol"});
      EXPECT_TRUE(AskRows(each, WithKeys(Ask("symbol"), HazardReport::kKeys), [&](const TypedRow& row) {
                    report.Add(row);
                  }).ok());
      return report;
    };
    const HazardReport truth = report_of(*full_);
    const HazardReport report = report_of(backend);
    for (const HazardReport::Group* group : report.Ranked()) {
      const HazardReport::Group& top = *truth.Ranked().front();
      if (group->values != top.values) continue;
      analyses_.Add(truth.Share(top).value, report.Share(*group));
      for (const char* cause : {"l1d-miss", "tlb-miss"})
        analyses_.Add(top.causes.at(cause).AccessShare(top.measures).value,
                      group->causes.at(cause).AccessShare(group->measures));
    }
  }

  // Calls `compare` with the rows that have the same `id` in both reports.
  template <typename Report>
  void Pair(Report (*analyze)(const v1::AnalysisRequest&, Backend&), const v1::AnalysisRequest& request,
            Backend& backend, auto id, auto compare) {
    const auto truth = analyze(request, *full_).value();
    const auto report = analyze(request, backend).value();
    int pairs = 0;
    for (const auto& row : report.rows()) {
      const auto same = std::ranges::find(truth.rows(), id(row), id);
      if (same == truth.rows().end()) continue;
      compare(*same, row);
      ++pairs;
    }
    EXPECT_GT(pairs, 0) << report.GetTypeName();
  }

  void CheckAnalyses(Backend& backend) {
    v1::AnalysisRequest request;
    request.set_symbol("PostingList::Seek");
    request.mutable_query()->add_keys("pid");
    const auto share = [&](const auto& truth, const auto& row) {
      analyses_.Add(truth.share(), {row.share(), row.share_error()});
    };
    Pair(
        AnalyzeLatency, request, backend, [](const auto& row) { return row.group() + row.level(); },
        [&](const auto& truth, const auto& row) {
          share(truth, row);
          analyses_.Add(truth.mean(), {row.mean(), row.mean_error()});
        });
    Pair(AnalyzeNuma, request, backend, [](const auto& row) { return row.cpu_node() + row.data_node(); }, share);
    Pair(AnalyzeInstructions, request, backend, [](const auto& row) { return row.offset(); }, share);
    Pair(
        AnalyzeTlb, request, backend, [](const auto& row) { return row.pid() + row.mapping(); },
        [&](const auto& truth, const auto& row) {
          analyses_.Add(truth.miss_rate(), {row.miss_rate(), row.miss_rate_error()});
          if (row.workload() == "search" && row.mapping() == "[heap]") {
            EXPECT_EQ(row.advice(), truth.advice());
          }
        });
    request.mutable_query()->set_limit(1);
    Pair(
        AnalyzeSharing, request, backend, [](const auto& row) { return row.place(); },
        [&](const auto& truth, const auto& row) {
          share(truth, row);
          EXPECT_NE(truth.verdict(), "unclear");
          EXPECT_EQ(row.verdict(), truth.verdict());
        });
  }

  void CheckDiff(Backend& backend) {
    for (const char* keys : {"symbol", "workload", "code,tid"}) {
      v1::DiffRequest request;
      *request.mutable_before() = *request.mutable_after() = Ask(keys, "workload=search");
      const v1::DiffReport report = AnalyzeDiff(request, *full_, backend).value();
      EXPECT_NEAR(report.total().change(), 0, 1e-9) << keys;
    }
  }

  // The cycles of the costliest function, and of all.
  static std::pair<double, double> PprofCycles(Backend& backend) {
    const std::string gzipped = MakePprof({}, backend).value().gzipped;
    google::protobuf::io::ArrayInputStream bytes(gzipped.data(), static_cast<int>(gzipped.size()));
    google::protobuf::io::GzipInputStream gzip(&bytes);
    pprof::Profile profile;
    EXPECT_TRUE(profile.ParseFromZeroCopyStream(&gzip));
    std::pair<double, double> cycles;
    for (const pprof::Profile::Sample& sample : profile.samples()) {
      const pprof::Profile::Location& leaf = profile.locations(static_cast<int>(sample.location_ids(0)) - 1);
      const std::string& name =
          profile.strings(profile.functions(static_cast<int>(leaf.lines(0).function_id()) - 1).name());
      cycles.first += name.starts_with("PostingList::Seek") ? static_cast<double>(sample.values(2)) : 0;
      cycles.second += static_cast<double>(sample.values(2));
    }
    return cycles;
  }

  // Each family's sum.
  static std::map<std::string, double> Metrics(const std::vector<WindowPtr>& windows) {
    ProfileCounters counters(16);
    for (const WindowPtr& window : windows) counters.Add(*window);
    std::map<std::string, double> sums;
    for (const prometheus::MetricFamily& family : counters.Families()) {
      for (const prometheus::ClientMetric& metric : family.metric)
        sums[family.name] += metric.counter.value + metric.histogram.sample_sum;
    }
    return sums;
  }

  void CheckExports() {
    const auto [function, all] = PprofCycles(*full_);
    for (const auto& backend : reduced_) {
      EXPECT_NEAR(PprofCycles(*backend).first / function, 1, 0.15);
      EXPECT_NEAR(PprofCycles(*backend).second / all, 1, 1e-6);
    }
    const std::map<std::string, double> metrics = Metrics(seconds_);
    for (const auto& [family, sum] : Metrics(all_)) EXPECT_NEAR(metrics.at(family) / sum, 1, 0.05) << family;
  }

  const TempDir directory_;
  std::vector<WindowPtr> all_;
  std::vector<WindowPtr> seconds_;
  std::unique_ptr<Backend> full_;
  std::vector<std::unique_ptr<Backend>> reduced_;  // As seconds, and added up and thinned again.
  Scores analyses_;
};

// One test, since making the windows takes most of its time.
TEST_P(ReducedDetailTest, EveryAnswerAgreesWithFullDetailWithinItsError) {
  for (const auto& backend : reduced_) {
    const v1::Summary summary = AskRows(*backend, Ask("symbol,tid"), [](const TypedRow& /*row*/) {}).value();
    ASSERT_LT(summary.row_samples(), summary.total().samples() / 5);
    CheckHazards(*backend);
    CheckAnalyses(*backend);
    CheckDiff(*backend);
  }
  analyses_.ExpectUnbiasedAndWithinMargins(100);
  CheckQueries();
  CheckExports();
}

INSTANTIATE_TEST_SUITE_P(Seeds, ReducedDetailTest, ::testing::Range<uint64_t>(1, 3));

}  // namespace
}  // namespace memd::fixtures

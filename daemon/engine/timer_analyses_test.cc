// Analyses of made-up timer samples, from the pipeline on.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "base/times.h"
#include "profile/analysis/analyses.h"
#include "profile/export/counters.h"
#include "profile/schema/abilities.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/window_rig.h"

namespace memd::fixtures {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty;

constexpr uint64_t kHeap = Bit(40), kShared = Bit(41), kSecondNs = 1'000'000'000, kPeriodNs = 4'000'000;
constexpr uint64_t kFirstSecond = 100, kSeconds = 6;

// Processes 10 and 20, each with a second thread, on two CPUs. A thread is a function that makes its next sample.
class MadeUpTimer final : public Source {
 public:
  using Thread = std::function<void(ResolvedSample&)>;

  void Run(uint32_t tid, uint16_t cpu, Thread thread) { threads_.emplace_back(tid, cpu, std::move(thread)); }
  // A burst of watchpoints catches this thread's writes twice a second.
  void Catch(uint32_t tid, uint16_t cpu, uint64_t address, uint64_t writes_per_second) {
    hits_.push_back({.period = writes_per_second / 16,
                     .ip = 0x2000,
                     .address = address,
                     .pid = tid / 10 * 10,
                     .tid = tid,
                     .cpu = cpu,
                     .access_bytes = 8,
                     .op = Op::kWatch});
  }

  absl::StatusOr<Round> NextRound() override {
    Round round;
    round.topology = &topology_;
    if (second_ == kFirstSecond) StartProcesses(round);
    samples_.clear();
    for (const auto& [tid, cpu, thread] : threads_) {
      for (uint64_t time_ns = second_ * kSecondNs; time_ns < (second_ + 1) * kSecondNs; time_ns += kPeriodNs) {
        ResolvedSample sample{.time_ns = time_ns,
                              .period = kPeriodNs,
                              .ip = 0x1000,
                              .pid = tid / 10 * 10,
                              .tid = tid,
                              .cpu = cpu,
                              .op = Op::kOther};
        thread(sample);
        samples_.push_back(sample);
      }
    }
    for (ResolvedSample hit : hits_) {
      for (uint64_t i = 0; i < 16; ++i) {
        hit.time_ns = second_ * kSecondNs + (1 + i / 8) * kSecondNs / 3;
        samples_.push_back(hit);
      }
    }
    round.chunks.push_back({.format = ResolvedSamples(),
                            .memory = reinterpret_cast<const uint8_t*>(samples_.data()),
                            .size = samples_.size() * sizeof(ResolvedSample)});
    round.ledger_ns = ++second_ * kSecondNs;
    round.settled = absl::FromUnixSeconds(static_cast<int64_t>(second_));
    round.last = second_ == kFirstSecond + kSeconds;
    return round;
  }
  void TakeFeedback(const Feedback& given) override { feedback = given; }
  v1::Source Describe() const override {
    v1::Source source;
    source.set_kind("timer");
    source.set_lacks_watchpoints(lacks_watchpoints);
    FillAbilities(source);
    return source;
  }

  bool lacks_watchpoints = false;
  Feedback feedback;

 private:
  static void StartProcesses(Round& round) {
    for (const uint32_t pid : {10, 20}) {
      const perf::TaskId task{pid, pid};
      round.side_band.push_back({1, perf::Comm{task, "app", true}});
      round.side_band.push_back({1, perf::Fork{{pid, pid + 1}, task}});
      round.side_band.push_back({1, perf::Mmap{task, kHeap, Bit(31), 0, "[heap]"}});
      round.side_band.push_back(
          {1,
           perf::Mmap{
               task, kShared * pid, 4096, 0, "/dev/zero (deleted)", {.build_id = "", .inode = 5}, false, false, true}});
    }
  }

  std::vector<std::tuple<uint32_t, uint16_t, Thread>> threads_;
  std::vector<ResolvedSample> hits_;
  std::vector<ResolvedSample> samples_;
  Topology topology_;
  uint64_t second_ = kFirstSecond;
};

class TimerAnalysesTest : public ::testing::Test {
 protected:
  // A thread that spends half of its time on loads from `size` bytes at `address`, or on atomic updates.
  MadeUpTimer::Thread Waits(uint64_t address, uint64_t size = 8, Locked locked = Locked::kNo,
                            uint64_t page_bytes = 4096) {
    return [=, this](ResolvedSample& sample) {
      if (random_() % 2 == 0) return;
      sample.address = address + random_() % size / 8 * 8;
      sample.op = Op::kLoad;
      sample.locked = locked;
      sample.access_bytes = 8;
      sample.page_bytes = page_bytes;
    };
  }
  MadeUpTimer::Thread Updates(uint64_t address) { return Waits(address, 8, Locked::kYes); }
  static void Computes(ResolvedSample& /*sample*/) {}

  Backend& Windows() {
    if (backend_ == nullptr) backend_ = BackendOver(windows_ = WindowsFrom(timer_));
    return *backend_;
  }
  std::vector<std::string> Verdicts() {
    std::vector<std::string> verdicts;
    for (const v1::SharingReport report = AnalyzeSharing({}, Windows()).value(); const auto& line : report.rows())
      verdicts.push_back(line.verdict());
    return verdicts;
  }
  std::string Advice(const std::string& pid) {
    v1::AnalysisRequest request;
    *request.mutable_query() = Ask("", "pid=" + pid);
    return AnalyzeTlb(request, Windows()).value().rows(0).advice();
  }

  std::mt19937_64 random_{1};
  MadeUpTimer timer_;
  std::vector<WindowPtr> windows_;
  std::unique_ptr<Backend> backend_;
};

TEST_F(TimerAnalysesTest, UpdatesOfNeighboursAreFalseSharingAndOfOneWordTrue) {
  timer_.Run(10, 0, Updates(kHeap));
  timer_.Run(11, 1, Updates(kHeap + 8));
  timer_.Run(20, 0, Updates(kHeap));
  timer_.Run(21, 1, Updates(kHeap));
  EXPECT_THAT(Verdicts(), ::testing::UnorderedElementsAre("false", "true"));
  EXPECT_THAT(timer_.feedback.sampled_pids, ::testing::Contains(20));
}

TEST_F(TimerAnalysesTest, AWriterThatNeverWaitsIsFoundByItsWatchpointHits) {
  timer_.Run(10, 0, Waits(kHeap));
  timer_.Run(11, 1, Computes);
  timer_.Catch(11, 1, kHeap + 48, 1'000'000);
  const v1::SharingReport report = AnalyzeSharing({}, Windows()).value();
  ASSERT_EQ(report.rows_size(), 1);
  EXPECT_EQ(report.rows(0).verdict(), "false");
  EXPECT_THAT(report.rows(0).advice(), HasSubstr("Writes to +0x30 slow the threads that only read +0x00"));
  EXPECT_NEAR(report.rows(0).workload_share(), 25, 2);
  EXPECT_NEAR(report.rows(0).thread_share(), 50, 4);
  ASSERT_EQ(timer_.feedback.suspect_lines.size(), 1);
  EXPECT_EQ(timer_.feedback.suspect_lines[0].address, kHeap);
}

TEST_F(TimerAnalysesTest, SharedMemoryIsOneLineAtTwoAddresses) {
  timer_.Run(10, 0, Waits(kShared * 10));
  timer_.Run(20, 1, Computes);
  timer_.Catch(20, 1, kShared * 20 + 8, 1'000'000);
  EXPECT_THAT(Verdicts(), ElementsAre("false"));
  ASSERT_EQ(timer_.feedback.suspect_lines.size(), 2);
  EXPECT_EQ(timer_.feedback.suspect_lines[1].address, kShared * 20);
}

TEST_F(TimerAnalysesTest, ReadersAndARareWriterAreNoSharing) {
  timer_.Run(10, 0, Waits(kHeap));
  timer_.Run(11, 1, Waits(kHeap + 8));
  timer_.Catch(11, 1, kHeap + 16, 100);
  EXPECT_THAT(Verdicts(), IsEmpty());
}

TEST_F(TimerAnalysesTest, OneAddressInTwoProcessesAndTwoThreadsOnOneCpuAreNoSharing) {
  timer_.Run(10, 0, Updates(kHeap));
  timer_.Run(20, 1, Updates(kHeap + 8));
  timer_.Run(21, 1, Updates(kHeap + 16));
  EXPECT_THAT(Verdicts(), IsEmpty());
}

TEST_F(TimerAnalysesTest, ThreadsThatFollowEachOtherAreNoSharing) {
  for (const uint16_t turn : {0, 1}) {
    timer_.Run(10 + turn, turn, [turn, update = Updates(kHeap)](ResolvedSample& sample) {
      if (sample.time_ns / (kSecondNs / 5) % 2 == turn) update(sample);
    });
  }
  EXPECT_THAT(Verdicts(), IsEmpty());
}

TEST_F(TimerAnalysesTest, WithoutWatchpointsAHotLineIsUnclear) {
  timer_.lacks_watchpoints = true;
  timer_.Run(10, 0, Waits(kHeap));
  EXPECT_THAT(Verdicts(), ElementsAre("unclear"));
}

TEST_F(TimerAnalysesTest, FootprintsTellMissesFromHits) {
  timer_.Run(10, 0, Waits(kHeap, 4096));
  timer_.Run(20, 1, Waits(kHeap, Bit(30)));
  for (const auto& [pid, footprint] : {std::pair("10", "4KiB"), {"20", "1GiB"}}) {
    v1::Answer answer;
    ASSERT_TRUE(Windows().Query(Ask("footprint", absl::StrCat("pid=", pid)), Into(answer)).ok());
    EXPECT_EQ(answer.rows(0).values(0), footprint);
  }
  EXPECT_EQ(Advice("10"), "leave");
  EXPECT_EQ(Advice("20"), "try MADV_HUGEPAGE");
  const v1::TlbReport report = AnalyzeTlb({}, Windows()).value();
  const auto wide = std::ranges::find(report.rows(), "20", &v1::TlbReport::Region::pid);
  EXPECT_NEAR(static_cast<double>(wide->hot_ranges()), 512, 80);
  EXPECT_NEAR(wide->process_share(), 50, wide->process_share_error());
}

TEST_F(TimerAnalysesTest, HugePagesAreNotAdvisedTwice) {
  timer_.Run(10, 0, Waits(kHeap, Bit(30), Locked::kNo, 2 << 20));
  EXPECT_EQ(Advice("10"), "has huge pages");
}

TEST_F(TimerAnalysesTest, DiffAndMetricsAreInCpuTime) {
  timer_.Run(10, 0, [wait = Waits(kHeap)](ResolvedSample& sample) {
    if (sample.time_ns >= (kFirstSecond + kSeconds / 2) * kSecondNs) wait(sample);
    if (sample.time_ns / kPeriodNs % 10 == 0) sample.op = Op::kStore;
  });
  timer_.Catch(10, 0, kHeap, 1'000'000'000);
  v1::DiffRequest request;
  // The two meet inside a second, which only the later one may take.
  *request.mutable_before()->mutable_until()->mutable_ago() =
      ToProto(absl::Seconds(kSeconds / 2) - absl::Milliseconds(300));
  *request.mutable_after()->mutable_since() = request.before().until();
  const v1::DiffReport report = AnalyzeDiff(request, Windows(), Windows()).value();
  EXPECT_NEAR(report.total().before(), 10, 0.01);
  EXPECT_NEAR(report.total().after(), 55, 5);
  EXPECT_THAT(report.verdict(), HasSubstr("up from 10%"));

  ProfileCounters counters(4);
  for (const WindowPtr& window : windows_) counters.Add(*window);
  std::map<std::string, double> sums;
  for (const prometheus::MetricFamily& family : counters.Families()) {
    for (const prometheus::ClientMetric& metric : family.metric) sums[family.name] += metric.counter.value;
  }
  EXPECT_NEAR(sums["memd_workload_cpu_seconds_total"], kSeconds, 1e-6);
  EXPECT_FALSE(sums.contains("memd_accesses_total"));
}

}  // namespace
}  // namespace memd::fixtures

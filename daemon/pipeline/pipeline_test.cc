#include "daemon/pipeline/pipeline.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "daemon/naming/namer.h"
#include "daemon/pipeline/handoff.h"
#include "daemon/sources/recording.h"
#include "profile/query/query.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/simulation.h"

namespace {
std::atomic<uint64_t> allocations = 0;
}  // namespace

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return operator new(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace memd {
namespace {

class PipelineTest : public ::testing::Test {
 protected:
  PipelineTest() {
    request_.set_no_demangle(true);
    plan_.tables.emplace_back(Query::Parse(request_)->NeededKeys());
  }

  std::unique_ptr<Source> Open() { return RecordingSource::Open(directory_ / "simulated.data").value(); }

  const fixtures::TempDir directory_;
  v1::QueryRequest request_ = fixtures::Ask("comm,symbol,op,mem,hops,snoop,tlb");
  Plan plan_;
};

TEST_F(PipelineTest, AnyNumberOfThreadsAndAnyBudgetGiveTheExactAnswer) {
  const fixtures::Counts truth =
      fixtures::Simulation{.records_per_cpu_second = 6000, .seconds = 2, .context_packets = false}.WriteTo(
          directory_.path());
  plan_.by_second = true;
  for (const Pipeline::Options& options : {Pipeline::Options{1}, {3}, {4, /*max_tally_bytes=*/200'000}}) {
    const std::unique_ptr<Source> source = Open();
    Pipeline pipeline(plan_, *source, options);
    Handoff handoff({.may_wait = true});
    const std::jthread producer([&] {
      EXPECT_TRUE(pipeline
                      .Run([&](Delivery delivery) {
                        handoff.Send(std::move(delivery));
                        return absl::OkStatus();
                      })
                      .ok());
      handoff.Close();
    });

    DirectOpener opener;
    const Clock clock;
    Finder finder(opener, clock, {});
    Symbolizer symbolizer(finder);
    Query query = Query::Parse(request_).value();
    absl::Time settled = absl::InfinitePast();
    while (const std::unique_ptr<Delivery> delivery = handoff.Receive()) {
      for (const Tally& tally : delivery->tallies) {
        EXPECT_GE(tally.second, absl::ToUnixSeconds(settled));
        query.Add(NameRows(tally.tables[0], plan_.tables[0], delivery->catalog, symbolizer));
      }
      settled = delivery->settled;
    }
    v1::Answer answer;
    EXPECT_TRUE(query.Finish({}, fixtures::Into(answer)).ok());
    EXPECT_EQ(fixtures::CountsOf(answer), truth) << options.threads;
  }
}

TEST_F(PipelineTest, MoreSamplesTakeNoMoreAllocations) {
  const auto count_allocations = [&](uint64_t rate) {
    fixtures::Simulation{.records_per_cpu_second = rate, .seconds = 1}.WriteTo(directory_.path());
    const std::unique_ptr<Source> source = Open();
    const uint64_t before = allocations;
    EXPECT_TRUE(Pipeline(plan_, *source, {}).Run([](const Delivery&) { return absl::OkStatus(); }).ok());
    return allocations - before;
  };
  const uint64_t few = count_allocations(1000);
  EXPECT_GT(few, 0);
  EXPECT_LE(count_allocations(15'000), few + 5);  // A table's index doubles.
}

Delivery DeliveryOf(uint64_t samples) {
  Delivery delivery;
  Tally& tally = delivery.tallies.emplace_back();
  tally.ledger.set_decoded(samples);
  for (int i = 0; i < 3; ++i) tally.tables.emplace_back(1);
  return delivery;
}

TEST(HandoffTest, RingsGiveUpDetailAndThenSamplesButNeverWait) {
  Handoff handoff({.may_wait = false, .max_bytes = 10 * DeliveryOf(0).bytes()});
  for (int i = 0; i < 5000; ++i) handoff.Send(DeliveryOf(1));
  uint64_t accounted = 0;
  const auto receive = [&] {
    const std::unique_ptr<Delivery> delivery = handoff.Receive();
    accounted += delivery->tallies[0].ledger.decoded() + delivery->tallies[0].ledger.overrun();
    return delivery->tallies[0].tables.size();
  };
  EXPECT_EQ(receive(), 3);
  while (receive() == 3) {
  }
  handoff.Send(DeliveryOf(1));
  handoff.Close();
  while (accounted < 5001) receive();
  EXPECT_EQ(accounted, 5001);
  EXPECT_EQ(handoff.Receive(), nullptr);
}

TEST(SpscQueueTest, KeepsOrderBetweenThreads) {
  constexpr int kItems = 20'000;
  SpscQueue<std::unique_ptr<int>, 8> queue;
  const std::jthread producer([&] {
    for (int i = 0; i < kItems; ++i) queue.Push(std::make_unique<int>(i));
  });
  for (int i = 0; i < kItems; ++i) EXPECT_EQ(*queue.Pop(), i);
}

}  // namespace
}  // namespace memd

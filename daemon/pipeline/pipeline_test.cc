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
    plan_.tables.push_back({KeyPacker(Query::Parse(request_)->NeededKeys())});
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
        NameRows(tally.tables[0], plan_.tables[0].packer, delivery->catalog, symbolizer,
                 [&](Table& rows) { query.Add(rows); });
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

constexpr size_t kRows = 200;

Delivery DeliveryOf(uint64_t samples) {
  Delivery delivery;
  Tally& tally = delivery.tallies.emplace_back();
  tally.ledger.set_decoded(samples);
  const Measures one = Measures::OfSample(1, 1);
  for (int i = 0; i < 2; ++i) {
    RowTable& table = tally.tables.emplace_back(1).rows;
    for (uint64_t key = 0; key < kRows; ++key) table.Add({&key, 1}, {&one, 1});
  }
  return delivery;
}

TEST(HandoffTest, ListedSamplesGiveWayFirstAndAreCounted) {
  constexpr size_t kWords = 4, kSamples = 1000;
  Handoff handoff({.may_wait = false, .max_bytes = 8 * kSamples * kWords * sizeof(uint64_t), .listed_words = kWords});
  for (int i = 0; i < 2; ++i) {
    Delivery delivery;
    delivery.tallies.emplace_back().listed.resize(kSamples * kWords);
    handoff.Send(std::move(delivery));
  }
  EXPECT_EQ(handoff.Receive()->tallies.at(0).listed.size(), kSamples * kWords);
  const std::unique_ptr<Delivery> second = handoff.Receive();
  EXPECT_TRUE(second->tallies.at(0).listed.empty());
  EXPECT_EQ(second->tallies.at(0).unlisted, kSamples);
}

TEST(HandoffTest, RingsGiveUpDetailAndThenSamplesButNeverWait) {
  Handoff handoff({.may_wait = false, .max_bytes = 10 * DeliveryOf(0).bytes()});
  for (int i = 0; i < 100; ++i) handoff.Send(DeliveryOf(1));
  uint64_t accounted = 0;
  const auto receive = [&] {
    const std::unique_ptr<Delivery> delivery = handoff.Receive();
    accounted += delivery->tallies[0].ledger.decoded() + delivery->tallies[0].ledger.overrun();
    EXPECT_EQ(delivery->tallies[0].tables[0].size(), kRows);
    return delivery->tallies[0].tables[1].size();
  };
  EXPECT_EQ(receive(), kRows);
  while (receive() == kRows) {
  }
  handoff.Send(DeliveryOf(1));
  handoff.Close();
  while (accounted < 101) receive();
  EXPECT_EQ(accounted, 101);
  EXPECT_EQ(handoff.Receive(), nullptr);
}

TEST(HandoffTest, ADroppedDeliveryStillEndsItsStretch) {
  Handoff handoff({.may_wait = false, .max_bytes = 1});
  handoff.Send(DeliveryOf(1));
  Delivery before_jump = DeliveryOf(1);
  before_jump.ends_stretch = true;
  handoff.Send(std::move(before_jump));
  EXPECT_FALSE(handoff.Receive()->ends_stretch);
  handoff.Send(DeliveryOf(1));
  const std::unique_ptr<Delivery> end = handoff.Receive();
  EXPECT_TRUE(end->ends_stretch && end->tallies.empty());
  EXPECT_EQ(handoff.Receive()->tallies.at(0).ledger.overrun(), 1);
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

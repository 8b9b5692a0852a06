// Samples and side band, in both byte orders.

#include <gtest/gtest.h>

#include <memory>
#include <random>

#include "decoders/perf/sample_decoder.h"
#include "decoders/perf/side_band.h"
#include "test/fixtures/perf_records.h"

namespace memd::perf {
namespace {

using fixtures::RecordWriter;

class RecordsTest : public ::testing::TestWithParam<std::endian> {
 protected:
  // The attribute goes through its own bytes too.
  RecordWriter AddEvent(const Attr& attr, uint64_t id = 0) {
    const RecordWriter writer(attr, id, GetParam());
    events_.Add(ParseAttr(BytesOf(writer.Attr()), GetParam()), {&id, 1});
    return writer;
  }
  // Returns the number of malformed records.
  uint64_t Decode(const std::string& records) {
    const std::vector<uint8_t> exact(records.begin(), records.end());
    Bytes bytes = exact;
    return std::make_unique<SampleDecoder>()->Decode(events_, bytes, *batch_);
  }
  uint64_t At(Column column, size_t i = 0) const { return (*batch_)[column][i]; }
  std::optional<SideBand> Parse(const std::string& record) {
    Bytes bytes = BytesOf(record);
    return ParseSideBand(TakeRecord(bytes, GetParam()).value(), events_);
  }

  EventSet events_{GetParam()};
  std::unique_ptr<SampleBatch> batch_ = std::make_unique<SampleBatch>();
};

INSTANTIATE_TEST_SUITE_P(Orders, RecordsTest, ::testing::Values(std::endian::little, std::endian::big));

TEST_P(RecordsTest, FindsEachFieldUnderAnySampleType) {
  for (uint64_t seed = 0; seed < 600; ++seed) {
    std::mt19937_64 random(seed);
    events_ = EventSet(GetParam());
    const Attr attr{.type = 4,
                    .period = 77,
                    .sample_type = random() & LowBits(25) & ~(seed % 2 == 0 ? sample::kWeight : sample::kWeightStruct),
                    .read_format = random() & LowBits(5),
                    .branch_sample_type = random(),
                    .regs_user = random(),
                    .regs_intr = 0x7};
    const fixtures::Sample written{
        .task = {11, 12},
        .time_ns = seed,
        .cpu = 3,
        .ip = 0x1000,
        .address = 0x2000,
        .weight = 55,
        .data_src = fixtures::kL2Hit,
        .physical = 0x3000,
        .page_bytes = 4096,
        .period = 99,
        .registers = seed % 5 == 0 ? std::vector<uint64_t>() : std::vector<uint64_t>{1, 2, 3}};
    const std::string record = AddEvent(attr).Write(written);
    ASSERT_EQ(Decode(record + record), 0) << seed;
    ASSERT_EQ(batch_->size(), 2);
    const std::tuple<uint64_t, Column, uint64_t> fields[] = {
        {sample::kIp, Column::kIp, 0x1000},
        {sample::kTid, Column::kPid, 11},
        {sample::kTid, Column::kTid, 12},
        {sample::kTime, Column::kTime, seed},
        {sample::kAddr, Column::kAddress, 0x2000},
        {sample::kCpu, Column::kCpu, 3},
        {sample::kPhysAddr, Column::kPhysical, 0x3000},
        {sample::kDataPageSize, Column::kPageSize, 4096},
        {sample::kWeight | sample::kWeightStruct, Column::kLatency, 55},
        {sample::kDataSrc, Column::kRawSource, fixtures::kL2Hit}};
    for (const auto& [bit, column, value] : fields)
      ASSERT_EQ(At(column, 1), attr.Samples(bit) ? value : kUnknown) << seed << " " << bit;
    ASSERT_EQ(At(Column::kPeriod), attr.Samples(sample::kPeriod) ? 99 : 77);
  }
}

TEST_P(RecordsTest, AttributesOfEverySizeKeepTheirFlags) {
  for (const uint32_t size : {64, 96, 128, 144}) {
    const Attr attr{.size = size, .flags = flag::kSampleIdAll | flag::kFrequency | flag::kBuildId, .regs_intr = 5};
    const Attr parsed = ParseAttr(BytesOf(RecordWriter(attr, 0, GetParam()).Attr()), GetParam());
    EXPECT_EQ(parsed.flags, attr.flags);
    EXPECT_EQ(parsed.regs_intr, size > 96 ? 5 : 0);
  }
}

TEST(EventSetTest, CountsEachFaultOnce) {
  using namespace software;  // NOLINT(google-build-using-namespace)
  const auto counted = [](std::initializer_list<std::pair<uint64_t, uint64_t>> configs_and_flags) {
    EventSet events;
    for (const auto& [config, flags] : configs_and_flags)
      events.Add({.type = kSoftwarePmu, .config = config, .flags = flags}, {});
    std::string marks;
    for (const Event& event : events.events()) marks += event.op == Op::kFault ? 'y' : 'n';
    return marks;
  };
  constexpr uint64_t kKernelOnly = Bit(4), kUserOnly = Bit(5);
  EXPECT_EQ(counted({{kPageFaults, 0}, {kMinorFaults, 0}, {kMajorFaults, 0}}), "ynn");
  EXPECT_EQ(counted({{kMinorFaults, 0}, {kMajorFaults, 0}, {kPageFaults, 0}}), "nny");
  EXPECT_EQ(counted({{kMinorFaults, 0}, {kMajorFaults, 0}, {kMinorFaults, 0}}), "yyy");
  EXPECT_EQ(counted({{kPageFaults, kUserOnly}, {kMinorFaults, kKernelOnly}}), "yy");
}

TEST_P(RecordsTest, TheEventDecidesTheDirection) {
  events_.SetProcessor(Processor::Parse("x86_64", "GenuineIntel,6,151,2"));
  constexpr uint64_t kFields = sample::kIdentifier | sample::kDataSrc;
  const RecordWriter stores = AddEvent({.type = 10, .config = 0x06D0, .sample_type = kFields}, 5);
  const RecordWriter faults =
      AddEvent({.type = kSoftwarePmu, .config = software::kPageFaults, .sample_type = kFields | sample::kTime}, 6);
  const RecordWriter stranger({.sample_type = kFields}, 7, GetParam());
  EXPECT_EQ(Decode(stores.Write({.data_src = fixtures::kL1Hit}) + stranger.Write({}) + faults.Write({.time_ns = 9})),
            1);
  EXPECT_EQ(Access::kOp.Get(At(Column::kAccess, 0)), static_cast<uint64_t>(Op::kStore));
  EXPECT_EQ(Access::kOp.Get(At(Column::kAccess, 1)), static_cast<uint64_t>(Op::kFault));
  EXPECT_EQ(At(Column::kTime, 1), 9);
}

TEST_P(RecordsTest, ZeroAndAllOnesAreNotMeasurements) {
  const RecordWriter event = AddEvent({.type = 4, .sample_type = sample::kTid | sample::kAddr | sample::kWeightStruct});
  Decode(event.Write({.task = {}, .address = 0, .weight = 7ULL << 32}) + event.Write({.address = ~0ULL}));
  for (const Column column : {Column::kPid, Column::kAddress, Column::kLatency, Column::kIssueLatency})
    EXPECT_EQ(At(column), kUnknown);
  EXPECT_EQ(At(Column::kAddress, 1), kUnknown);
}

TEST_P(RecordsTest, CountsSamplesThatClaimTooMuch) {
  const RecordWriter event = AddEvent({.type = 4, .sample_type = sample::kIp | sample::kCallchain});
  const std::string endless = event.Frame(RecordType::kSample, 0, event.NewBody().U64(1).U64(Bit(61)).bytes());
  EXPECT_EQ(Decode(endless + event.Write({}) + event.Frame(RecordType::kSample, 0, "") + "cut"), 3);
  EXPECT_EQ(batch_->size(), 1);
}

TEST_P(RecordsTest, ReadsSideBandWithItsTrailer) {
  const RecordWriter event =
      AddEvent({.sample_type = sample::kTid | sample::kTime | sample::kId | sample::kStreamId | sample::kCpu,
                .flags = flag::kSampleIdAll});
  const Mmap mapping{{3, 4}, 0x1000, 0x2000, 0x3000, "/lib/a.so", {"", 8, 1, 0x1122334455, 0x66778899}, true};
  const SideBand parsed = Parse(event.Write(42, 1, mapping)).value();
  const Mmap& read = std::get<Mmap>(parsed.what);
  EXPECT_EQ(parsed.time_ns, 42);
  EXPECT_EQ(std::tie(read.task, read.start, read.size, read.file_offset, read.path, read.file, read.executable),
            std::tie(mapping.task, mapping.start, mapping.size, mapping.file_offset, mapping.path, mapping.file,
                     mapping.executable));
  EXPECT_EQ(std::get<Mmap>(Parse(event.Write(1, 1, Mmap{{}, 0, 0, 0, "x", {"short id"}})).value().what).file,
            FileId{"short id"});

  const Fork fork = std::get<Fork>(Parse(event.Write(1, 1, Fork{{5, 6}, {7, 8}})).value().what);
  EXPECT_EQ(std::pair(fork.child, fork.parent), std::pair(TaskId{5, 6}, TaskId{7, 8}));
  const Switch change = std::get<Switch>(Parse(event.Write(1, 9, Switch{0, {5, 6}})).value().what);
  EXPECT_EQ(std::pair(change.cpu, change.next), std::pair(9U, TaskId{5, 6}));
  EXPECT_TRUE(std::get<Comm>(Parse(event.Write(1, 1, Comm{{}, "sh", true})).value().what).exec);
  EXPECT_FALSE(Parse(event.Frame(RecordType::kFork, 0, "12345678")));
}

}  // namespace
}  // namespace memd::perf

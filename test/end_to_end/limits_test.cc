// Small files that claim, or unpack to, far more than any real one. memctl reads them with little memory and CPU time.

#include <gmock/gmock.h>
#include <zstd.h>

#include "absl/strings/str_cat.h"
#include "profile/storage/stored.h"
#include "test/fixtures/process.h"
#include "test/fixtures/recording.h"

namespace memd::fixtures {
namespace {

using ::testing::HasSubstr;

constexpr perf::TaskId kTask = {7, 7};

std::string Repeated(const std::string& bytes, size_t count) {
  std::string all;
  while (count-- > 0) all += bytes;
  return all;
}

std::string Compressed(const std::string& bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
  return packed;
}

std::string WindowWith(int64_t second, const std::string& table) {
  v1::Record record;
  v1::WindowHead& head = *record.mutable_window();
  head.set_length_seconds(1);
  head.add_edges(second);
  head.add_edges(second + 1);
  head.set_parts(1);
  if (!table.empty()) head.add_tables()->set_bytes(table.size());
  return EncodeRecord(record, table);
}

class LimitsTest : public ::testing::Test {
 protected:
  // Expects it to end by itself with `status`, and gives all that it printed.
  std::string Report(const std::string& bytes, int status, int memory_mib = 512) const {
    const Outcome outcome = Shell(absl::StrCat("ulimit -v ", memory_mib << 10,
                                               "; ulimit -t 20; client/memctl report --sort comm,dso_daddr -i ",
                                               directory_.Write("input", bytes)));
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.out + outcome.err;
  }

  const TempDir directory_;
  Recording recording_;
  const RecordWriter event_ = recording_.AddPebsEvent();
};

TEST_F(LimitsTest, ARecordingThatUnpacksToSixtyGigabytes) {
  const std::string names = Compressed(Repeated(event_.Write(2, 0, perf::Comm{kTask, "name"}), 250'000));
  recording_.Add(event_.Write({}) + Repeated(event_.Frame(perf::RecordType::kCompressed, 0, names), 4000));
  EXPECT_THAT(Report(recording_.Build(), 0), HasSubstr("grows more than 1000 times"));
}

TEST_F(LimitsTest, TooManyEvents) {
  for (size_t i = 0; i < perf_data::Metadata::kMaxEvents; ++i) recording_.AddEvent({}, "");
  EXPECT_THAT(Report(recording_.Build(), 1), HasSubstr("more than 16384 events"));
}

TEST_F(LimitsTest, SectionsAndCountsThatClaimEverything) {
  recording_.Add(event_.Write({}));
  for (const auto feature :
       {perf_data::Feature::kEventDescriptions, perf_data::Feature::kNumaTopology, perf_data::Feature::kPmuMappings})
    recording_.SetFeature(feature, std::string(64, '\xFF'));
  std::string bytes = recording_.Build();
  EXPECT_THAT(Report(bytes, 0), HasSubstr("description of its machine is cut short or damaged"));
  constexpr size_t kSizeOfEvents = 32;
  EXPECT_THAT(Report(bytes.replace(kSizeOfEvents, 8, 8, '\x7F'), 1), HasSubstr("list of events"));
}

TEST_F(LimitsTest, ForksThatWouldCopyAHundredGigabytesOfMappings) {
  uint64_t time_ns = 0;
  for (uint64_t i = 1; i <= 100'000; ++i)
    recording_.Add(event_.Write(++time_ns, 0, perf::Mmap{kTask, i << 16, 4096, 0, "//anon"}));
  for (uint32_t pid = 10; pid < 15'000; ++pid) {
    recording_.Add(event_.Write(++time_ns, 0, perf::Fork{{pid, pid}, kTask}));
    recording_.Add(event_.Write(++time_ns, 0, perf::Mmap{{pid, pid}, 4096, 4096, 0, "/lib/last"}));
  }
  recording_.Add(event_.Write({.task = {14'999, 14'999}, .time_ns = time_ns, .address = 4096}));
  EXPECT_THAT(Report(recording_.Build(), 0, /*memory_mib=*/2048), HasSubstr("last"));
}

TEST_F(LimitsTest, ASnapshotOfFalseStarts) {
  const std::string start = WindowWith(0, "").substr(0, 16) + ByteWriter().U32(1 << 20).U32(0).bytes();
  EXPECT_THAT(Report(Repeated(start, 1'000'000), 1), HasSubstr("no window is whole"));
}

TEST_F(LimitsTest, TablesThatUnpackToSixtyGigabytes) {
  v1::Table table;
  table.mutable_samples()->Resize(60 << 20, 1);
  const std::string packed = Compressed(table.SerializeAsString());
  std::string bytes;
  for (int second = 0; second < 1000; ++second) bytes += WindowWith(second, packed);
  EXPECT_THAT(Report(bytes, 0), HasSubstr("damaged or unreadable were left out (1000)"));
}

TEST_F(LimitsTest, TooManyWindows) {
  EXPECT_THAT(Report(Repeated(WindowWith(0, ""), 1'100'000), 1, /*memory_mib=*/2048),
              HasSubstr("more than 1000000 windows"));
}

}  // namespace
}  // namespace memd::fixtures

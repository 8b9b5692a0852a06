// The stored format, and snapshots in it.

#include "profile/storage/stored.h"

#include <gmock/gmock.h>
#include <zlib.h>
#include <zstd.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "profile/storage/snapshot.h"
#include "profile/table/packed_table.h"
#include "profile/table/table.h"
#include "profile/window/roles.h"
#include "profile/window/window_builder.h"
#include "test/fixtures/windows.h"

namespace memd::fixtures {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty;

absl::StatusOr<std::unique_ptr<Backend>> Open(const std::string& bytes) {
  return OpenSnapshot(std::make_shared<MemoryInput>(bytes), "file");
}

v1::Answer Query(const std::string& bytes, absl::string_view keys) {
  v1::Answer answer;
  const absl::StatusOr<std::unique_ptr<Backend>> snapshot = Open(bytes);
  if (snapshot.ok()) {
    EXPECT_TRUE((*snapshot)->Query(Ask(keys), Into(answer)).ok());
  }
  return answer;
}

std::string Contents(const std::string& path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

// A window of one second, as another version might write it.
std::string RecordWith(const std::vector<std::pair<uint32_t, v1::Table>>& tables) {
  v1::Record record;
  v1::WindowHead& head = *record.mutable_window();
  head.set_length_seconds(1);
  head.add_edges(5);
  head.add_edges(6);
  head.set_parts(1);
  head.mutable_source()->set_host("\x1b[2J");
  std::string body;
  for (const auto& [type, table] : tables) {
    v1::TableHead& added = *head.add_tables();
    added.set_type(type);
    for (const v1::Table::Column& column : table.columns()) *added.mutable_keys() += column.key() + ",";
    const std::string bytes = table.SerializeAsString();
    std::string packed(ZSTD_compressBound(bytes.size()), '\0');
    packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
    added.set_bytes(packed.size());
    body += packed;
  }
  return EncodeRecord(record, body);
}

// Three loads.
v1::Table TableWith(const std::string& key, Code code) {
  v1::Table table;
  for (const auto& [name, value] : {std::pair<std::string, Code>("op", 2), {key, code}}) {
    v1::Table::Column& column = *table.add_columns();
    column.set_key(name);
    column.add_codes(value);
  }
  table.add_strings("a\nb");
  table.add_samples(3);
  return table;
}

// The files are of simulated data, and never change. Each line of the second is keys, values and samples.
class VersionTest : public ::testing::TestWithParam<uint32_t> {};

TEST_P(VersionTest, StillGivesItsAnswers) {
  const std::string path = absl::StrCat("profile/storage/testdata/version", GetParam());
  const std::string golden = Contents(path + ".memd");
  std::map<std::string, Counts> expected;
  for (const absl::string_view line : absl::StrSplit(Contents(path + ".tsv"), '\n', absl::SkipEmpty())) {
    const std::vector<std::string> cells = absl::StrSplit(line, '\t');
    expected[cells.at(0)][cells.at(1)] = std::stoull(cells.at(2));
  }
  ASSERT_GT(expected.size(), 5);
  for (const auto& [keys, counts] : expected) EXPECT_EQ(CountsOf(Query(golden, keys)), counts) << keys;
  const v1::Summary summary = Query(golden, "").summary();
  EXPECT_THAT(summary.source().warnings(), IsEmpty());
  EXPECT_TRUE(summary.source().simulated());
  EXPECT_EQ(summary.longest_window().seconds(), 10);
}

INSTANTIATE_TEST_SUITE_P(Each, VersionTest, ::testing::Range<uint32_t>(1, kStoredVersion + 1));

TEST(StoredTest, NoCutOrFlippedBitGivesAWrongAnswerWithoutAWarning) {
  std::vector<WindowPtr> windows;
  for (uint64_t i = 0; i < 2; ++i) {
    Window window = At(Load{.samples = 3}.Second(), static_cast<int64_t>(i));
    window.first_sequence = window.last_sequence = i;
    windows.push_back(std::make_shared<Window>(window));
  }
  std::string whole;
  const auto append = [&](absl::string_view piece) {
    whole.append(piece.data(), piece.size());
    return absl::OkStatus();
  };
  ASSERT_TRUE(SnapshotWriter(append).Write({}, windows).ok());
  const Counts truth = CountsOf(AnswerOf(windows, "workload,mem"));
  ASSERT_EQ(CountsOf(Query(whole, "workload,mem")), truth);
  for (size_t at = 1; at < whole.size(); at += 3) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    const v1::Answer answer = Query(flipped, "workload,mem");
    EXPECT_GE(answer.summary().total().samples(), 3) << at;
    EXPECT_TRUE(CountsOf(answer) == truth || !answer.summary().source().warnings().empty()) << at;
    const std::string cut = whole.substr(0, at);
    EXPECT_TRUE(!Open(cut).ok() || !Query(cut, "").summary().source().warnings().empty()) << at;
  }
}

TEST(StoredTest, SkipsRecordsTablesAndKeysThatItDoesNotKnow) {
  const std::string file = EncodeRecord({}, "a later kind of record") +
                           RecordWith({{7, TableWith("mem", 3)}, {0, TableWith("later_key", 1234)}});
  EXPECT_EQ(CountsOf(Query(file, "op")), (Counts{{"load", 3}}));
  const v1::Answer missing = Query(file, "mem,symbol");
  EXPECT_EQ(CountsOf(missing), (Counts{{"other,other", 3}}));
  EXPECT_THAT(missing.summary().source().warnings(), IsEmpty());
}

TEST(StoredTest, AddsUpWindowsThatHaveNothingButDetail) {
  v1::Table detail = TableWith("mem", 3);
  for (const char* key : {"line", "hot_range"}) {
    v1::Table::Column& column = *detail.add_columns();
    column.set_key(key);
    column.add_codes(kUnknownCode);
  }
  const auto file = std::make_shared<MemoryInput>(RecordWith({{0, detail}}));
  std::vector<WindowPtr> unreadable;
  const Window sum = MergeWindows(ReadStored(file).value().windows, 60, /*max_bytes=*/4096, unreadable);
  EXPECT_EQ(sum.Unpack(Keys("latency")).value().measures.at(0).samples, 3);
}

TEST(StoredTest, RefusesALaterVersion) {
  std::string file = EncodeRecord({});
  file[12] = kStoredVersion + 1;
  const auto checksum = static_cast<uint32_t>(crc32(0, reinterpret_cast<const uint8_t*>(&file[12]), 12));
  std::memcpy(&file[8], &checksum, sizeof(checksum));
  EXPECT_THAT(std::string(Open(file).status().message()), HasSubstr("upgrade memctl"));
}

TEST(StoredTest, TrustsNeitherCodesNorText) {
  const v1::Answer answer = Query(RecordWith({{0, TableWith("comm", 0)}}), "comm");
  EXPECT_EQ(CountsOf(answer), (Counts{{"a\\x0ab", 3}}));
  EXPECT_EQ(answer.summary().source().host(), "\\x1b[2J");
  std::vector<v1::Table> bad = {TableWith("comm", 1),      TableWith("comm", -3),        TableWith("mem", 99),
                                TableWith("latency", 999), TableWith("events", 1 << 30), TableWith("op", 2)};
  bad.emplace_back(TableWith("mem", 1)).add_samples(1);
  for (const v1::Table& table : bad) {
    EXPECT_THAT(Query(RecordWith({{0, table}}), table.columns(1).key()).summary().source().warnings(),
                ElementsAre(HasSubstr("damaged")));
  }
}

}  // namespace
}  // namespace memd::fixtures

#include "decoders/spe/parser.h"

#include <gmock/gmock.h>

#include <vector>

#include "absl/strings/str_replace.h"
#include "test/fixtures/byte_writer.h"

namespace memd::spe {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr const char* kPc = "b0 00 b6 a9 e4 aa aa 00 80 ";
constexpr const char* kOtherPc = "b0 04 00 00 00 00 00 00 80 ";

std::string FromHex(const std::string& hex) {
  const std::string digits = absl::StrReplaceAll(hex, {{" ", ""}});
  std::string bytes;
  for (size_t i = 0; i < digits.size(); i += 2) bytes += static_cast<char>(std::stoi(digits.substr(i, 2), nullptr, 16));
  return bytes;
}

class ParserTest : public ::testing::Test {
 protected:
  std::vector<Record> Parse(const std::string& hex) {
    const std::string text = FromHex(hex);
    Bytes bytes = BytesOf(text);
    std::vector<Record> records;
    for (Record record; parser_.Next(bytes, record);) records.push_back(record);
    return records;
  }
  std::vector<uint64_t> Pcs(const std::string& hex) {
    std::vector<uint64_t> pcs;
    for (const Record& record : Parse(hex)) pcs.push_back(record[Field::kPc] & 0xFF);
    return pcs;
  }

  Parser parser_;
};

TEST_F(ParserTest, ReadsEveryPacket) {
  const std::vector<Record> records =
      Parse(std::string(kPc) + "b1 01 00 00 00 00 00 00 80  b2 c0 26 c2 07 20 fc ff 00  b3 e8 09 8a d8 0b 08 00 80" +
            "b4 02 00 00 00 00 00 00 80  98 0b 00  99 07 00  9a 01 00  49 16  52 1e 03  53 0e 01  64 39 30 00 00" +
            "71 6c f8 a5 83 00 0c 00 00");
  ASSERT_EQ(records.size(), 1);
  const Record& record = records[0];
  EXPECT_EQ(record[Field::kPc], 0x8000AAAAE4A9B600);
  EXPECT_EQ(record[Field::kTarget], 0x8000000000000001);
  EXPECT_EQ(record[Field::kAddress], 0x00FFFC2007C226C0);
  EXPECT_EQ(record[Field::kPhysical], 0x8000080BD88A09E8);
  EXPECT_EQ(record[Field::kPreviousTarget], 0x8000000000000002);
  EXPECT_EQ(record[Field::kTotalLatency], 11);
  EXPECT_EQ(record[Field::kIssueLatency], 7);
  EXPECT_EQ(record[Field::kTranslationLatency], 1);
  EXPECT_EQ(record[Field::kOperation], 0x1649);
  EXPECT_EQ(record[Field::kEvents], 0x31E);
  EXPECT_EQ(record[Field::kSource], 0x10E);
  EXPECT_EQ(record[Field::kContext], 12345);
  EXPECT_EQ(record[Field::kTimestamp], 13196348225644);
}

TEST_F(ParserTest, AnAbsentPacketIsNotZero) {
  const std::vector<Record> records = Parse(std::string(kPc) + "43 00 01" + kPc + "01");
  ASSERT_EQ(records.size(), 2);
  EXPECT_EQ(records[0][Field::kSource], 0);
  EXPECT_EQ(records[1][Field::kSource], kUnknown);
}

TEST_F(ParserTest, TakesEventsOfEverySize) {
  for (const char* events : {"42 16", "52 16 00", "62 16 00 00 00", "72 16 00 00 00 00 00 ff ff"}) {
    EXPECT_EQ(Parse(std::string(kPc) + events + "01").at(0)[Field::kEvents], 0x16) << events;
  }
}

TEST_F(ParserTest, ExtendedHeadersNameKnownAndUnknownIndexes) {
  const Record record =
      Parse(std::string(kPc) + "20 98 05 00  21 98 71 71  9c 01 01  22 b1 01 01 01 01 01 01 01 01  01").at(0);
  EXPECT_EQ(record[Field::kTotalLatency], 5);
  EXPECT_EQ(record[Field::kTarget], kUnknown);
  EXPECT_EQ(parser_.TakeMalformed(), 0);
}

TEST_F(ParserTest, AlignmentCountsFromTheStartOfTheStream) {
  // The packet starts at byte 9 and skips to byte 16, over bytes that would otherwise be damage.
  EXPECT_THAT(Pcs(std::string(kPc) + "22 00 ff ff ff ff ff  01"), ElementsAre(0));
  EXPECT_EQ(parser_.TakeMalformed(), 0);
}

TEST_F(ParserTest, SkipsPaddingWithinAndBetweenRecords) {
  EXPECT_THAT(Pcs(std::string("00 00") + kPc + "00 00 01 00 00 00" + kOtherPc + "01 00"), ElementsAre(0, 4));
  parser_.Interrupt();
  EXPECT_EQ(parser_.TakeMalformed(), 0);
}

TEST_F(ParserTest, DropsADamagedRecordAndRecovers) {
  for (const char* damage : {"ff", "4b 00", "20 49"}) {
    EXPECT_THAT(Pcs(std::string(kPc) + damage + "98 01 00 01" + kOtherPc + "01"), ElementsAre(4)) << damage;
    EXPECT_EQ(parser_.TakeMalformed(), 1);
  }
}

TEST_F(ParserTest, AFalseEndWithinDamageCountsOnce) {
  EXPECT_THAT(Pcs(std::string(kPc) + "ff 01 98 05 00 01" + kOtherPc + "01"), ElementsAre(4));
  EXPECT_EQ(parser_.TakeMalformed(), 1);
}

TEST_F(ParserTest, TwoRecordsThatRanTogetherAreNotASample) {
  EXPECT_THAT(Pcs(std::string(kPc) + "98 01 00" + kOtherPc + "01"), IsEmpty());
  EXPECT_EQ(parser_.TakeMalformed(), 1);
}

TEST_F(ParserTest, AStreamMayStartWithinARecord) {
  EXPECT_THAT(Pcs(std::string("98 05 00 01") + kOtherPc + "01"), ElementsAre(4));
  EXPECT_EQ(parser_.TakeMalformed(), 1);
}

TEST_F(ParserTest, AnInterruptionCostsOnlyTheRecordThatItCuts) {
  EXPECT_THAT(Pcs(std::string(kPc) + "b2 01 02"), IsEmpty());
  parser_.Interrupt();
  EXPECT_THAT(Pcs(std::string(kOtherPc) + "01"), ElementsAre(4));
  EXPECT_EQ(parser_.TakeMalformed(), 1);
}

}  // namespace
}  // namespace memd::spe

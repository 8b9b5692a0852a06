#include "decoders/spe/decoder.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "test/fixtures/byte_writer.h"
#include "test/fixtures/spe_record.h"
#include "test/fixtures/spe_rows.h"

namespace memd::spe {
namespace {

using fixtures::DecodeSpe, fixtures::SpeRecord, fixtures::SpeRows;

// The packets depend on `shape`, and their values on `random`.
std::string RandomRecord(uint64_t shape, std::mt19937_64& random) {
  const auto maybe = [&](int bit) { return (shape >> bit & 1) != 0 ? std::optional(random()) : std::nullopt; };
  constexpr uint16_t kOperations[] = {SpeRecord::kLoad, SpeRecord::kStore, SpeRecord::kBranch, SpeRecord::kOther};
  constexpr size_t kSizes[] = {0, 64, 128, 200};
  const SpeRecord record{.pc = random(),
                         .context = maybe(2),
                         .operation = kOperations[shape & 3],
                         .events = static_cast<uint32_t>(maybe(3) ? random() | Bit(20) : random() & 0xFFFF),
                         .latency = static_cast<uint16_t>(random()),
                         .issue_latency = maybe(4),
                         .translation_latency = maybe(5),
                         .address = maybe(6),
                         .physical = maybe(7),
                         .target = maybe(8),
                         .source = maybe(9) ? std::optional(random() % 16) : std::nullopt,
                         .ticks = maybe(10),
                         .pad_to = kSizes[shape >> 11 & 3]};
  return record.Encode() + std::string(maybe(13) ? random() % 20 : 0, '\0');
}

std::string RandomTrace(std::mt19937_64& random, size_t shapes, int damage_in_1000) {
  std::vector<uint64_t> chosen(shapes);
  for (uint64_t& shape : chosen) shape = random();
  std::string trace;
  for (int i = 0; i < 1500; ++i) {
    std::string record = RandomRecord(chosen[random() % shapes], random);
    if (static_cast<int>(random() % 1000) < damage_in_1000) {
      const size_t at = random() % record.size();
      constexpr char kLikelyHeaders[] = {0x01, 0x71, 0x21, 0x00, 0x49};
      const char byte = random() % 2 == 0 ? static_cast<char>(random()) : kLikelyHeaders[random() % 5];
      record.replace(at, random() % 3 == 0 ? record.size() : random() % 2, 1, byte);
    }
    trace += record;
  }
  return trace;
}

TEST(DecoderTest, RebuildsAddressesAndTimes) {
  const SpeRecord kernel{.pc = 0xFFFFC0C2868C8B5C,
                         .context = 7,
                         .latency = 11,
                         .issue_latency = 7,
                         .translation_latency = 1,
                         .address = 0x00FFFC2007C226C0,
                         .physical = 0x4F00080BD88A09E8,
                         .ticks = 10};
  const SpeRecord tagged{.pc = 0xAAAAE4A9B600, .address = 0x0B00FFFF12345678};
  const SpeRecord branch{.operation = SpeRecord::kBranch, .target = 0xFFFF800000001000};
  const SpeRows decoded = DecodeSpe(kernel.Encode() + tagged.Encode() + branch.Encode(), Decoder::Path::kTuned);
  const std::tuple<size_t, Column, uint64_t> expected[] = {{0, Column::kIp, 0xFFFFC0C2868C8B5C},
                                                           {0, Column::kAddress, 0xFFFFFC2007C226C0},
                                                           {0, Column::kPhysical, 0x80BD88A09E8},
                                                           {0, Column::kTime, 125},
                                                           {0, Column::kTid, 7},
                                                           {0, Column::kPeriod, 1024},
                                                           {0, Column::kLatency, 11},
                                                           {0, Column::kIssueLatency, 7},
                                                           {0, Column::kTranslationLatency, 1},
                                                           {0, Column::kTarget, kUnknown},
                                                           {1, Column::kIp, 0xAAAAE4A9B600},
                                                           {1, Column::kAddress, 0xFFFF12345678},
                                                           {1, Column::kTime, kUnknown},
                                                           {1, Column::kTid, kUnknown},
                                                           {1, Column::kPhysical, kUnknown},
                                                           {2, Column::kAddress, kUnknown},
                                                           {2, Column::kTarget, 0xFFFF800000001000}};
  for (const auto& [row, column, value] : expected)
    EXPECT_EQ(decoded.at(row, column), value) << row << " " << static_cast<int>(column);
}

TEST(DecoderTest, TheTunedPathEqualsTheGeneralParserHoweverTheBytesAreSplit) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    std::mt19937_64 random(seed);
    const std::string trace = RandomTrace(random, 1 + seed % 5 * (seed % 13), seed % 2 == 0 ? 0 : 30);
    const SpeRows general = DecodeSpe(trace, Decoder::Path::kGeneralOnly);
    if (seed % 2 == 0) {
      EXPECT_EQ(general.rows.size(), 1500);
    }
    for (const SpeRows& tuned :
         {DecodeSpe(trace, Decoder::Path::kTuned), DecodeSpe(trace, Decoder::Path::kTuned, &random)}) {
      ASSERT_TRUE(tuned.rows == general.rows) << "seed " << seed;
      ASSERT_EQ(tuned.malformed, general.malformed) << "seed " << seed;
    }
  }
}

TEST(DecoderTest, KnownLayoutsSkipTheGeneralParser) {
  for (const uint64_t size : {0, 1, 2}) {
    std::mt19937_64 random(size);
    std::string trace;
    for (int i = 0; i < 5000; ++i) trace += RandomRecord(random() % 16 | 0x7F0 | size << 11, random);
    EXPECT_LT(DecodeSpe(trace, Decoder::Path::kTuned).parsed, 20) << size;
  }
}

TEST(TimeConversionTest, ExtendsANarrowCounterInBothDirections) {
  TimeConversion conversion{.reference_ticks = Bit(32) + 5, .tick_mask = LowBits(32)};
  EXPECT_EQ(conversion.Nanoseconds(9), Bit(32) + 9);
  EXPECT_EQ(conversion.Nanoseconds(LowBits(32)), Bit(32) - 1);
  conversion.Advance(Bit(32));
  EXPECT_EQ(conversion.Nanoseconds(9), Bit(33) + 9);
}

}  // namespace
}  // namespace memd::spe

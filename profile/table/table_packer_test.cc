#include "profile/table/table_packer.h"

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "profile/table/packed_table.h"

namespace memd {
namespace {

using ::testing::ElementsAre;

// Protobuf's own parser is the judge.
v1::Table Parsed(const TablePacker& packer) {
  v1::Table table;
  EXPECT_TRUE(table.ParseFromString(DecompressTable(packer.Pack()).value()));
  return table;
}

Table TableOf(absl::string_view key, const std::vector<Code>& codes, uint64_t latency_cycles) {
  Table table(Keys(key));
  table.columns[0] = codes;
  table.measures.assign(codes.size(), Measures::OfSample(1, latency_cycles));
  return table;
}

TEST(TablePackerTest, WritesNumbersOfEveryLength) {
  std::vector<Code> codes = {kFoldedCode, kUnknownCode};
  for (int bits = 0; bits < 63; ++bits) {
    codes.insert(codes.end(), {static_cast<Code>(LowBits(bits)), static_cast<Code>(Bit(bits))});
    TablePacker packer(Keys("local_weight"));
    packer.Append(TableOf("local_weight", codes, 1));
    EXPECT_THAT(Parsed(packer).columns(0).codes(), ::testing::ElementsAreArray(codes)) << bits;
  }
}

TEST(TablePackerTest, AFieldMayTurnUpOrStopInLaterRows) {
  TablePacker packer(Keys("cpu"));
  for (const uint64_t latency : {kUnknown, uint64_t{300}, kUnknown}) packer.Append(TableOf("cpu", {1, 2}, latency));
  EXPECT_THAT(Parsed(packer).weight(), ElementsAre(0, 0, 300, 300, 0, 0));
  EXPECT_THAT(Parsed(packer).issue_cycles(), ElementsAre());
  EXPECT_EQ(packer.kept_samples(), 6);
}

TEST(TablePackerTest, TakesTheNamesInUseFromEachSource) {
  TablePacker packer(Keys("comm"));
  Table rows = TableOf("comm", {1, kUnknownCode}, 1);
  rows.strings = {"unused", "a"};
  packer.Append(rows);
  rows.strings.emplace_back("b");
  rows.columns[0] = {2, 1};
  packer.Append(rows, /*continues=*/true);
  rows.strings = {"unused", "c", "d"};
  packer.Append(rows);
  const v1::Table table = Parsed(packer);
  EXPECT_THAT(table.strings(), ElementsAre("a", "b", "d", "c"));
  EXPECT_THAT(table.columns(0).codes(), ElementsAre(0, kUnknownCode, 1, 0, 2, 3));
}

}  // namespace
}  // namespace memd

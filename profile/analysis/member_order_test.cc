#include "profile/analysis/member_order.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"

namespace memd {
namespace {

using ::testing::HasSubstr;
using Position = MemberProfile::Position;

struct Declared {
  std::string name;
  uint64_t bytes;
  uint64_t alignment;
  int samples = 0;
  uint32_t writer_group = 0;
  Position position = Position::kFree;
};

TypeProfile StructOf(const std::vector<Declared>& members) {
  TypeProfile type;
  for (const Declared& each : members) {
    const uint64_t offset = (type.bytes + each.alignment - 1) / each.alignment * each.alignment;
    MemberProfile member{each.name, "", offset, each.bytes, each.alignment, each.position};
    for (int i = 0; i < each.samples; ++i) member.all += Measures::OfSample(1000, 100);
    member.writer_group = each.writer_group;
    type.total += member.all;
    type.members.push_back(member);
    type.bytes = offset + each.bytes;
    type.alignment = std::max(type.alignment, each.alignment);
  }
  type.bytes = (type.bytes + type.alignment - 1) / type.alignment * type.alignment;
  return type;
}

std::string Proposed(const TypeProfile& type, uint32_t line_bytes = 64) {
  std::string text;
  for (const MemberOrder::Place& place : ProposeOrder(type, line_bytes).places)
    absl::StrAppend(&text, text.empty() ? "" : " ", type.members[place.member].name, "@", place.offset);
  return text;
}

TEST(MemberOrderTest, PutsHotMembersTogether) {
  const TypeProfile type = StructOf({{"price", 8, 8, 50}, {"note", 184, 1}, {"quantity", 8, 8, 40}, {"trail", 56, 1}});
  EXPECT_EQ(Proposed(type), "price@0 quantity@8 note@16 trail@200");
  const MemberOrder order = ProposeOrder(type, 64);
  EXPECT_EQ(order.hot_lines_before, 2);
  EXPECT_EQ(order.hot_lines_after, 1);
  EXPECT_EQ(order.bytes, 256);
  EXPECT_THAT(order.advice, HasSubstr("Put price and quantity together"));
}

TEST(MemberOrderTest, KeepsAnOrderThatIsAsGoodAsAny) {
  const TypeProfile type = StructOf({{"note", 64, 1}, {"a", 8, 8, 50}, {"gap", 64, 1}, {"rare", 8, 8, 1}});
  EXPECT_FALSE(ProposeOrder(type, 64).is_better());
  EXPECT_EQ(Proposed(type), "note@0 a@64 gap@72 rare@136");
  EXPECT_FALSE(ProposeOrder(StructOf({{"a", 8, 8, 9}, {"gap", 64, 1}, {"b", 8, 8, 9}}), 128).is_better());
}

TEST(MemberOrderTest, GivesEachWriterALine) {
  const TypeProfile type =
      StructOf({{"head", 8, 8, 50, 1}, {"pops", 8, 8, 5, 1}, {"tail", 8, 8, 50, 2}, {"capacity", 8, 8, 20}});
  EXPECT_EQ(Proposed(type), "capacity@0 head@64 pops@72 tail@128");
  const MemberOrder order = ProposeOrder(type, 64);
  EXPECT_EQ(order.shared_lines_before, 1);
  EXPECT_EQ(order.shared_lines_after, 0);
  EXPECT_EQ(order.bytes, 192);
  EXPECT_THAT(order.advice, HasSubstr("Declare head and tail with alignas(64)"));
}

TEST(MemberOrderTest, PadsAStructThatSharesALineWithItsNeighbour) {
  EXPECT_EQ(ProposeOrder(StructOf({{"count", 8, 8, 50, 1}}), 64).bytes, 64);
  EXPECT_THAT(ProposeOrder(StructOf({{"counts", 64, 8, 50, 1}}), 64).advice, HasSubstr("within counts"));
}

TEST(MemberOrderTest, MovesNeitherABaseNorAFlexibleArray) {
  EXPECT_EQ(Proposed(StructOf({{"Base", 12, 4, 9, 0, Position::kFirst},
                               {"cold", 100, 1},
                               {"hot", 8, 8, 9},
                               {"flag", 4, 4},
                               {"rest", 0, 8, 0, 0, Position::kLast}})),
            "Base@0 flag@12 hot@16 cold@24 rest@128");
}

TEST(MemberOrderTest, AnyOrderHoldsEachMemberOnceAlignedAndApart) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<Declared> members;
    for (size_t count = 1 + random() % 20; members.size() < count;) {
      const uint64_t alignment = 1 << random() % 4;
      members.push_back({"m", alignment * (1 + random() % 12), alignment, random() % 3 == 0 ? 20 : 0,
                         random() % 12 == 0 ? static_cast<uint32_t>(random() % 3) : 0});
    }
    const TypeProfile type = StructOf(members);
    const MemberOrder order = ProposeOrder(type, 64);
    std::vector<int> times(members.size());
    uint64_t end = 0;
    for (const MemberOrder::Place& place : order.places) {
      ++times[place.member];
      ASSERT_GE(place.offset, end);
      ASSERT_EQ(place.offset % members[place.member].alignment, 0);
      end = place.offset + members[place.member].bytes;
    }
    ASSERT_LE(end, order.bytes);
    ASSERT_THAT(times, ::testing::Each(1));
    ASSERT_LE(order.shared_lines_after, order.shared_lines_before);
  }
}

}  // namespace
}  // namespace memd

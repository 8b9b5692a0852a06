// POWER code. A ^ marks where the sample is.

#include <gtest/gtest.h>

#include "decoders/instructions/test_code.h"

namespace memd::instructions {
namespace {

// Two nops, in place of what sets up the TOC pointer.
constexpr char kEntry[] = "00000060 00000060";

class PowerTest : public ::testing::Test, protected TestCode {
 protected:
  PowerTest() : TestCode(Architecture::kPower) {}

  std::string At(absl::string_view hex) { return TestCode::At(absl::StrCat(kEntry, "^", hex), registers_); }
  std::string After(absl::string_view hex) { return TestCode::After(absl::StrCat(kEntry, hex), registers_); }

  Registers registers_ = {{0, 0x77}, {1, 0x8000}, {3, 0x1000}, {4, 0x24}};
};

TEST_F(PowerTest, AddressesMemoryInEachWay) {
  EXPECT_EQ(At("fcffa380"), "load 4 0xffc");           // lwz r5, -4(r3)
  EXPECT_EQ(At("0a00a3e8"), "load 4 0x1008");          // lwa r5, 8(r3)
  EXPECT_EQ(At("ae21a37c"), "store 1 0x1024");         // stbx r5, r3, r4
  EXPECT_EQ(At("2a18a07c"), "load 8 0x1000");          // ldx r5, 0, r3
  EXPECT_EQ(At("ce20037c"), "load 16 0x1020");         // lvx v0, r3, r4
  EXPECT_EQ(At("2d0003f5"), "store 16 0x1020");        // stxv vs40, 32(r3)
  EXPECT_EQ(At("a818a07c"), "locked load 8 0x1000");   // ldarx r5, 0, r3
  EXPECT_EQ(At("2d19a07c"), "locked store 4 0x1000");  // stwcx. r5, 0, r3
  EXPECT_EQ(At("1422a37c"), "other");                  // add r5, r3, r4
  EXPECT_EQ(At("000000040800a3e4"), "unknown");        // pld r5, 8(r3)
}

TEST_F(PowerTest, DecodesTheInstructionBefore) {
  // ld r5, 8(r3); ^blr, where callers may enter.
  EXPECT_EQ(TestCode::After("00000060 0800a3e8 ^2000804e"), "unknown");
  // stdu r1, -32(r1); ^blr
  EXPECT_EQ(After("e1ff21f8 ^2000804e"), "store 8 0x8000 at -4");
  // addis r5, r3, 1; ld r5, 8(r5); ^blr
  EXPECT_EQ(After("0100a33c 0800a5e8 ^2000804e"), "load 8 0x11008 at -4");
  // ld r3, 8(r3); ^blr
  EXPECT_EQ(After("080063e8 ^2000804e"), "load 8 ? at -4");
  // beq 1f; ld r5, 8(r3); 1: ^blr
  EXPECT_EQ(After("08008241 0800a3e8 ^2000804e"), "unknown");
}

}  // namespace
}  // namespace memd::instructions

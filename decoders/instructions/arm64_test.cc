// arm64 code. A ^ marks where the sample is.

#include <gtest/gtest.h>

#include "decoders/instructions/test_code.h"

namespace memd::instructions {
namespace {

class Arm64Test : public ::testing::Test, protected TestCode {
 protected:
  Arm64Test() : TestCode(Architecture::kArm64) {}

  std::string At(absl::string_view hex) { return TestCode::At(hex, registers_); }
  std::string After(absl::string_view hex) { return TestCode::After(hex, registers_); }

  Registers registers_ = {{0, 0x77}, {1, 0x1000}, {2, 3}, {3, 0xFFFFFFFF}, {4, 0xAB00000000002000}, {31, 0x8000}};
};

TEST_F(Arm64Test, AddressesMemoryInEachWay) {
  EXPECT_EQ(At("200840f9"), "load 8 0x1010");        // ldr x0, [x1, #16]
  EXPECT_EQ(At("20e01f78"), "store 2 0xffe");        // sturh w0, [x1, #-2]
  EXPECT_EQ(At("2078a2b8"), "load 4 0x100c");        // ldrsw x0, [x1, x2, lsl #2]
  EXPECT_EQ(At("20c86338"), "load 1 0xfff");         // ldrb w0, [x1, w3, sxtw]
  EXPECT_EQ(At("205823f8"), "store 8 0x800000ff8");  // str x0, [x1, w3, uxtw #3]
  EXPECT_EQ(At("e00b803d"), "store 16 0x8020");      // str q0, [sp, #32]
  EXPECT_EQ(At("0002005c"), "load 8 0x400040");      // ldr d0, . + 64
  EXPECT_EQ(At("800040f9"), "load 8 0x2000");        // ldr x0, [x4]
  EXPECT_EQ(At("20047fad"), "load 32 0xfe0");        // ldp q0, q1, [x1, #-32]
  EXPECT_EQ(At("20144169"), "load 8 0x1008");        // ldpsw x0, x5, [x1, #8]
  EXPECT_EQ(At("20a0404c"), "load 32 0x1000");       // ld1 {v0.16b, v1.16b}, [x1]
  EXPECT_EQ(At("2084004d"), "store 8 0x1000");       // st1 {v0.d}[1], [x1]
  EXPECT_EQ(At("20c4404d"), "load 2 0x1000");        // ld1r {v0.8h}, [x1]
  EXPECT_EQ(At("21740bd5"), "store 0 0x1000");       // dc zva, x1
  EXPECT_EQ(At("202080f9"), "prefetch 0 0x1040");    // prfm pldl1keep, [x1, #64]
  EXPECT_EQ(At("20200091"), "other");                // add x0, x1, #8
}

TEST_F(Arm64Test, KnowsAtomics) {
  EXPECT_EQ(At("2500e0f8"), "locked load 8 0x1000");    // ldaddal x0, x5, [x1]
  EXPECT_EQ(At("25802038"), "locked load 1 0x1000");    // swpb w0, w5, [x1]
  EXPECT_EQ(At("25fce088"), "locked load 4 0x1000");    // casal w0, w5, [x1]
  EXPECT_EQ(At("287c2648"), "locked load 16 0x1000");   // casp x6, x7, x8, x9, [x1]
  EXPECT_EQ(At("20fc5f88"), "locked load 4 0x1000");    // ldaxr w0, [x1]
  EXPECT_EQ(At("259820c8"), "locked store 16 0x1000");  // stlxp w0, x5, x6, [x1]
  EXPECT_EQ(At("20fcdfc8"), "load 8 0x1000");           // ldar x0, [x1]
  EXPECT_EQ(At("20c0bff8"), "load 8 0x1000");           // ldapr x0, [x1]
  EXPECT_EQ(At("20400099"), "store 4 0x1004");          // stlur w0, [x1, #4]
  // cas x1, x5, [x1]; ^ret
  EXPECT_EQ(After("257ca1c8 ^c0035fd6"), "locked load 8 ? at -4");
}

TEST_F(Arm64Test, GivesSveAnAddressOnlyWhereTheVectorLengthDoesNotMatter) {
  EXPECT_EQ(At("204042a5"), "load 0 0x100c");   // ld1w z0.s, p0/z, [x1, x2, lsl #2]
  EXPECT_EQ(At("204002a5"), "load 0 0x1006");   // ld1sh z0.d, p0/z, [x1, x2, lsl #1]
  EXPECT_EQ(At("2040e2e5"), "store 0 0x1018");  // st1d z0.d, p0, [x1, x2, lsl #3]
  EXPECT_EQ(At("20e000e4"), "store 0 0x1000");  // st1b z0.b, p0, [x1]
  EXPECT_EQ(At("20a001a4"), "load 0 ?");        // ld1b z0.b, p0/z, [x1, #1, mul vl]
  EXPECT_EQ(At("20c0c1c5"), "load 0 ?");        // ld1d z0.d, p0/z, [x1, z1.d]
}

TEST_F(Arm64Test, UndoesWriteBack) {
  EXPECT_EQ(At("208c40f8"), "load 8 0x1008");  // ldr x0, [x1, #8]!
  EXPECT_EQ(At("208440f8"), "load 8 0x1000");  // ldr x0, [x1], #8
  // ldr x0, [x1, #8]!; ^ret
  EXPECT_EQ(After("208c40f8 ^c0035fd6"), "load 8 0x1000 at -4");
  // ldr x0, [x1], #8; ^ret
  EXPECT_EQ(After("208440f8 ^c0035fd6"), "load 8 0xff8 at -4");
  // stp x29, x30, [sp, #-32]!; ^ret
  EXPECT_EQ(After("fd7bbea9 ^c0035fd6"), "store 16 0x8000 at -4");
  // ldp x29, x30, [sp], #32; ^ret
  EXPECT_EQ(After("fd7bc2a8 ^c0035fd6"), "load 16 0x7fe0 at -4");
  // ld1 {v0.16b}, [x1], x2; ^ret
  EXPECT_EQ(After("2070c24c ^c0035fd6"), "load 16 0xffd at -4");
}

TEST_F(Arm64Test, RecoversAnOverwrittenAddress) {
  // add x0, x1, w2, uxtw #3; ldr x0, [x0]; ^ret
  EXPECT_EQ(After("204c228b 000040f9 ^c0035fd6"), "load 8 0x1018 at -4");
  // ubfiz x0, x3, #2, #4; ldr w0, [x1, x0]; ^ret
  EXPECT_EQ(After("600c7ed3 206860b8 ^c0035fd6"), "load 4 0x103c at -4");
  // adrp x0, 1 page on; ldr x0, [x0, #8]; ^ret
  EXPECT_EQ(After("000000b0 000440f9 ^c0035fd6"), "load 8 0x401008 at -4");
  // smaddl x0, w2, w2, x1; ldr x0, [x0]; ^ret
  EXPECT_EQ(After("4004229b 000040f9 ^c0035fd6"), "load 8 0x1009 at -4");
  // mov x0, x1; fadd d0, d0, d0; dmb ish; ldr x0, [x0]; ^ret
  EXPECT_EQ(After("e00301aa 0028601e bf3b03d5 000040f9 ^c0035fd6"), "load 8 0x1000 at -4");
  // mov x0, x1; fmov x0, d0; ldr x0, [x0]; ^ret
  EXPECT_EQ(After("e00301aa 0000669e 000040f9 ^c0035fd6"), "load 8 ? at -4");
  // mov x0, x1; umov w0, v0.h[1]; ldr x0, [x0]; ^ret
  EXPECT_EQ(After("e00301aa 003c060e 000040f9 ^c0035fd6"), "load 8 ? at -4");
  // mov x0, x1; csel x0, x0, x2, eq; ldr x0, [x0]; ^ret
  EXPECT_EQ(After("e00301aa 0000829a 000040f9 ^c0035fd6"), "load 8 ? at -4");
  // ldp x0, x1, [x1]; ^ret
  EXPECT_EQ(After("200440a9 ^c0035fd6"), "load 16 ? at -4");
  // 1: ldr x1, [x1, #8]; ^subs x2, x2, #1; b.hi 1b; ret
  EXPECT_EQ(After("210440f9 ^420400f1 c8ffff54 c0035fd6"), "load 8 0x1008 at -4");
  // 1: ldr x1, [x1, #8]; ^subs x2, x2, #3; b.hi 1b; ret
  EXPECT_EQ(After("210440f9 ^420c00f1 c8ffff54 c0035fd6"), "load 8 ? at -4");
}

TEST_F(Arm64Test, RecomputesTheFlagsThatSamplesLack) {
  // cmp w2, #3; b.lt 1f; ldr x0, [x1]; 1: ^ret
  EXPECT_EQ(After("5f0c0071 4b000054 200040f9 ^c0035fd6"), "load 8 0x1000 at -4");
  // cmp w3, #3; b.lt 1f; ldr x0, [x1]; 1: ^ret
  EXPECT_EQ(After("7f0c0071 4b000054 200040f9 ^c0035fd6"), "branch at -8");
  // cbz x2, 1f; ldr x0, [x1]; 1: ^ret
  EXPECT_EQ(After("420000b4 200040f9 ^c0035fd6"), "load 8 0x1000 at -4");
  // tbnz x4, #63, 1f; ldr x0, [x1]; 1: ^ret
  EXPECT_EQ(After("4400f8b7 200040f9 ^c0035fd6"), "branch at -8");
  // b.eq 1f; ldr x0, [x1]; 1: ^ret
  EXPECT_EQ(After("40000054 200040f9 ^c0035fd6"), "unknown");
}

TEST_F(Arm64Test, SeesTheTargetsOfJumpTables) {
  // cmp w2, #1; adr x5, . + 0xfc; ldrb w5, [x5, w2, uxtw]; adr x6, 1f; add x5, x6, w5, sxtb #2; br x5; 1: ldr x0, [x1];
  // ^ret
  const char* code = "5f040071 e5070010 a5486238 66000010 c588258b a0001fd6 200040f9 ^c0035fd6";
  SetData(kAddress + 0x100, "00 00 01");
  EXPECT_EQ(After(code), "load 8 0x1000 at -4");
  SetData(kAddress + 0x100, "00 01");
  EXPECT_EQ(After(code), "unknown");
}

TEST_F(Arm64Test, DecodesTheInstructionThatAWatchpointStopped) {
  const char* pair = "251881a9";  // stp x5, x6, [x1, #16]!
  EXPECT_EQ(Hit(SamplePosition::kAt, pair, 0x1018, registers_), "store 16 0x1010");
  EXPECT_EQ(Hit(SamplePosition::kAt, pair, 0x1000, registers_), "no match");
}

}  // namespace
}  // namespace memd::instructions

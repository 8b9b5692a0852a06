// Single x86-64 instructions.

#include <gtest/gtest.h>

#include <memory>
#include <random>

#include "decoders/instructions/capstone.h"
#include "decoders/instructions/test_code.h"
#include "decoders/instructions/x86_encoding.h"
#include "decoders/instructions/x86_operands.h"

namespace memd::instructions {
namespace {

class X86Test : public ::testing::Test {
 protected:
  std::string At(absl::string_view hex) {
    return code_.At(hex, {{kRax, 0x1000},
                          {kRcx, 3},
                          {kRdx, 0xFFFFFFFF},
                          {kRsp, 0x8000},
                          {kRbp, 0x9000},
                          {kRsi, 0x2000},
                          {kRdi, 0x3000},
                          {12, 0x4000},
                          {13, 0x5000}});
  }

  TestCode code_{Architecture::kX86};
};

TEST_F(X86Test, AddressesMemoryInEachWay) {
  EXPECT_EQ(At("488b5cc8f8"), "load 8 0x1010");               // mov rbx, [rax + rcx*8 - 8]
  EXPECT_EQ(At("410fb61c24"), "load 1 0x4000");               // movzx ebx, byte [r12]
  EXPECT_EQ(At("6643895c2500"), "store 2 0x9000");            // mov [r13 + r12], bx
  EXPECT_EQ(At("8b1c8d00010000"), "load 4 0x10c");            // mov ebx, [rcx*4 + 0x100]
  EXPECT_EQ(At("c7050001000001000000"), "store 4 0x40010a");  // mov dword [rip + 0x100], 1
  EXPECT_EQ(At("678b5a02"), "load 4 0x1");                    // mov ebx, [edx + 2]
  EXPECT_EQ(At("a08967452301000000"), "load 1 0x123456789");  // movabs al, [0x123456789]
  EXPECT_EQ(At("64488b1c25f0ffffff"), "load 8 0x6ff0");       // mov rbx, fs:[-16]
  EXPECT_EQ(At("640119"), "store 4 0x7003");                  // add fs:[rcx], ebx
  EXPECT_EQ(At("65488b1c2510000000"), "load 8 ?");            // mov rbx, gs:[16]
  EXPECT_EQ(At("480fa306"), "load 8 0x2200");                 // bt [rsi], rax
}

TEST_F(X86Test, TellsLoadsFromStoresAndAtomics) {
  EXPECT_EQ(At("3918"), "load 4 0x1000");                // cmp [rax], ebx
  EXPECT_EQ(At("f60001"), "load 1 0x1000");              // test byte [rax], 1
  EXPECT_EQ(At("48f730"), "load 8 0x1000");              // div qword [rax]
  EXPECT_EQ(At("48ff00"), "store 8 0x1000");             // inc qword [rax]
  EXPECT_EQ(At("0f9400"), "store 1 0x1000");             // sete [rax]
  EXPECT_EQ(At("0f1100"), "store 16 0x1000");            // movups [rax], xmm0
  EXPECT_EQ(At("660fd600"), "store 8 0x1000");           // movq [rax], xmm0
  EXPECT_EQ(At("660f2f00"), "load 8 0x1000");            // comisd xmm0, [rax]
  EXPECT_EQ(At("db28"), "load 10 0x1000");               // fld tbyte [rax]
  EXPECT_EQ(At("dd18"), "store 8 0x1000");               // fstp qword [rax]
  EXPECT_EQ(At("f00fc118"), "locked load 4 0x1000");     // lock xadd [rax], ebx
  EXPECT_EQ(At("488718"), "locked load 8 0x1000");       // xchg [rax], rbx
  EXPECT_EQ(At("f0480fc70e"), "locked load 16 0x2000");  // lock cmpxchg16b [rsi]
}

TEST_F(X86Test, KnowsWhatIsNoAccess) {
  EXPECT_EQ(At("488d5808"), "other");            // lea rbx, [rax + 8]
  EXPECT_EQ(At("0f1f0400"), "other");            // nop dword [rax + rax]
  EXPECT_EQ(At("f30f1efa"), "other");            // endbr64
  EXPECT_EQ(At("c5fb93c1"), "other");            // kmovd eax, k1
  EXPECT_EQ(At("ffe0"), "branch");               // jmp rax
  EXPECT_EQ(At("0f1808"), "prefetch 1 0x1000");  // prefetcht0 [rax]
  EXPECT_EQ(At("62f57448584001"), "unknown");    // vaddph zmm0, zmm1, [rax + 64]
}

TEST_F(X86Test, FollowsTheStack) {
  EXPECT_EQ(At("53"), "store 8 0x7ff8");     // push rbx
  EXPECT_EQ(At("5b"), "load 8 0x8000");      // pop rbx
  EXPECT_EQ(At("ffd0"), "store 8 0x7ff8");   // call rax
  EXPECT_EQ(At("ff5010"), "load 8 0x1010");  // call [rax + 16]
  EXPECT_EQ(At("c3"), "load 8 0x8000");      // ret
  EXPECT_EQ(At("c9"), "load 8 0x9000");      // leave
}

TEST_F(X86Test, ScalesTheShortDisplacementsOfAvx512) {
  EXPECT_EQ(At("c5fe7f4820"), "store 32 0x1020");           // vmovdqu [rax + 32], ymm1
  EXPECT_EQ(At("62e1fe286f4602"), "load 32 0x2040");        // vmovdqu64 ymm16, [rsi + 64]
  EXPECT_EQ(At("62e17d48e74ffe"), "store 64 0x2f80");       // vmovntdq [rdi - 128], zmm17
  EXPECT_EQ(At("62e1fe486f8601000000"), "load 64 0x2001");  // vmovdqu64 zmm16, [rsi + 1]
  EXPECT_EQ(At("62f37d203f440f0304"), "load 32 0x3063");    // vpcmpb k0, ymm16, [rdi + rcx + 96], 4
  EXPECT_EQ(At("62e36d20254f01de"), "load 32 0x3020");      // vpternlogd ymm17, ymm18, [rdi + 32], 0xde
  EXPECT_EQ(At("62f1f558d44002"), "load 8 0x1010");         // vpaddq zmm0, zmm1, [rax + 16]{1to8}
  EXPECT_EQ(At("62e27d48784005"), "load 1 0x1005");         // vpbroadcastb zmm16, [rax + 5]
  EXPECT_EQ(At("62f27d48314002"), "load 16 0x1020");        // vpmovzxbd zmm0, [rax + 32]
  EXPECT_EQ(At("62f27e48324002"), "store 8 0x1010");        // vpmovqb [rax + 16], zmm0
  EXPECT_EQ(At("62e1f700584003"), "load 8 0x1018");         // vaddsd xmm16, xmm17, [rax + 24]
  EXPECT_EQ(At("62f27e28264701"), "load 32 0x3020");        // vptestnmb k0, ymm0, [rdi + 32]
  EXPECT_EQ(At("c4e1f8914808"), "store 8 0x1008");          // kmovq [rax + 8], k1
}

TEST_F(X86Test, LeavesOutWhatVectorRegistersDecide) {
  EXPECT_EQ(At("62e17f297f4001"), "store 0 0x1020");  // vmovdqu8 [rax + 32]{k1}, ymm16
  EXPECT_EQ(At("62f27d498b4802"), "store 0 0x1008");  // vpcompressd [rax + 8]{k1}, zmm1
  EXPECT_EQ(At("c4e26d900488"), "load 4 ?");          // vpgatherdd ymm0, [rax + ymm1*4], ymm2
  EXPECT_EQ(At("62f2fd49a114c8"), "store 0 ?");       // vpscatterqq [rax + zmm1*8]{k1}, zmm2
}

TEST_F(X86Test, TakesNoVectorRegisterForRax) {
  // mov rax, rsi; movdqu xmm0, [rdi]; mov rax, [rax]; ^ret
  EXPECT_EQ(code_.After("4889f0 f30f6f07 488b00 ^c3", {{kRsi, 0x2000}}), "load 8 0x2000 at -3");
}

TEST_F(X86Test, FindsTheLengthsThatCapstoneDoes) {
  const std::unique_ptr<Capstone> capstone = Capstone::Open(Architecture::kX86, Capstone::Use::kOperands).value();
  std::mt19937_64 random(1);
  int compared = 0;
  for (int i = 0; i < 50'000; ++i) {
    std::vector<uint8_t> bytes(X86Encoding::kMaxBytes + 1);
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
    if (i % 3 == 0) bytes[0] = 0x0F;
    const X86Encoding parsed = ParseX86(bytes);
    if (const PlainX86 plain = MeasurePlainX86(bytes); plain.bytes != 0) {
      ASSERT_EQ(plain.bytes, parsed.bytes) << i;
    }
    // Processors disagree on branches with a 66 prefix. Capstone reads ud0 and ud1 without their ModRM, and the moves
    // of control registers, which trap, ignore its mode.
    const bool traps = parsed.map == X86Encoding::kMap0F &&
                       (parsed.opcode == 0xB9 || parsed.opcode == 0xFF || parsed.opcode / 4 == 0x20 / 4);
    const bool is_xop = parsed.map == X86Encoding::kOneByteMap && parsed.opcode == 0x8F && parsed.extension() != 0;
    const cs_insn* decoded = capstone->Decode(bytes, 0);
    if (decoded == nullptr || parsed.bytes == 0 || parsed.has_short_operand || traps || is_xop) continue;
    ASSERT_EQ(parsed.bytes, decoded->size) << decoded->mnemonic << " " << decoded->op_str;
    ++compared;
  }
  EXPECT_GT(compared, 30'000);
}

}  // namespace
}  // namespace memd::instructions

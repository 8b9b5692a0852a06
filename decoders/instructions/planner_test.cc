// Samples that come after their instruction, in x86-64 code. A ^ marks where the sample is.

#include <gtest/gtest.h>

#include <random>

#include "decoders/instructions/test_code.h"
#include "decoders/instructions/x86_operands.h"

namespace memd::instructions {
namespace {

constexpr int kRbx = 3;

class PlannerTest : public ::testing::Test, protected TestCode {
 protected:
  PlannerTest() : TestCode(Architecture::kX86) {}
};

TEST_F(PlannerTest, UndoesWhatAnInstructionDidToItsRegisters) {
  // mov rax, [rdi + 8]; ^ret
  EXPECT_EQ(After("488b4708 ^c3", {{kRdi, 0x1000}}), "load 8 0x1008 at -4");
  // push rbx; ^ret
  EXPECT_EQ(After("53 ^c3", {{kRsp, 0x1000}}), "store 8 0x1000 at -1");
  // pop rbx; ^ret
  EXPECT_EQ(After("5b ^c3", {{kRsp, 0x1000}}), "load 8 0xff8 at -1");
  // leave; ^ret
  EXPECT_EQ(After("c9 ^c3", {{kRsp, 0x1000}, {kRbp, 1}}), "load 8 0xff8 at -1");
  // stosd; ^ret
  EXPECT_EQ(After("ab ^c3", {{kRdi, 0x1000}, {kDirectionFlag, 1}}), "store 4 0x1004 at -1");
  // mov eax, [rip + 0x10]; ^ret
  EXPECT_EQ(After("8b0510000000 ^c3"), "load 4 0x400016 at -6");
}

TEST_F(PlannerTest, RecoversAnOverwrittenAddressOnlyFromIntactRegisters) {
  const Registers registers = {{kRax, 0x77}, {kRbx, 0x1000}, {kRcx, 0x1234}};
  // lea rax, [rbx + 8]; mov rax, [rax]; ^ret
  EXPECT_EQ(After("488d4308 488b00 ^c3", registers), "load 8 0x1008 at -3");
  // mov rbx, rax; add rbx, 16; mov rax, [rax]; ^ret
  EXPECT_EQ(After("4889c3 4883c310 488b00 ^c3", registers), "load 8 0xff0 at -3");
  // movzx eax, ch; shl eax, 2; mov eax, [rbx + rax]; ^ret
  EXPECT_EQ(After("0fb6c5 c1e002 8b0403 ^c3", registers), "load 4 0x1048 at -3");
  // mov rax, [rbx]; mov rax, [rax]; ^ret
  EXPECT_EQ(After("488b03 488b00 ^c3", registers), "load 8 ? at -3");
  // mov rax, rbx; pop rbx; mov rax, [rax]; ^ret
  EXPECT_EQ(After("4889d8 5b 488b00 ^c3", registers), "load 8 ? at -3");
  // mov rax, rbx; call rcx; mov rax, [rax]; ^ret
  EXPECT_EQ(After("4889d8 ffd1 488b00 ^c3", registers), "load 8 ? at -3");
  // mov rax, rbx; 1: mov rax, [rax]; ^call rcx; jmp 1b
  EXPECT_EQ(After("4889d8 488b00 ^ffd1 ebf9", registers), "load 8 ? at -3");
  // lock cmpxchg [rax], rbx; ^ret
  EXPECT_EQ(After("f0480fb118 ^c3", registers), "locked load 8 ? at -5");
}

TEST_F(PlannerTest, GivesAChaseItsNextAddressIfTheLoopGoesOn) {
  // 1: mov rax, [rax + 8]; ^test rax, rax; jne 1b; ret
  const char* until_null = "488b4008 ^4885c0 75f7 c3";
  EXPECT_EQ(After(until_null, {{kRax, 0x1000}}), "load 8 0x1008 at -4");
  EXPECT_EQ(After(until_null, {{kRax, 0}}), "load 8 ? at -4");
  // 1: mov eax, [rbx + rax*4]; ^dec ecx; jg 2f; ret; 2: jmp 1b
  const char* counted = "8b0483 ^ffc9 7f01 c3 ebf6";
  EXPECT_EQ(After(counted, {{kRax, 2}, {kRbx, 0x1000}, {kRcx, 1}}), "load 4 ? at -3");
  EXPECT_EQ(After(counted, {{kRax, 2}, {kRbx, 0x1000}, {kRcx, 2}}), "load 4 0x1008 at -3");
  const Registers node = {{kRax, 0x1000}};
  // 1: mov rax, [rax]; ^cmp byte [rip], 0; je 1b; ret
  EXPECT_EQ(After("488b00 ^803d0000000000 74f4 c3", node), "load 8 0x1000 at -3");
  // mov rax, [rax]; ^inc ecx; mov rax, [rax]; ret
  EXPECT_EQ(After("488b00 ^ffc1 488b00 c3", node), "load 8 0x1000 at 2");
  // These loops end by what they read or write themselves.
  // 1: mov rax, [rax]; ^cmp [rax + 8], rsi; jne 1b; ret
  EXPECT_EQ(After("488b00 ^48397008 75f7 c3", node), "load 8 ? at -3");
  // 1: mov rax, [rax]; ^dec dword [rsp]; jne 1b; ret
  EXPECT_EQ(After("488b00 ^ff0c24 75f8 c3", node), "load 8 ? at -3");
}

TEST_F(PlannerTest, TakesAFusedBranchForItsComparison) {
  const Registers registers = {{kRdi, 0x1000}};
  // cmp [rdi], eax; je 1f; ^nop; 1: ret
  EXPECT_EQ(After("3907 7401 ^90 c3", registers), "load 4 0x1000 at -4");
  // cmp [rdi], eax; jne 1f; ret; 1: ^ret
  EXPECT_EQ(After("3907 7501 c3 ^c3", registers), "load 4 0x1000 at -5");
  // cmp dword [rdi], 1; je 1f; ^nop; 1: ret
  EXPECT_EQ(After("833f01 7401 ^90 c3", registers), "branch at -2");
}

TEST_F(PlannerTest, LetsTheRegistersChooseAmongPredecessors) {
  // test esi, esi; je 1f; mov eax, [rdi]; 1: ^ret
  const char* by_flags = "85f6 7402 8b07 ^c3";
  EXPECT_EQ(After(by_flags, {{kRdi, 0x1000}, {kRsi, 1}}), "load 4 0x1000 at -2");
  EXPECT_EQ(After(by_flags, {{kRdi, 0x1000}, {kZeroFlag, 1}}), "branch at -4");
  // jp 1f; mov ecx, 1; mov [rdi], eax; 2: ^ret; 1: mov ecx, 2; jmp 2b
  const char* by_value = "7a08 b901000000 8907 ^c3 b902000000 ebf8";
  EXPECT_EQ(After(by_value, {{kRdi, 0x1000}, {kRcx, 1}}), "store 4 0x1000 at -2");
  EXPECT_EQ(After(by_value, {{kRdi, 0x1000}, {kRcx, 2}}), "branch at 6");
  // jp 1f; mov rax, [rdi]; 1: ^ret
  EXPECT_EQ(After("7a03 488b07 ^c3"), "unknown");
  // jp 1f; mov rax, rdi; 1: ^ret
  EXPECT_EQ(After("7a03 4889f8 ^c3"), "other");
}

TEST_F(PlannerTest, KnowsOnlyThatABranchLedToAnEntryOrAReturnAddress) {
  // ^mov rax, [rdi]; ret
  EXPECT_EQ(After("^488b07 c3"), "branch");
  // call [rax]; ^ret
  EXPECT_EQ(After("ff10 ^c3"), "branch");
  // jmp 1f; nop; nop; 1: ^ret
  EXPECT_EQ(After("eb02 90 90 ^c3"), "branch at -4");
}

TEST_F(PlannerTest, SeesTheTargetsOfJumpTables) {
  // lea rdx, [rip + 0xf9]; movsxd rax, [rdx + rsi*4]; add rax, rdx; jmp rax; mov rax, [rdi]; ^ret
  const char* code = "488d15f9000000 486304b2 4801d0 ffe0 488b07 ^c3";
  SetData(kAddress + 0x100, "10ffffff");
  EXPECT_EQ(After(code, {{kRdi, 0x1000}}), "load 8 0x1000 at -3");
  SetData(kAddress + 0x100, "10ffffff 13ffffff");
  EXPECT_EQ(After(code, {{kRdi, 0x1000}}), "unknown");
}

TEST_F(PlannerTest, FindsARepeatedInstructionUnderWayOrDone) {
  // mov rax, [rsi]; ^rep stosq; ret
  const char* before = "488b06 ^f348ab c3";
  EXPECT_EQ(After(before, {{kRsi, 0x2000}, {kRdi, 0x1000}, {kRcx, 5}}), "store 8 0x1000");
  EXPECT_EQ(After(before, {{kRsi, 0x2000}, {kRdi, 0x1000}}), "load 8 0x2000 at -3");
  // mov rcx, rdx; rep movsb; ^ret
  const char* done = "4889d1 f3a4 ^c3";
  EXPECT_EQ(After(done, {{kRsi, 0x2000}, {kRdx, 16}}), "load 1 0x1fff at -2");
  EXPECT_EQ(After(done, {{kRsi, 0x2000}, {kRdx, 0}}), "load 1 ? at -2");
}

TEST_F(PlannerTest, LetsAWatchedAddressConfirmTheInstruction) {
  const auto hit = [&](const char* code, uint64_t watched) {
    return Hit(SamplePosition::kAfter, code, watched, {{kRdi, 0x1000}, {kRsi, 0x2000}, {kRcx, 9}, {kRax, 0x3000}});
  };
  // jp 1f; movups [rdi], xmm0; 1: ^ret
  const char* joined = "7a03 0f1107 ^c3";
  EXPECT_EQ(hit(joined, 0x1008), "store 16 0x1000 at -3");
  EXPECT_EQ(hit(joined, 0x1010), "no match");
  // nop; ^rep movsb
  EXPECT_EQ(hit("90 ^f3a4", 0xfc0), "store 1 0xfc0");
  // 1: mov rax, [rax]; ^jmp 1b
  EXPECT_EQ(hit("488b00 ^ebfb", 0x1000), "load 8 ? at -3");
  // inc eax; ^ret
  EXPECT_EQ(hit("ffc0 ^c3", 0x1000), "no match");
}

// Code with no known start: between data, as a JIT compiler leaves it.
TEST_F(PlannerTest, NeverAgreesOnAFalseBoundary) {
  // Their immediates look like instructions too.
  const std::vector<std::vector<uint8_t>> instructions = {
      FromHex("48b88b07488b07488b07"),  // movabs rax, 0x078b48078b48078b
      FromHex("488b8790488b07"),        // mov rax, [rdi + 0x078b4890]
      FromHex("62e1fe286f4602"),        // vmovdqu64 ymm16, [rsi + 64]
      FromHex("0505050505"),            // add eax, 0x05050505
      FromHex("53"),                    // push rbx
      FromHex("83f948")};               // cmp ecx, 0x48
  std::mt19937_64 random(1);
  int known = 0;
  constexpr int kTries = 2000;
  for (int i = 0; i < kTries; ++i) {
    std::vector<uint8_t> code(100);
    for (uint8_t& byte : code) byte = static_cast<uint8_t>(random());
    uint32_t previous = 0;
    while (code.size() < 300) {
      previous = code.size();
      const std::vector<uint8_t>& next = instructions[random() % instructions.size()];
      code.insert(code.end(), next.begin(), next.end());
    }
    const uint32_t anchor = code.size();
    code.push_back(0xC3);
    const std::optional<uint32_t> found = CodeRegion::Around(set(), code, anchor).Previous(anchor);
    ASSERT_EQ(found.value_or(previous), previous) << i;
    known += found.has_value();
  }
  EXPECT_GT(known, kTries * 9 / 10);

  std::vector<uint8_t> after_header(200);
  after_header.push_back(0xC3);
  EXPECT_EQ(CodeRegion::Around(set(), after_header, 200).Previous(200), std::nullopt);
}

}  // namespace
}  // namespace memd::instructions

// Tables, stacks and chains that are written by hand, for the architectures and runtimes that cannot be run here.

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <vector>

#include "decoders/instructions/test_code.h"
#include "decoders/stacks/chain.h"
#include "decoders/stacks/eh_frame.h"
#include "decoders/stacks/go_table.h"
#include "decoders/stacks/unwinder.h"

namespace memd::stacks {
namespace {

using instructions::FromHex;
using ::testing::ElementsAre, ::testing::IsEmpty;
using Kind = FrameRule::Kind;

Bytes BytesOfWords(const std::vector<uint64_t>& words) {
  return {reinterpret_cast<const uint8_t*>(words.data()), words.size() * sizeof(uint64_t)};
}

auto Reading(const std::vector<uint8_t>& file) {
  return [&file](uint64_t address, std::span<uint8_t> bytes) {
    const size_t size = address < file.size() ? std::min(bytes.size(), file.size() - address) : 0;
    std::copy_n(file.data() + (size == 0 ? 0 : address), size, bytes.begin());
    return size;
  };
}

// The rule `offset` bytes into a function. `common` goes from the code factor to the end of the common entry.
FrameRule RuleOf(Architecture architecture, const std::string& common, const std::string& own, uint64_t offset) {
  std::vector<uint8_t> file = FromHex("00000000 00000000 01 7a5200" + common);
  const size_t description = file.size();
  file[0] = description - 4;
  std::ranges::copy(FromHex("00000000 00000000 00000000 00010000 00" + own), std::back_inserter(file));
  file[description] = file.size() - description - 4;
  file[description + 4] = description + 4;
  return EhFrameRule(architecture, Reading(file), description, 0x1000, 0x1000 + offset);
}

// paciasp; stp x29, x30, [sp, #-32]!; mov x29, sp; ...; ldp x29, x30, [sp], #32; autiasp; ret.
FrameRule Arm64Rule(uint64_t offset) {
  return RuleOf(Architecture::kArm64, "04 78 1e 01 1b 0c1f00", "41 2d 41 0e20 9d04 9e03 48 de dd 0e00", offset);
}

// A thread whose stack is at kTop, in a process that has code below kCodeEnd.
struct Thread {
  static constexpr uint64_t kTop = 0x7000'0000, kCodeEnd = 0x10000;

  StackEnd Unwind(Architecture architecture, bool from_kernel = false) {
    const uint64_t mask = SampledRegisterMask(architecture);
    std::vector<uint64_t> values;
    for (int position = 0; position < 64; ++position) {
      if ((mask & Bit(position)) != 0) values.push_back(registers[position]);
    }
    const auto find_rule = [&](uint64_t address) -> std::optional<FrameRule> {
      if (address >= kCodeEnd) return std::nullopt;
      return rules.contains(address) ? rules[address] : FrameRule{.kind = Kind::kFramePointer};
    };
    callers.clear();
    return stacks::Unwind({.registers = BytesOfWords(values), .register_mask = mask, .memory = BytesOfWords(stack)},
                          from_kernel, find_rule, callers);
  }

  std::map<int, uint64_t> registers;  // By perf's numbers.
  std::vector<uint64_t> stack;
  std::map<uint64_t, FrameRule> rules = {{0x8FFF, {.kind = Kind::kOutermost}}};
  std::vector<uint64_t> callers;
};

TEST(UnwindTest, Arm64HasTheReturnAddressInARegisterUntilItIsSaved) {
  constexpr uint64_t kSignature = uint64_t{0x2A} << 48;
  Thread thread;
  thread.stack = {0, 0x9000 | kSignature, 0, 0};
  thread.rules[0x1FFF] = Arm64Rule(16);
  for (const uint64_t offset : {0, 4, 40}) {
    thread.registers = {{30, 0x2000 | kSignature}, {31, Thread::kTop}, {32, 0x1000 + offset}};
    thread.rules[0x1000 + offset] = Arm64Rule(offset);
    EXPECT_EQ(thread.Unwind(Architecture::kArm64), StackEnd::kComplete) << offset;
    EXPECT_THAT(thread.callers, ElementsAre(0x1FFF, 0x8FFF)) << offset;
  }
  thread.registers[32] = 0x1008;
  thread.rules[0x1008] = Arm64Rule(8);
  EXPECT_EQ(thread.Unwind(Architecture::kArm64, /*from_kernel=*/true), StackEnd::kComplete);
  EXPECT_THAT(thread.callers, ElementsAre(0x1008, 0x8FFF));
}

TEST(UnwindTest, Arm64FindsATablesFrameAgainAfterJitCode) {
  Thread thread;
  // The JIT frame has two more words above its record, which nothing tells of.
  thread.stack = {Thread::kTop + 32, 0x2000, 7, 7, 0, 0x9000, 0, 0};
  thread.registers = {{29, Thread::kTop}, {31, Thread::kTop}, {32, 0x5000}};
  thread.rules[0x1FFF] = Arm64Rule(16);
  EXPECT_EQ(thread.Unwind(Architecture::kArm64), StackEnd::kComplete);
  EXPECT_THAT(thread.callers, ElementsAre(0x1FFF, 0x8FFF));
  thread.registers[30] = 0xF000;  // It was called from there, and has made no frame.
  EXPECT_EQ(thread.Unwind(Architecture::kArm64), StackEnd::kCut);
  EXPECT_THAT(thread.callers, IsEmpty());
}

TEST(UnwindTest, PowerFollowsTheLinkRegisterThroughR0) {
  // mflr r0; std r0, 16(r1); stdu r1, -32(r1).
  const auto rule = [](uint64_t offset) {
    return RuleOf(Architecture::kPower, "04 78 41 01 1b 0c0100", "41 094100 42 0e20 11417e", offset);
  };
  Thread thread;
  thread.stack = {0, 0, 0, 0, 0, 0, 0x9000};
  for (const auto& [offset, position] : {std::pair(0, 36), {4, 0}, {12, 5}}) {
    thread.registers = {{position, 0x9000}, {1, Thread::kTop}, {32, 0x1000}};
    thread.rules[0x1000] = rule(offset);
    EXPECT_EQ(thread.Unwind(Architecture::kPower), StackEnd::kComplete) << offset;
    EXPECT_THAT(thread.callers, ElementsAre(0x8FFF));
  }
}

TEST(UnwindTest, FramePointersGiveNoWordThatIsNotCodeAndSkipNoCaller) {
  constexpr uint64_t kSecret = 0x5EC2E7'5EC2E7;
  Thread thread;
  thread.stack = {kSecret, Thread::kTop + 24, 0x2000, Thread::kTop + 8, kSecret};
  thread.registers = {{6, Thread::kTop + 8}, {7, Thread::kTop}, {8, 0x5000}};
  EXPECT_EQ(thread.Unwind(Architecture::kX86), StackEnd::kCut);
  EXPECT_THAT(thread.callers, ElementsAre(0x1FFF));
  thread.stack[4] = 0x3000;  // Its saved frame pointer leads back down.
  EXPECT_EQ(thread.Unwind(Architecture::kX86), StackEnd::kCut);
  EXPECT_THAT(thread.callers, ElementsAre(0x1FFF, 0x2FFF));
  thread.stack[0] = 0x4000;  // The function has just been called, so the frame pointer is its caller's.
  EXPECT_EQ(thread.Unwind(Architecture::kX86), StackEnd::kCut);
  EXPECT_THAT(thread.callers, IsEmpty());
}

TEST(UnwindTest, EndlessRecursionIsCutAtTheLimit) {
  Thread thread;
  thread.stack.assign(1000, 0x1001);
  thread.registers = {{7, Thread::kTop}, {8, 0x1000}};
  thread.rules[0x1000] = RuleOf(Architecture::kX86, "01 78 10 01 1b 0c0708 9001", "", 0);
  EXPECT_EQ(thread.Unwind(Architecture::kX86), StackEnd::kCut);
  EXPECT_EQ(thread.callers.size(), kMaxCallers);
}

TEST(EhFrameTest, WhatCannotBeFollowedIsUnknown) {
  const auto kind = [](const char* own) {
    return RuleOf(Architecture::kX86, "01 78 10 01 1b 0c0708 9001", own, 0).kind;
  };
  EXPECT_EQ(kind("0710"), Kind::kOutermost);
  EXPECT_EQ(kind("0b"), Kind::kUnknown);         // No state was remembered.
  EXPECT_EQ(kind("3f"), Kind::kUnknown);         // A vendor's instruction.
  EXPECT_EQ(kind("0f02 922e"), Kind::kUnknown);  // The frame's size depends on SVE's vector length.
}

TEST(GoTableTest, GivesFrameSizesAndTheOutermostFunction) {
  std::vector<uint8_t> file = FromHex("f1ffffff 0000 01 08");
  std::ranges::copy(BytesOfWords({2, 0, 0x1000, 0, 0, 0, 72, 80}), std::back_inserter(file));
  // From the second byte on: no frame for 4 bytes, then 40 bytes for 20, then none again.
  std::ranges::copy(FromHex("00 0204 5014 4f08 00  00000000 18000000 20000000 44000000 30000000 00000000"),
                    std::back_inserter(file));
  for (const uint8_t flags : {0, 1}) {
    file.resize(file.size() + 44);
    file.end()[16 - 44] = 1;
    file.end()[41 - 44] = flags;
  }
  const GoTable table = GoTable::Open(Reading(file), 0, 0).value();
  const auto rule = [&](uint64_t address) { return table.RuleAt(Architecture::kX86, Reading(file), address); };
  EXPECT_EQ(rule(0x1003).value().offset, 8);
  EXPECT_EQ(rule(0x1004).value().offset, 48);
  EXPECT_EQ(rule(0x1018).value().offset, 8);
  EXPECT_EQ(rule(0x1020).value().kind, Kind::kOutermost);
  EXPECT_FALSE(rule(0x1030) || rule(0xFFF));
}

TEST(ChainTest, HasAPartForEachContextAndBranchRecordsComeFirst) {
  constexpr uint64_t kKernel = 0xFFFF'8000'0000'0000;
  const std::vector<uint64_t> chain = {-uint64_t{128}, kKernel + 1, kKernel + 16, -uint64_t{512},
                                       0x100,          0x200,       kKernel + 9};
  const std::vector<uint64_t> calls = {0x300, 0, 0, 0x400, 0, 0};
  RawStack stack{.chain = BytesOfWords(chain)};
  std::vector<uint64_t> callers;
  AppendKernelCallers(stack, callers);
  AppendUserCallers(stack, /*from_kernel=*/true, callers);
  EXPECT_THAT(callers, ElementsAre(kKernel + 15, 0x100, 0x1FF, 0));
  callers.clear();
  stack.calls = BytesOfWords(calls);
  AppendUserCallers(stack, /*from_kernel=*/false, callers);
  EXPECT_THAT(callers, ElementsAre(0x300, 0x400));
}

}  // namespace
}  // namespace memd::stacks

#include "decoders/instructions/x86.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "decoders/instructions/fields.h"
#include "decoders/instructions/x86_encoding.h"
#include "decoders/instructions/x86_execute.h"

namespace memd::instructions {
namespace {

constexpr Flow FlowOf(const X86Encoding& in) {
  if (in.IsConditionalJump()) return Flow::kConditional;
  if (in.IsNop()) return Flow::kPadding;
  if (in.map == X86Encoding::kMap0F && in.opcode == 0x0B) return Flow::kStop;  // ud2
  if (in.map != X86Encoding::kOneByteMap) return Flow::kNext;
  // clang-format off
  switch (in.opcode) {
    case 0xE0: case 0xE1: case 0xE2: case 0xE3:  // loop, jrcxz
      return Flow::kConditional;
    case 0xE8:
      return Flow::kCall;
    case 0xE9: case 0xEB:
      return Flow::kJump;
    case 0xC2: case 0xC3: case 0xCA: case 0xCB: case 0xCF:  // ret, iret
    case 0xCC: case 0xF4:                                   // int3, hlt
      return Flow::kStop;
    case 0xFF:  // Extensions 2 and 3 are calls, and 4 and 5 jumps.
      if (in.extension() / 2 == 1) return Flow::kCall;
      return in.extension() / 2 == 2 ? Flow::kIndirectJump : Flow::kNext;
    default:
      return Flow::kNext;
  }
  // clang-format on
}

struct PlainFlow {
  Flow flow;
  bool needs_parsing;  // More than the opcode matters.
};

// By map and opcode, for a plain instruction.
constexpr auto kPlainFlows = [] {
  std::array<std::array<PlainFlow, 256>, 2> flows{};
  for (const uint8_t map : {X86Encoding::kOneByteMap, X86Encoding::kMap0F}) {
    for (int opcode = 0; opcode < 256; ++opcode) {
      flows[map][opcode].flow = FlowOf({.map = map, .opcode = static_cast<uint8_t>(opcode)});
    }
  }
  for (const int opcode : {0x00, 0x90, 0xFF}) flows[X86Encoding::kOneByteMap][opcode].needs_parsing = true;
  flows[X86Encoding::kMap0F][0x1E].needs_parsing = true;
  return flows;
}();

// Two bytes of zeros are `add [rax], al`. Compilers have no use for that, while the data between JIT code is full of
// it.
bool IsZeros(const X86Encoding& in) {
  return in.map == X86Encoding::kOneByteMap && in.opcode == 0 && in.has_memory_operand && in.reg == 0 && in.base == 0 &&
         in.index == X86Encoding::kNoRegister && in.displacement == 0;
}

class X86 : public InstructionSet {
 public:
  explicit X86(std::unique_ptr<Capstone> capstone) : capstone_(std::move(capstone)) {}

  uint32_t alignment() const override { return 1; }

  std::optional<SampledAt> Locate(int reg) const override {
    // A sample has rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip and the flags, and then r8 to r15.
    static constexpr std::array<uint8_t, 16> kIndexes = {0, 2, 3, 1, 7, 6, 4, 5, 10, 11, 12, 13, 14, 15, 16, 17};
    constexpr uint8_t kFlagsIndex = 9;
    // The bits of ZF, CF, SF, OF and DF.
    static constexpr std::array<uint8_t, 5> kFlagBits = {6, 0, 7, 11, 10};
    if (reg < std::ssize(kIndexes)) return SampledAt{kIndexes[reg]};
    if (reg >= kZeroFlag && reg <= kDirectionFlag) return SampledAt{kFlagsIndex, true, kFlagBits[reg - kZeroFlag]};
    return std::nullopt;
  }

  Outline Scan(Bytes code) const override {
    const PlainX86 plain = MeasurePlainX86(code);
    if (const auto [flow, needs_parsing] = kPlainFlows[plain.map][plain.opcode]; !needs_parsing && plain.bytes != 0) {
      if (!HasTarget(flow)) return {plain.bytes, flow};
      const auto immediate = Load<uint32_t>(&code[plain.bytes - plain.immediate_bytes], std::endian::little);
      return {plain.bytes, flow, plain.bytes + SignExtended(immediate, 8 * plain.immediate_bytes)};
    }
    const X86Encoding in = ParseX86(code);
    if (IsZeros(in)) return {};
    const Flow flow = FlowOf(in);
    const bool is_repeated = in.IsString() && in.prefix >= X86Encoding::Prefix::kF3;
    return {in.bytes, is_repeated ? Flow::kRepeat : flow, HasTarget(flow) ? in.bytes + in.immediate : 0};
  }

  // Position-independent code takes a table's address with `lea`, often long before the jump, and the entries count
  // from there. Other code has whole addresses in its tables, and so does a computed `goto`.
  std::vector<JumpTable> FindJumpTables(Bytes function, uint64_t address) const override {
    constexpr uint8_t kLea = 0x8D, kMov = 0x8B, kWholeAddress = sizeof(uint64_t);
    constexpr int kMinBytes = 7;  // Of an instruction that holds an address.
    std::vector<JumpTable> tables;
    for (size_t offset = 0; offset < function.size();) {
      const Bytes code = function.subspan(offset);
      const int bytes = Scan(code).bytes;
      offset += std::max(bytes, 1);
      if (bytes < kMinBytes) continue;
      const X86Encoding in = ParseX86(code);
      if (in.map != X86Encoding::kOneByteMap) continue;
      if (in.opcode == kLea && in.is_ip_relative) {
        const uint64_t table = address + offset + in.displacement;
        tables.push_back({.address = table, .base = table});
        tables.push_back({.address = table, .entry_bytes = kWholeAddress});
      } else if ((in.opcode == kMov || FlowOf(in) == Flow::kIndirectJump) && in.base == X86Encoding::kNoRegister &&
                 1 << in.index_shift == kWholeAddress) {
        tables.push_back({.address = static_cast<uint64_t>(in.displacement), .entry_bytes = kWholeAddress});
      }
    }
    return tables;
  }

  Effect Execute(Bytes instruction, Value ip, MachineState& state) override {
    return ExecuteX86(*capstone_, instruction, ip, state);
  }

 private:
  const std::unique_ptr<Capstone> capstone_;
};

}  // namespace

std::unique_ptr<InstructionSet> MakeX86(std::unique_ptr<Capstone> capstone) {
  return std::make_unique<X86>(std::move(capstone));
}

}  // namespace memd::instructions

#include "decoders/instructions/x86_operands.h"

#include <array>
#include <span>

#include "base/bits.h"

namespace memd::instructions {
namespace {

// The names of each general register and its parts. The fifth is the second byte, where that has a name.
constexpr int kSecondByte = 4;
constexpr x86_reg kNames[16][kSecondByte + 1] = {{X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
                                                 {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
                                                 {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
                                                 {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
                                                 {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
                                                 {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
                                                 {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
                                                 {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
                                                 {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B},
                                                 {X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B},
                                                 {X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B},
                                                 {X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B},
                                                 {X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B},
                                                 {X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B},
                                                 {X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B},
                                                 {X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B}};

struct Part {
  int8_t reg = X86Encoding::kNoRegister;
  uint8_t shift = 0;
};

constexpr auto kParts = [] {
  std::array<Part, X86_REG_ENDING> parts{};
  // With optimization, g++ 12 makes zeros of the elements that are never assigned, and 0 is rax.
  parts.fill({X86Encoding::kNoRegister, 0});
  for (int reg = 0; reg < 16; ++reg) {
    for (int name = 0; name <= kSecondByte; ++name) {
      parts[kNames[reg][name]] = {static_cast<int8_t>(reg), static_cast<uint8_t>(name == kSecondByte ? 8 : 0)};
    }
  }
  parts[X86_REG_INVALID] = {};
  return parts;
}();

Part PartOf(unsigned name) { return name < kParts.size() ? kParts[name] : Part{}; }
Part PartOf(const cs_x86_op& operand) { return operand.type == X86_OP_REG ? PartOf(operand.reg) : Part{}; }

}  // namespace

Value EffectiveAddress(const X86Encoding& encoding, Value ip, MachineState& state, int displacement_scale) {
  std::optional<Value> sum;
  if (encoding.is_ip_relative) sum = ip + encoding.bytes;
  if (encoding.base != X86Encoding::kNoRegister) sum = state.Get(encoding.base);
  if (encoding.index != X86Encoding::kNoRegister) {
    const Value scaled = state.Get(encoding.index) << encoding.index_shift;
    sum = sum ? *sum + scaled : scaled;
  }
  const int64_t displacement = encoding.displacement * (encoding.has_short_displacement ? displacement_scale : 1);
  return ZeroExtend(sum ? *sum + displacement : state.Constant(displacement), encoding.has_short_address ? 4 : 8);
}

MemoryAccess AccessInSegment(const X86Encoding& encoding, AccessKind kind, Value address) {
  kind.is_thread_relative = encoding.segment == X86Encoding::Segment::kFs;
  return {kind, encoding.segment == X86Encoding::Segment::kGs ? address.owner->Unknown() : address};
}

std::optional<int> X86Operands::FindMemory() const {
  for (int operand = 0; operand < count(); ++operand) {
    if (detail_.x86.operands[operand].type == X86_OP_MEM) return operand;
  }
  return std::nullopt;
}

Value X86Operands::Read(int operand) {
  if (operand >= count()) return state_.Unknown();
  const cs_x86_op& it = detail_.x86.operands[operand];
  if (it.type == X86_OP_IMM) return state_.Constant(it.imm);
  if (it.type == X86_OP_MEM) return state_.Load(address_, it.size);
  const Part part = PartOf(it);
  return part.reg == X86Encoding::kNoRegister ? state_.Unknown() : state_.Get(part.reg) >> part.shift;
}

void X86Operands::Write(int operand, Value value) {
  const Part part = operand < count() ? PartOf(detail_.x86.operands[operand]) : Part{};
  if (part.reg == X86Encoding::kNoRegister) return;
  value = ZeroExtend(value, bytes(operand));
  // A write of 4 bytes clears the rest of the register, and a smaller one keeps it.
  if (bytes(operand) < 4) {
    value = (state_.Get(part.reg) & ~(LowBits(8 * bytes(operand)) << part.shift)) | (value << part.shift);
  }
  state_.Set(part.reg, value);
}

void X86Operands::ClobberRegisters() {
  const auto clobber = [&](Part part) {
    if (part.reg != X86Encoding::kNoRegister) state_.Clobber(part.reg);
  };
  for (const cs_x86_op& operand : std::span(detail_.x86.operands, count())) clobber(PartOf(operand));
  for (const uint16_t name : std::span(detail_.regs_write, detail_.regs_write_count)) clobber(PartOf(name));
}

}  // namespace memd::instructions

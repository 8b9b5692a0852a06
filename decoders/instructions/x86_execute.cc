#include "decoders/instructions/x86_execute.h"

#include <bit>
#include <optional>

#include "decoders/instructions/x86_encoding.h"
#include "decoders/instructions/x86_operands.h"
#include "decoders/instructions/x86_vector.h"

namespace memd::instructions {
namespace {

constexpr uint16_t kStackSlotBytes = 8;

Effect NotUnderstood(MachineState& state) {
  state.ClobberAll();
  return {.is_understood = false};
}

Effect ExecuteVector(const X86Encoding& in, Value ip, MachineState& state) {
  const VectorForm form = DescribeVectorInstruction(in);
  if (!form.is_known) return NotUnderstood(state);
  Effect effect;
  if (in.has_memory_operand) {
    const AccessKind kind{
        .op = form.is_store ? Op::kStore : Op::kLoad, .bytes = form.bytes, .is_masked = form.is_masked};
    effect.accesses.push_back(AccessInSegment(
        in, kind, form.has_vector_index ? state.Unknown() : EffectiveAddress(in, ip, state, form.displacement_scale)));
  }
  if (form.has_scalar_result) {
    if (effect.accesses.empty() || !form.is_store) state.Clobber(in.reg);
    if (!in.has_memory_operand) state.Clobber(in.base);
    state.ClobberFlags();
  }
  return effect;
}

Effect ExecuteString(const X86Encoding& in, MachineState& state) {
  constexpr int kMove = 0xA4, kCompare = 0xA6, kStore = 0xAA, kLoad = 0xAC, kScan = 0xAE;
  if (in.has_short_address) return NotUnderstood(state);
  const int operation = in.opcode & ~1;
  uint16_t bytes = in.has_short_operand ? 2 : 4;
  if (in.is_wide) bytes = 8;
  if (in.opcode == operation) bytes = 1;
  const bool is_repeated = in.prefix == X86Encoding::Prefix::kF3 || in.prefix == X86Encoding::Prefix::kF2;
  const bool compares = operation == kCompare || operation == kScan;
  const Value step = state.Constant(bytes) - state.Get(kDirectionFlag) * (2 * bytes);
  Value count = state.Constant(1);
  if (is_repeated) count = compares ? state.Unknown() : state.Get(kRcx);

  Effect effect;
  const auto advance = [&](int reg, Op op) {
    const Value first = state.Get(reg);
    state.Set(reg, first + step * count);
    const AccessKind kind{.op = op, .bytes = bytes, .is_repeated = is_repeated};
    MemoryAccess access{kind, is_repeated ? state.Get(reg) - step : first};
    if (reg == kRsi) access = AccessInSegment(in, kind, access.address);
    if (is_repeated) {
      access.happens = Not(IsZero(state.Get(kRcx)));
      access.first_address = AccessInSegment(in, kind, first).address;
    }
    effect.accesses.push_back(access);
  };
  if (operation != kStore && operation != kScan) advance(kRsi, Op::kLoad);
  if (operation != kLoad) advance(kRdi, operation == kMove || operation == kStore ? Op::kStore : Op::kLoad);
  if (is_repeated) state.Set(kRcx, state.Get(kRcx) - count);
  if (operation == kLoad) state.Clobber(kRax);
  if (compares) state.ClobberFlags();
  return effect;
}

// The low four bits of a conditional branch's opcode choose a condition, and the lowest inverts it.
Value Condition(uint8_t opcode, MachineState& state) {
  const auto condition = [&] {
    switch (opcode % 16 / 2) {
      case 0:
        return state.Get(kOverflowFlag);
      case 1:
        return state.Get(kBelowFlag);
      case 2:
        return state.Get(kZeroFlag);
      case 3:
        return state.IsBelowOrEqual();
      case 4:
        return state.Get(kNegativeFlag);
      case 6:
        return state.IsLess();
      case 7:
        return state.IsLessOrEqual();
      default:  // Parity.
        return state.Unknown();
    }
  };
  return condition() ^ (opcode % 2);
}

// What an instruction does with its memory operand. Capstone's own flags for that are often wrong, so this goes by the
// rule that the first operand is written, and lists the exceptions.
Op MemoryOp(const X86Encoding& in, unsigned id, int operand) {
  // clang-format off
  switch (id) {
    case X86_INS_LEA: case X86_INS_NOP:
      return Op::kOther;
    case X86_INS_PREFETCH: case X86_INS_PREFETCHW: case X86_INS_PREFETCHNTA:
    case X86_INS_PREFETCHT0: case X86_INS_PREFETCHT1: case X86_INS_PREFETCHT2:
      return Op::kPrefetch;
    case X86_INS_CLFLUSH: case X86_INS_CLFLUSHOPT: case X86_INS_CLWB:
      return Op::kOther;
    case X86_INS_CMP: case X86_INS_TEST: case X86_INS_BT:
    case X86_INS_PUSH: case X86_INS_CALL: case X86_INS_JMP: case X86_INS_LCALL: case X86_INS_LJMP:
    case X86_INS_MUL: case X86_INS_IMUL: case X86_INS_DIV: case X86_INS_IDIV:
    case X86_INS_LDMXCSR: case X86_INS_FXRSTOR: case X86_INS_FXRSTOR64: case X86_INS_XRSTOR: case X86_INS_XRSTOR64:
    case X86_INS_VERR: case X86_INS_VERW:
      return Op::kLoad;
    case X86_INS_FST: case X86_INS_FSTP: case X86_INS_FIST: case X86_INS_FISTP: case X86_INS_FISTTP: case X86_INS_FBSTP:
    case X86_INS_FNSTCW: case X86_INS_FNSTSW: case X86_INS_FNSTENV: case X86_INS_FNSAVE:
      return Op::kStore;
    default:
      break;
  }
  // clang-format on
  const bool is_x87 = in.map == X86Encoding::kOneByteMap && in.opcode >= 0xD8 && in.opcode <= 0xDF;
  // With the W bit, Capstone takes the load `movq xmm, m64` for the store that has its opcode.
  const bool is_movq_load = in.map == X86Encoding::kMap0F && in.opcode == 0x7E && in.prefix == X86Encoding::Prefix::kF3;
  return operand == 0 && !is_x87 && !is_movq_load ? Op::kStore : Op::kLoad;
}

// Capstone's size of the memory operand, where that is right.
uint16_t MemoryBytes(const X86Encoding& in, unsigned id, int listed) {
  // clang-format off
  switch (id) {
    case X86_INS_FNSTSW:
      return 2;
    case X86_INS_COMISS:
      return 4;
    case X86_INS_COMISD:
      return 8;
    case X86_INS_PUNPCKLBW: case X86_INS_PUNPCKLWD: case X86_INS_PUNPCKLDQ:
      return in.has_short_operand ? 16 : 4;
    // Saved state, whose size depends on the processor.
    case X86_INS_FXSAVE: case X86_INS_FXSAVE64: case X86_INS_FXRSTOR: case X86_INS_FXRSTOR64:
    case X86_INS_XSAVE: case X86_INS_XSAVE64: case X86_INS_XSAVEC: case X86_INS_XSAVEC64:
    case X86_INS_XSAVEOPT: case X86_INS_XSAVEOPT64: case X86_INS_XRSTOR: case X86_INS_XRSTOR64:
    case X86_INS_FNSTENV: case X86_INS_FLDENV: case X86_INS_FNSAVE: case X86_INS_FRSTOR:
      return 0;
    default:
      return static_cast<uint16_t>(listed);
  }
  // clang-format on
}

// One instruction that Capstone knows.
class Execution {
 public:
  Execution(const X86Encoding& in, const cs_insn& instruction, Value ip, MachineState& state)
      : in_(in),
        id_(instruction.id),
        ip_(ip),
        address_(in.has_memory_operand ? EffectiveAddress(in, ip, state) : state.Unknown()),
        operands_(instruction, address_, state),
        state_(state) {}

  Effect Run() {
    NoteMemoryOperand();
    if (!MoveStack() && !ComputeInteger() && !MoveConditionally()) Forget();
    return effect_;
  }

 private:
  void NoteMemoryOperand() {
    const std::optional<int> operand = operands_.FindMemory();
    // 0F 18 to 0F 1F are hints, of which only the prefetches touch memory.
    const bool is_hint = in_.map == X86Encoding::kMap0F && in_.opcode > 0x18 && in_.opcode <= 0x1F;
    if (!operand || is_hint) return;
    AccessKind kind{.op = MemoryOp(in_, id_, *operand), .bytes = MemoryBytes(in_, id_, operands_.bytes(*operand))};
    if (kind.op == Op::kOther) return;
    if (in_.has_lock || id_ == X86_INS_XCHG) {
      kind.op = Op::kLoad;
      kind.is_locked = true;
    }
    Value address = address_;
    const bool tests_bit = id_ == X86_INS_BT || id_ == X86_INS_BTS || id_ == X86_INS_BTR || id_ == X86_INS_BTC;
    if (tests_bit && operands_.IsRegister(1)) {  // The bit's number may lead to another word.
      const Value bit = SignExtend(operands_.Read(1), kind.bytes);
      address = address + Apply(Operator::kShiftRightSigned, bit, std::countr_zero(8U * kind.bytes)) * kind.bytes;
    }
    if (id_ == X86_INS_POP && in_.base == kRsp) address = address + kind.bytes;  // It pops first.
    effect_.accesses.push_back(AccessInSegment(in_, kind, address));
    // Neither Intel nor AMD fuses a comparison of memory with a constant, or one that is relative to rip.
    effect_.fuses_with_branch = !in_.is_ip_relative && in_.immediate_bytes == 0 &&
                                (id_ == X86_INS_CMP || id_ == X86_INS_TEST ||
                                 (*operand == 1 && (id_ == X86_INS_ADD || id_ == X86_INS_SUB || id_ == X86_INS_AND)));
  }

  void Push(uint16_t bytes) {
    state_.Set(kRsp, state_.Get(kRsp) - bytes);
    effect_.accesses.push_back({{.op = Op::kStore, .bytes = bytes}, state_.Get(kRsp)});
  }

  Value Pop(uint16_t bytes) {
    const Value top = state_.Get(kRsp);
    effect_.accesses.push_back({{.op = Op::kLoad, .bytes = bytes}, top});
    state_.Set(kRsp, top + bytes);
    return state_.Load(top, bytes);
  }

  // These three return whether the instruction is theirs.
  bool MoveStack() {
    const uint16_t bytes = in_.has_short_operand && !in_.is_wide ? 2 : kStackSlotBytes;
    switch (id_) {
      case X86_INS_PUSH:
      case X86_INS_PUSHFQ: {
        const Value pushed = operands_.Read(0);
        Push(bytes);
        effect_.accesses.back().stored = {pushed};
        return true;
      }
      case X86_INS_CALL:
        // Capstone decoded it as if it lay at address 0.
        effect_.callee = in_.immediate_bytes > 0 ? ip_ + operands_.Read(0) : operands_.Read(0);
        Push(kStackSlotBytes);
        return true;
      case X86_INS_POP:
        operands_.Write(0, Pop(bytes));
        return true;
      case X86_INS_POPFQ:
        Pop(bytes);
        state_.ClobberFlags();
        state_.Clobber(kDirectionFlag);
        return true;
      case X86_INS_RET:
        Pop(kStackSlotBytes);
        state_.Set(kRsp, state_.Get(kRsp) + static_cast<uint16_t>(in_.immediate));
        return true;
      case X86_INS_LEAVE:
        state_.Set(kRsp, state_.Get(kRbp));
        state_.Set(kRbp, bytes == kStackSlotBytes ? Pop(bytes) : state_.Unknown());
        if (bytes != kStackSlotBytes) effect_ = NotUnderstood(state_);
        return true;
      default:
        return false;
    }
  }

  bool ComputeInteger() {
    const int bytes = operands_.count() == 0 ? 0 : operands_.bytes(0);
    const auto both = [&](Operator op) {
      const Value left = operands_.Read(0);
      return Apply(op, left, operands_.Read(1));
    };
    const auto write = [&](Value result) {
      operands_.Write(0, result);
      return result;
    };
    // clang-format off
    switch (id_) {
      case X86_INS_NOP: case X86_INS_JMP:
        break;
      case X86_INS_MOV: case X86_INS_MOVABS:
        if (operands_.FindMemory() == 0 && !effect_.accesses.empty()) effect_.accesses[0].stored = {operands_.Read(1)};
        write(operands_.Read(1));
        break;
      case X86_INS_MOVZX: write(ZeroExtend(operands_.Read(1), operands_.bytes(1))); break;
      case X86_INS_MOVSX: case X86_INS_MOVSXD: write(SignExtend(operands_.Read(1), operands_.bytes(1))); break;
      case X86_INS_CDQE: state_.Set(kRax, SignExtend(state_.Get(kRax), 4)); break;
      case X86_INS_CDQ: case X86_INS_CQO: state_.Clobber(kRdx); break;
      case X86_INS_LEA: write(address_); break;
      case X86_INS_NOT: write(operands_.Read(0) ^ ~uint64_t{0}); break;
      case X86_INS_ADD: write(Add(operands_.Read(0), operands_.Read(1))); break;
      case X86_INS_SUB: write(Subtract(operands_.Read(0), operands_.Read(1))); break;
      case X86_INS_CMP: Subtract(operands_.Read(0), operands_.Read(1)); break;
      case X86_INS_NEG: write(Subtract(state_.Constant(0), operands_.Read(0))); break;
      case X86_INS_INC: case X86_INS_DEC:
        write(Add(operands_.Read(0), state_.Constant(id_ == X86_INS_INC ? 1 : ~uint64_t{0})));
        state_.Clobber(kBelowFlag);  // It keeps the old one.
        break;
      case X86_INS_AND: state_.SetFlagsByLogic(write(both(Operator::kAnd)), bytes); break;
      case X86_INS_OR: state_.SetFlagsByLogic(write(both(Operator::kOr)), bytes); break;
      case X86_INS_XOR: state_.SetFlagsByLogic(write(both(Operator::kXor)), bytes); break;
      case X86_INS_TEST: state_.SetFlagsByLogic(both(Operator::kAnd), bytes); break;
      case X86_INS_IMUL: {
        if (operands_.count() < 2) return false;
        const Value left = operands_.Read(operands_.count() - 2);
        write(left * operands_.Read(operands_.count() - 1));
        state_.ClobberFlags();
        break;
      }
      case X86_INS_SHL: case X86_INS_SAL: case X86_INS_SHLX: return Shift(Operator::kShiftLeft);
      case X86_INS_SHR: case X86_INS_SHRX: return Shift(Operator::kShiftRight);
      case X86_INS_SAR: case X86_INS_SARX: return Shift(Operator::kShiftRightSigned);
      default:
        return false;
    }
    // clang-format on
    return true;
  }

  bool MoveConditionally() {
    constexpr int kFirstOpcode = 0x40, kConditions = 16;
    if (in_.map != X86Encoding::kMap0F || in_.opcode < kFirstOpcode || in_.opcode >= kFirstOpcode + kConditions)
      return false;
    const int bytes = operands_.bytes(0);
    if (bytes >= 4)
      effect_.choice = {in_.reg, ZeroExtend(operands_.Read(0), bytes), ZeroExtend(operands_.Read(1), bytes)};
    state_.Clobber(in_.reg);
    return true;
  }

  // These two set the flags.
  Value Add(Value left, Value right) {
    state_.SetFlagsByAdding(left, right, operands_.bytes(0));
    return left + right;
  }

  Value Subtract(Value left, Value right) {
    state_.SetFlagsByComparing(left, right, operands_.bytes(0));
    return left - right;
  }

  bool Shift(Operator op) {
    if (operands_.count() < 2) return false;
    const int bytes = operands_.bytes(0);
    Value value = operands_.Read(operands_.count() - 2);
    if (op == Operator::kShiftRight) value = ZeroExtend(value, bytes);
    if (op == Operator::kShiftRightSigned) value = SignExtend(value, bytes);
    operands_.Write(0, Apply(op, value, operands_.Read(operands_.count() - 1) & (bytes == 8 ? 63 : 31)));
    state_.ClobberFlags();
    return true;
  }

  // Forgets all that any other instruction may change.
  void Forget() {
    // clang-format off
    switch (id_) {
      case X86_INS_XLATB: case X86_INS_MASKMOVQ: case X86_INS_MASKMOVDQU: case X86_INS_ENTER:
      case X86_INS_PUSHF: case X86_INS_POPF: case X86_INS_LCALL: case X86_INS_RETF: case X86_INS_RETFQ:
      case X86_INS_INSB: case X86_INS_INSW: case X86_INS_INSD: case X86_INS_OUTSB: case X86_INS_OUTSW: case X86_INS_OUTSD:
        effect_ = NotUnderstood(state_);
        return;
      case X86_INS_INT: case X86_INS_XBEGIN: case X86_INS_XABORT:
        return state_.ClobberAll();
      // These leave their source as it is.
      case X86_INS_MOVQ: case X86_INS_MOVD: case X86_INS_PINSRQ: case X86_INS_CVTSI2SD: case X86_INS_CVTSI2SS:
      case X86_INS_ADC: case X86_INS_SBB: case X86_INS_POPCNT: case X86_INS_TZCNT: case X86_INS_LZCNT:
      case X86_INS_BSF: case X86_INS_BSR:
        operands_.Write(0, state_.Unknown());
        return state_.ClobberFlags();
      case X86_INS_MUL: case X86_INS_IMUL: case X86_INS_DIV: case X86_INS_IDIV:
        state_.Clobber(kRax);
        state_.Clobber(kRdx);
        return state_.ClobberFlags();
      // Capstone does not list all the registers that these write.
      case X86_INS_CMPXCHG8B: case X86_INS_CMPXCHG16B:
        state_.Clobber(kRdx);
        [[fallthrough]];
      case X86_INS_CMPXCHG:
        state_.Clobber(kRax);
        break;
      case X86_INS_LOOP: case X86_INS_LOOPE: case X86_INS_LOOPNE:
      case X86_INS_PCMPESTRI: case X86_INS_PCMPISTRI: case X86_INS_VPCMPESTRI: case X86_INS_VPCMPISTRI:
        state_.Clobber(kRcx);
        break;
      default:
        if (operands_.count() == 0) return state_.ClobberAll();  // Such as syscall, cpuid and std.
    }
    // clang-format on
    operands_.ClobberRegisters();
    state_.ClobberFlags();
  }

  const X86Encoding& in_;
  const unsigned id_;
  const Value ip_;
  const Value address_;
  X86Operands operands_;
  MachineState& state_;
  Effect effect_;
};

}  // namespace

Effect ExecuteX86(Capstone& capstone, Bytes instruction, Value ip, MachineState& state) {
  const X86Encoding in = ParseX86(instruction);
  if (in.bytes == 0) return NotUnderstood(state);
  if (IsVectorInstruction(in)) return ExecuteVector(in, ip, state);
  if (in.IsString()) return ExecuteString(in, state);
  if (in.IsConditionalJump()) return {.is_taken = Condition(in.opcode, state)};
  if (in.IsNop()) return {};
  const cs_insn* decoded = capstone.Decode(instruction, 0);
  if (decoded == nullptr || decoded->size != in.bytes) return NotUnderstood(state);
  return Execution(in, *decoded, ip, state).Run();
}

}  // namespace memd::instructions

#include "decoders/instructions/arm64.h"

#include <algorithm>
#include <array>
#include <utility>

#include "decoders/instructions/arm64_memory.h"
#include "decoders/instructions/fields.h"

namespace memd::instructions {
namespace {

// Encodings, as in the index of Arm's architecture manual.
constexpr Word::Pattern kBranch = "0001 01", kCall = "1001 01", kBranchOnFlags = "0101 0100",
                        kBranchOnZero = "x011 010", kBranchOnBit = "x011 011", kBranchToRegister = "1101 011",
                        kNop = "1101 0101 0000 0011 0010 0000 0001 1111",
                        kBranchTargetMark = "1101 0101 0000 0011 0010 0100 xx01 1111", kBreakpoint = "1101 0100 001",
                        kUndefined = "0000 0000 0000 0000",
                        kZeroBlock = "1101 0101 0000 1011 0111 0100 001",  // dc zva
    kPcRelative = "xxx1 0000", kAddImmediate = "1001 0001 00",
                        kCompareImmediate = "x111 0001 00xx xxxx xxxx xxxx xxx1 1111",
                        kLoadIndexed = "xx11 1000 xx1x xxxx xxxx 10", kIntegerImmediate = "xxx1 00",
                        kIntegerRegister = "xxxx 101", kVectorArithmetic = "xxxx 111";

constexpr Word::Pattern kSelect = "x001 1010 100x xxxx xxxx 00";  // csel
constexpr Word::Pattern kConditionalCompare = "xx11 1010 010";
constexpr Word::Pattern kBarrier = "1101 0101 0000 0011 0011";
constexpr Word::Pattern kSignReturnAddress = "1101 0101 0000 0011 0010 0011";  // paciasp, autiasp and their kin
constexpr Word::Pattern kReadSystemRegister = "1101 0101 0011";
// The vector instructions that may write a general register: conversions and fmov, and then umov and smov.
constexpr Word::Pattern kConvertInteger = "x0x1 1110 xx1x xxxx 0000 00", kConvertFixedPoint = "x0x1 1110 xx0",
                        kCopyFromLane = "0x00 1110 000x xxxx 001x 11";

constexpr int kLinkRegister = 30;

// adrp counts in these.
constexpr uint64_t kPageBytes = 4096;

int64_t PcRelativeOffset(Word word) { return word.Signed(23, 5) * 4 + word.Field(30, 29); }
bool CountsPages(Word word) { return word.Has(31); }

Value Condition(int code, MachineState& state) {
  // Pairs of codes, of which the second is the inverse of the first.
  const auto first = [&] {
    switch (code / 2) {
      case 0:
        return state.Get(kZeroFlag);
      case 1:
        return Not(state.Get(kBelowFlag));
      case 2:
        return state.Get(kNegativeFlag);
      case 3:
        return state.Get(kOverflowFlag);
      case 4:
        return Not(state.IsBelowOrEqual());
      case 5:
        return Not(state.IsLess());
      default:
        return Not(state.IsLessOrEqual());
    }
  };
  constexpr int kAlways = 14;
  return code >= kAlways ? state.Constant(1) : first() ^ (code % 2);
}

// An integer instruction, by Capstone's operands.
class Arithmetic {
 public:
  Arithmetic(const cs_insn& instruction, Word word, MachineState& state)
      : id_(instruction.id), detail_(instruction.detail->arm64), bytes_(word.Has(31) ? 8 : 4), state_(state) {}

  // Returns false, and changes nothing, for one that it does not model.
  bool Run() {
    // clang-format off
    switch (id_) {
      case ARM64_INS_MOV: case ARM64_INS_MOVZ: return Write(Read(1));
      case ARM64_INS_ADD: return Combine(Operator::kAdd);
      case ARM64_INS_SUB: return Combine(Operator::kSubtract);
      case ARM64_INS_MUL: return Combine(Operator::kMultiply);
      case ARM64_INS_AND: return Combine(Operator::kAnd);
      case ARM64_INS_ORR: return Combine(Operator::kOr);
      case ARM64_INS_EOR: return Combine(Operator::kXor);
#if CS_API_MAJOR >= 5  // Earlier versions have no names of their own for these.
      case ARM64_INS_ADDS: return Combine(Operator::kAdd, true);
      case ARM64_INS_SUBS: return Combine(Operator::kSubtract, true);
      case ARM64_INS_ANDS: return Combine(Operator::kAnd, true);
#endif
      case ARM64_INS_MADD: return Write(Read(1) * Read(2) + Read(3));
      case ARM64_INS_MSUB: return Write(Read(3) - Read(1) * Read(2));
      case ARM64_INS_SMULL: return Write(SignExtend(Read(1), 4) * SignExtend(Read(2), 4));
      case ARM64_INS_UMULL: return Write(ZeroExtend(Read(1), 4) * ZeroExtend(Read(2), 4));
      case ARM64_INS_SMADDL: return Write(SignExtend(Read(1), 4) * SignExtend(Read(2), 4) + Read(3));
      case ARM64_INS_UMADDL: return Write(ZeroExtend(Read(1), 4) * ZeroExtend(Read(2), 4) + Read(3));
      case ARM64_INS_LSL: return Write(Read(1) << ShiftCount());
      case ARM64_INS_LSR: return Write(Read(1) >> ShiftCount());
      case ARM64_INS_ASR: return Write(Apply(Operator::kShiftRightSigned, SignExtend(Read(1), bytes_), ShiftCount()));
      case ARM64_INS_SXTW: return Write(SignExtend(Read(1), 4));
      case ARM64_INS_UBFX: return Write((Read(1) >> Read(2)) & ((state_.Constant(1) << Read(3)) - 1));
      case ARM64_INS_UBFIZ: return Write((Read(1) & ((state_.Constant(1) << Read(3)) - 1)) << Read(2));
      case ARM64_INS_SBFIZ: {
        const Value unused_bits = state_.Constant(64) - Read(3);
        return Write(Apply(Operator::kShiftRightSigned, Read(1) << unused_bits, unused_bits) << Read(2));
      }
      case ARM64_INS_CMP: SetFlags(Operator::kSubtract, Read(0), Read(1)); return true;
      case ARM64_INS_CMN: SetFlags(Operator::kAdd, Read(0), Read(1)); return true;
      case ARM64_INS_TST: SetFlags(Operator::kAnd, Read(0), Read(1)); return true;
      default: return false;
    }
    // clang-format on
  }

 private:
  // The zero register has no number.
  static std::optional<int> NumberOf(int name) {
    if (name >= ARM64_REG_X0 && name <= ARM64_REG_X28) return name - ARM64_REG_X0;
    if (name >= ARM64_REG_W0 && name <= ARM64_REG_W30) return name - ARM64_REG_W0;
    if (name == ARM64_REG_X29) return 29;
    if (name == ARM64_REG_X30) return 30;
    if (name == ARM64_REG_SP || name == ARM64_REG_WSP) return kArm64Register31;
    return std::nullopt;
  }

  Value Read(int operand) {
    if (operand >= detail_.op_count) return state_.Unknown();
    const cs_arm64_op& it = detail_.operands[operand];
    if (it.type != ARM64_OP_IMM && it.type != ARM64_OP_REG) return state_.Unknown();
    Value value = state_.Constant(it.type == ARM64_OP_IMM ? it.imm : 0);
    if (const std::optional<int> reg = it.type == ARM64_OP_REG ? NumberOf(it.reg) : std::nullopt) {
      value = ZeroExtend(state_.Get(*reg), bytes_);
    }
    // Each kind of extension has four sizes, from 1 to 8 bytes.
    if (it.ext >= ARM64_EXT_SXTB) {
      value = SignExtend(value, 1 << (it.ext - ARM64_EXT_SXTB));
    } else if (it.ext >= ARM64_EXT_UXTB) {
      value = ZeroExtend(value, 1 << (it.ext - ARM64_EXT_UXTB));
    }
    switch (it.shift.type) {
      case ARM64_SFT_INVALID:
        return value;
      case ARM64_SFT_LSL:
        return value << it.shift.value;
      case ARM64_SFT_LSR:
        return value >> it.shift.value;
      case ARM64_SFT_ASR:
        return Apply(Operator::kShiftRightSigned, SignExtend(value, bytes_), it.shift.value);
      default:
        return state_.Unknown();
    }
  }

  Value ShiftCount() { return Read(2) & (8 * bytes_ - 1); }

  bool Write(Value value) {
    if (const std::optional<int> reg = NumberOf(detail_.operands[0].reg)) state_.Set(*reg, ZeroExtend(value, bytes_));
    return true;
  }

  bool Combine(Operator op, bool sets_flags = false) {
    const Value left = Read(1), right = Read(2);
    if (sets_flags || detail_.update_flags) SetFlags(op, left, right);
    return Write(Apply(op, left, right));
  }

  void SetFlags(Operator op, Value left, Value right) {
    if (op == Operator::kSubtract) return state_.SetFlagsByComparing(left, right, bytes_);
    if (op == Operator::kAdd) {
      state_.SetFlagsByAdding(left, right, bytes_);
    } else {
      state_.SetFlagsByLogic(left & right, bytes_);
    }
    state_.Set(kBelowFlag, Not(state_.Get(kBelowFlag)));
  }

  const unsigned id_;
  const cs_arm64& detail_;
  const int bytes_;
  MachineState& state_;
};

class Arm64 : public InstructionSet {
 public:
  explicit Arm64(std::unique_ptr<Capstone> capstone) : capstone_(std::move(capstone)) {}

  uint32_t alignment() const override { return Word::kBytes; }
  uint64_t address_mask() const override { return LowBits(56); }  // A program may keep a tag in the top byte.

  std::optional<SampledAt> Locate(int reg) const override {
    return reg < kGeneralRegisters ? std::optional(SampledAt{static_cast<uint8_t>(reg)}) : std::nullopt;
  }

  Outline Scan(Bytes code) const override {
    if (code.size() < Word::kBytes) return {};
    const Word word(code);
    const auto leads = [](Flow flow, int64_t words = 0) { return Outline{Word::kBytes, flow, words * Word::kBytes}; };
    if (word.Is(kBranch)) return leads(Flow::kJump, word.Signed(25, 0));
    if (word.Is(kCall)) return leads(Flow::kCall);
    if (word.Is(kBranchOnFlags) || word.Is(kBranchOnZero)) return leads(Flow::kConditional, word.Signed(23, 5));
    if (word.Is(kBranchOnBit)) return leads(Flow::kConditional, word.Signed(18, 5));
    if (word.Is(kBranchToRegister)) {
      constexpr Flow kByOpc[] = {Flow::kIndirectJump, Flow::kCall, Flow::kStop, Flow::kStop};  // br, blr, ret
      return leads(kByOpc[word.Field(22, 21)]);
    }
    if (word.Is(kBreakpoint) || word.Is(kUndefined)) return leads(Flow::kStop);
    return leads(word.Is(kNop) ? Flow::kPadding : Flow::kNext);
  }

  // GCC and Clang compare the index with its limit, load an entry from a table that adrp and add lead to, and add it to
  // an address that adr gives. Entries of 1 or 2 bytes count instructions, and only GCC's are signed.
  std::vector<JumpTable> FindJumpTables(Bytes function, uint64_t address) const override {
    std::vector<JumpTable> tables;
    std::array<uint64_t, kGeneralRegisters> constants{};
    JumpTable table;
    for (size_t offset = 0; offset + Word::kBytes <= function.size(); offset += Word::kBytes) {
      const Word word(function.subspan(offset));
      const int rd = word.Field(4, 0), rn = word.Field(9, 5);
      if (word.Is(kPcRelative) && CountsPages(word)) {
        constants[rd] = (address + offset) / kPageBytes * kPageBytes + PcRelativeOffset(word) * kPageBytes;
      } else if (word.Is(kPcRelative)) {
        table.base = constants[rd] = address + offset + PcRelativeOffset(word);
      } else if (word.Is(kAddImmediate)) {
        constants[rd] = constants[rn] + word.Field(21, 10);
      } else if (word.Is(kCompareImmediate)) {
        table.entries = std::min<uint32_t>(word.Field(21, 10) + 1, JumpTable::kMaxEntries);
      } else if (word.Is(kLoadIndexed)) {
        table.address = constants[rn];
        table.entry_bytes = 1 << word.Field(31, 30);
      } else if (Scan(function.subspan(offset)).flow == Flow::kIndirectJump) {
        if (table.entry_bytes == sizeof(uint64_t)) {  // A computed `goto`.
          tables.push_back({.address = table.address, .entry_bytes = table.entry_bytes});
          continue;
        }
        for (const bool is_gcc : {true, false}) {
          const bool counts_bytes = !is_gcc && table.entry_bytes == 4;
          table.scale = counts_bytes ? 1 : Word::kBytes;
          table.is_signed = is_gcc || counts_bytes;
          tables.push_back(table);
        }
      }
    }
    return tables;
  }

  Effect Execute(Bytes instruction, Value ip, MachineState& state) override {
    const Word word(instruction);
    if (IsArm64MemoryInstruction(word)) return ExecuteArm64Memory(word, ip, state);
    const int rd = word.Field(4, 0);
    const Value rt = rd == kArm64Register31 ? state.Constant(0) : state.Get(rd);
    if (word.Is(kBranchOnFlags)) return {.is_taken = Condition(word.Field(3, 0), state)};
    // Bit 24 tells cbnz from cbz, and tbnz from tbz.
    if (word.Is(kBranchOnZero)) return {.is_taken = IsZero(ZeroExtend(rt, word.Has(31) ? 8 : 4)) ^ word.Has(24)};
    if (word.Is(kBranchOnBit)) {
      return {.is_taken = IsZero(rt & Bit(word.Field(31, 31) * 32 + word.Field(23, 19))) ^ word.Has(24)};
    }
    if (word.Is(kZeroBlock)) return {.accesses = {{{.op = Op::kStore}, rt}}};
    if (word.Is(kBranch) || word.Is(kNop) || word.Is(kBranchTargetMark) || word.Is(kBarrier)) return {};
    if (word.Is(kPcRelative) && rd != kArm64Register31) {
      state.Set(rd, CountsPages(word) ? (ip & ~(kPageBytes - 1)) + PcRelativeOffset(word) * kPageBytes
                                      : ip + PcRelativeOffset(word));
      return {};
    }
    if (Scan(instruction).flow == Flow::kCall) {
      const Value callee = word.Is(kCall) ? ip + word.Signed(25, 0) * Word::kBytes : state.Get(word.Field(9, 5));
      state.ClobberAll();
      return {.callee = callee};
    }
    if (word.Is(kSelect) && rd != kArm64Register31) return Select(word, state);
    const bool is_integer = word.Is(kIntegerImmediate) || word.Is(kIntegerRegister);
    const cs_insn* decoded = is_integer ? capstone_->Decode(instruction, 0) : nullptr;
    if (decoded == nullptr || !Arithmetic(*decoded, word, state).Run()) Forget(word, is_integer, state);
    return {};
  }

 private:
  static Effect Select(Word word, MachineState& state) {
    const auto read = [&](int reg) {
      return reg == kArm64Register31 ? state.Constant(0) : ZeroExtend(state.Get(reg), word.Has(31) ? 8 : 4);
    };
    const Choice choice{word.Field(4, 0), read(word.Field(9, 5)), read(word.Field(20, 16))};
    state.Clobber(choice.reg);
    return {.choice = choice};
  }

  // Forgets all that an instruction which is not modelled may change.
  static void Forget(Word word, bool is_integer, MachineState& state) {
    const int rd = word.Field(4, 0);
    if (word.Is(kSignReturnAddress)) {
      state.Clobber(kLinkRegister);
    } else if (word.Is(kVectorArithmetic)) {
      if (word.Is(kConvertInteger) || word.Is(kConvertFixedPoint) || word.Is(kCopyFromLane)) state.Clobber(rd);
    } else if (is_integer || word.Is(kReadSystemRegister)) {
      if (!word.Is(kConditionalCompare)) state.Clobber(rd);
    } else {
      state.ClobberAll();
    }
    state.ClobberFlags();
  }

  const std::unique_ptr<Capstone> capstone_;
};

}  // namespace

std::unique_ptr<InstructionSet> MakeArm64(std::unique_ptr<Capstone> capstone) {
  return std::make_unique<Arm64>(std::move(capstone));
}

}  // namespace memd::instructions

#include "decoders/stacks/eh_frame.h"

#include <algorithm>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "base/byte_reader.h"
#include "decoders/stacks/varint.h"

namespace memd::stacks {
namespace {

// Nine in ten entries are shorter than the first, and so take one read. The largest functions' take a few KiB.
constexpr size_t kUsualEntryBytes = 256, kMaxEntryBytes = 64 << 10;
using EntryBytes = absl::InlinedVector<uint8_t, kUsualEntryBytes>;
constexpr size_t kLengthBytes = 4;
// Compilers remember one state at a time.
constexpr size_t kMaxRememberedStates = 8;

// DW_CFA_*. The first three have an operand in their low six bits.
enum Instruction : uint8_t {
  kAdvanceShort = 0x40,
  kOffsetShort = 0x80,
  kRestoreShort = 0xC0,
  kNop = 0x00,
  kAdvance1 = 0x02,
  kAdvance2 = 0x03,
  kAdvance4 = 0x04,
  kOffset = 0x05,
  kRestore = 0x06,
  kUndefined = 0x07,
  kSameValue = 0x08,
  kRegister = 0x09,
  kRememberState = 0x0A,
  kRestoreState = 0x0B,
  kFrame = 0x0C,
  kFrameRegister = 0x0D,
  kFrameOffset = 0x0E,
  kFrameExpression = 0x0F,
  kExpression = 0x10,
  kOffsetSigned = 0x11,
  kFrameSigned = 0x12,
  kFrameOffsetSigned = 0x13,
  kValueOffset = 0x14,
  kValueOffsetSigned = 0x15,
  kValueExpression = 0x16,
  kToggleSignedAddress = 0x2D,  // arm64's pointer authentication.
  kArgumentsSize = 0x2E,
};
constexpr uint8_t kShortOperand = 0x3F;

// DW_OP_*.
enum Operation : uint8_t {
  kDereference = 0x06,
  kAnd = 0x1A,
  kPlus = 0x22,
  kPlusConstant = 0x23,
  kShiftLeft = 0x24,
  kAtLeast = 0x2A,
  kLiteral0 = 0x30,
  kLiteral31 = 0x4F,
  kRegister0 = 0x70,
  kRegister31 = 0x8F,
};
constexpr uint8_t kX86InstructionPointer = 16;
constexpr uint64_t kPowerLink = 65;

// What follows an entry's length. Empty if it cannot be read.
Bytes ReadEntry(ReadBinary read, uint64_t address, EntryBytes& buffer) {
  buffer.resize(kUsualEntryBytes);
  size_t size = read(address, buffer);
  const size_t wanted = kLengthBytes + Load<uint32_t>(buffer.data(), std::endian::little);
  if (wanted > size && wanted <= kMaxEntryBytes) {
    buffer.resize(wanted);
    size = read(address, buffer);
  }
  return wanted <= size ? Bytes(buffer).first(wanted).subspan(kLengthBytes) : Bytes();
}

// What the descriptions of many functions share.
struct CommonEntry {
  uint64_t code_factor = 0;
  uint64_t data_factor = 0;  // Negative, as a rule.
  uint64_t return_column = 0;
  bool is_signal = false;
  Bytes instructions;
};

std::optional<CommonEntry> ParseCommonEntry(Bytes bytes) {
  ByteReader in(bytes, std::endian::little);
  const uint32_t id = in.U32();
  const uint8_t version = in.U8();
  // Letters that announce extra fields. With 'z' first, those have a length, and can be skipped.
  if (id != 0 || in.U8() != 'z') return std::nullopt;
  CommonEntry entry;
  for (uint8_t letter = in.U8(); letter != 0; letter = in.U8()) entry.is_signal |= letter == 'S';
  entry.code_factor = ReadVarint(in);
  entry.data_factor = ReadVarint(in, /*is_signed=*/true);
  entry.return_column = version == 1 ? in.U8() : ReadVarint(in);
  in.Take(ReadVarint(in));
  entry.instructions = in.rest();
  return in.ok() ? std::optional(entry) : std::nullopt;
}

// The value of an expression: `base` plus `offset`; or if it is indirect, the word there plus `indirect_offset`.
struct Term {
  uint8_t base = kNoRegister;
  uint64_t offset = 0;
  bool is_indirect = false;
  uint64_t indirect_offset = 0;

  void Add(uint64_t number) { (is_indirect ? indirect_offset : offset) += number; }
};

// Returns false for an operation that it does not know, or whose result would be no Term.
bool Apply(uint8_t operation, uint64_t right, Term& left) {
  const bool is_number = left.base == kNoRegister;
  if (operation == kPlus) {
    left.Add(right);
  } else if (is_number && operation == kAnd) {
    left.offset &= right;
  } else if (is_number && operation == kAtLeast) {
    left.offset = left.offset >= right ? 1 : 0;
  } else if (is_number && operation == kShiftLeft && right < 64) {
    left.offset <<= right;
  } else {
    return false;
  }
  return true;
}

// Follows the expressions that real programs have: those of the PLT, of signal frames and of realigned stacks.
std::optional<Term> Evaluate(Bytes expression, Architecture architecture, uint64_t address) {
  absl::InlinedVector<Term, 4> stack;
  ByteReader in(expression, std::endian::little);
  while (!in.rest().empty()) {
    const uint8_t operation = in.U8();
    if (operation >= kLiteral0 && operation <= kLiteral31) {
      stack.push_back({.offset = uint64_t{operation} - kLiteral0});
    } else if (operation >= kRegister0 && operation <= kRegister31) {
      const Term term{static_cast<uint8_t>(operation - kRegister0), ReadVarint(in, /*is_signed=*/true)};
      // The PLT asks only for the low bits of the instruction's address, which loading does not change.
      const bool is_address = architecture == Architecture::kX86 && term.base == kX86InstructionPointer;
      stack.push_back(is_address ? Term{.offset = address + term.offset} : term);
    } else if (stack.empty()) {
      return std::nullopt;
    } else if (operation == kPlusConstant) {
      stack.back().Add(ReadVarint(in));
    } else if (operation == kDereference) {
      if (stack.back().base == kNoRegister || std::exchange(stack.back().is_indirect, true)) return std::nullopt;
    } else {
      const Term right = stack.back();
      stack.pop_back();
      if (stack.empty() || right.base != kNoRegister || !Apply(operation, right.offset, stack.back()))
        return std::nullopt;
    }
  }
  return in.ok() && stack.size() == 1 && stack[0].base != kNoRegister ? std::optional(stack[0]) : std::nullopt;
}

// Runs a function's instructions up to one address, keeping track of the few registers that a FrameRule has.
class Interpreter {
 public:
  Interpreter(Architecture architecture, const CommonEntry& common, uint64_t function, uint64_t address)
      : architecture_(architecture), common_(common), address_(address), reached_(function) {}

  FrameRule Run(Bytes instructions) {
    if (!RunAll(common_.instructions)) return {};
    initial_ = rule_;
    if (!RunAll(instructions)) return {};
    if (rule_.return_address.kind == SavedValue::Kind::kLost && is_return_undefined_)
      return {.kind = FrameRule::Kind::kOutermost};
    rule_.kind = rule_.base == kNoRegister ? FrameRule::Kind::kUnknown : FrameRule::Kind::kTable;
    rule_.is_signal = common_.is_signal;
    return rule_;
  }

 private:
  using enum SavedValue::Kind;

  bool RunAll(Bytes instructions) {
    in_ = ByteReader(instructions, std::endian::little);
    while (!in_.rest().empty() && reached_ <= address_) {
      if (!Step(in_.U8())) return false;
    }
    return in_.ok();
  }

  uint64_t Unsigned() { return ReadVarint(in_); }
  int32_t Factored(bool is_signed) { return static_cast<int32_t>(ReadVarint(in_, is_signed) * common_.data_factor); }
  uint8_t Register() {
    const uint64_t number = Unsigned();
    if (architecture_ == Architecture::kPower && number == kPowerLink) return FrameRegistersOf(architecture_).link;
    return number < kRegisterCount - 1 ? static_cast<uint8_t>(number) : kNoRegister;
  }
  std::optional<Term> Expression() { return Evaluate(in_.Take(Unsigned()), architecture_, address_); }

  // The part of `rule` for a register.
  SavedValue& ValueOf(uint64_t column, FrameRule& rule) {
    if (column == common_.return_column) return rule.return_address;
    const std::array bases = FrameRegistersOf(architecture_).bases;
    const auto found = std::ranges::find(bases, column);
    return found == bases.end() ? ignored_ : rule.bases[found - bases.begin()];
  }

  // Returns false for an instruction that it does not know.
  bool Step(uint8_t instruction) {
    const uint8_t operand = instruction & kShortOperand;
    switch (instruction & ~kShortOperand) {
      case kAdvanceShort:
        return Advance(operand);
      case kOffsetShort:
        ValueOf(operand, rule_) = {.kind = kAtFrame, .offset = Factored(false)};
        return true;
      case kRestoreShort:
        ValueOf(operand, rule_) = ValueOf(operand, initial_);
        return true;
      default:
        break;
    }
    switch (instruction) {
      case kAdvance1:
        return Advance(in_.U8());
      case kAdvance2:
        return Advance(in_.U16());
      case kAdvance4:
        return Advance(in_.U32());
      case kRememberState:
        remembered_.push_back(rule_);
        return remembered_.size() <= kMaxRememberedStates;
      case kRestoreState:
        if (remembered_.empty()) return false;
        rule_ = remembered_.back();
        remembered_.pop_back();
        return true;
      case kArgumentsSize:
        Unsigned();
        return true;
      case kNop:
      case kToggleSignedAddress:  // The unwinder strips every return address of its signature.
        return true;
      default:
        return DefineFrame(instruction) || DefineValue(instruction);
    }
  }

  bool Advance(uint64_t distance) {
    reached_ += distance * common_.code_factor;
    return true;
  }

  bool DefineFrame(uint8_t instruction) {
    if (instruction == kFrameExpression) {
      const Term term = Expression().value_or(Term());
      rule_.base = term.base;
      rule_.offset = static_cast<int32_t>(term.offset);
      rule_.is_indirect = term.is_indirect;
      rule_.indirect_offset = static_cast<int32_t>(term.indirect_offset);
      return true;
    }
    const bool has_base = instruction == kFrame || instruction == kFrameSigned || instruction == kFrameRegister;
    const bool has_offset = instruction == kFrame || instruction == kFrameOffset;
    const bool has_factored_offset = instruction == kFrameSigned || instruction == kFrameOffsetSigned;
    if (has_base) {
      rule_.base = Register();
      rule_.is_indirect = false;
    }
    if (has_offset) rule_.offset = static_cast<int32_t>(Unsigned());
    if (has_factored_offset) rule_.offset = Factored(true);
    return has_base || has_offset || has_factored_offset;
  }

  bool DefineValue(uint8_t instruction) {
    const uint64_t column = Unsigned();
    SavedValue& value = ValueOf(column, rule_);
    if (column == common_.return_column) is_return_undefined_ = instruction == kUndefined;
    switch (instruction) {
      case kOffset:
      case kOffsetSigned:
        value = {.kind = kAtFrame, .offset = Factored(instruction == kOffsetSigned)};
        return true;
      case kRestore:
        value = ValueOf(column, initial_);
        return true;
      case kSameValue:
        value = {};
        return true;
      case kRegister:
        value = {.kind = kInRegister, .base = Register()};
        return true;
      case kExpression: {
        const std::optional<Term> term = Expression();
        value = {kLost};
        if (term && !term->is_indirect) value = {kAtRegister, term->base, static_cast<int32_t>(term->offset)};
        return true;
      }
      case kValueExpression:
        in_.Take(Unsigned());
        break;
      case kValueOffset:
      case kValueOffsetSigned:
        Unsigned();
        break;
      case kUndefined:
        break;
      default:
        return false;
    }
    value = {kLost};
    return true;
  }

  const Architecture architecture_;
  const CommonEntry& common_;
  const uint64_t address_;
  uint64_t reached_;  // The address from which the instructions so far apply.
  ByteReader in_{{}, std::endian::little};
  FrameRule rule_{.base = kNoRegister};
  FrameRule initial_;
  absl::InlinedVector<FrameRule, 2> remembered_;
  SavedValue ignored_;
  bool is_return_undefined_ = false;  // That is how a thread's first function says that it has no caller.
};

}  // namespace

FrameRule EhFrameRule(Architecture architecture, ReadBinary read, uint64_t description, uint64_t function,
                      uint64_t address) {
  EntryBytes own_bytes;
  EntryBytes common_bytes;
  ByteReader in(ReadEntry(read, description, own_bytes), std::endian::little);
  const uint64_t common_address = description + kLengthBytes - in.U32();
  in.Take(2, sizeof(uint32_t));  // The function's start and size.
  in.Take(ReadVarint(in));       // Where its exception table is.
  if (!in.ok()) return {};
  const std::optional<CommonEntry> common = ParseCommonEntry(ReadEntry(read, common_address, common_bytes));
  return common ? Interpreter(architecture, *common, function, address).Run(in.rest()) : FrameRule();
}

}  // namespace memd::stacks

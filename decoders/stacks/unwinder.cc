#include "decoders/stacks/unwinder.h"

#include <array>
#include <bit>

#include "base/bits.h"

namespace memd::stacks {
namespace {

using Word = std::optional<uint64_t>;

constexpr uint64_t kWordBytes = sizeof(uint64_t);
// A frame pointer points to two words: the caller's frame pointer, and the return address.
constexpr uint64_t kFrameRecordBytes = 2 * kWordBytes;
// Above these, arm64 may keep a return address's signature.
constexpr int kArm64AddressBits = 48;

// Few functions without tables are longer.
constexpr uint64_t kLongestFunction = 16 << 10;

// Positions in perf's mask of registers.
constexpr int kX86Ip = 8, kRiscIp = 32, kPowerLink = 36;
constexpr std::array<uint8_t, 16> kX86Positions = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23};

// Each has its own set of registers, and POWER's alone goes on after the instruction pointer.
Architecture ArchitectureOf(uint64_t register_mask) {
  if ((register_mask & Bit(kRiscIp)) == 0) return Architecture::kX86;
  return (register_mask & Bit(kPowerLink)) != 0 ? Architecture::kPower : Architecture::kArm64;
}

Word SampledRegister(const RawStack& stack, int position) {
  const size_t offset = kWordBytes * std::popcount(stack.register_mask & LowBits(position));
  if ((stack.register_mask & Bit(position)) == 0 || offset + kWordBytes > stack.registers.size()) return std::nullopt;
  return Load<uint64_t>(&stack.registers[offset], stack.order);
}

// One frame of a stack at a time, from the innermost outward.
class Cursor {
 public:
  Cursor(const RawStack& stack, uint64_t ip)
      : stack_(stack),
        architecture_(ArchitectureOf(stack.register_mask)),
        names_(FrameRegistersOf(architecture_)),
        top_(Sampled(names_.stack_pointer).value_or(0)),
        frame_{.address = ip, .stack_pointer = top_, .bases = {Sampled(names_.bases[0]), Sampled(names_.bases[1])}} {}

  // Within the instruction that the frame is at.
  uint64_t address() const { return frame_.address; }

  // Both move to the caller, or return false.
  bool StepByTable(const FrameRule& rule) {
    const Word start = FrameAddress(rule);
    // Only the innermost function can have a frame of no size, so a damaged stack cannot make this go round.
    if (!start || (*start < frame_.stack_pointer + (is_innermost_ ? 0 : 1) && !rule.is_signal)) return false;
    const Word returns_to = Restore(rule.return_address, names_.link, *start);
    if (!returns_to) return false;
    MoveTo(
        {.address = Stripped(*returns_to) - (rule.is_signal ? 0 : 1),
         .stack_pointer = *start,
         .bases = {Restore(rule.bases[0], names_.bases[0], *start), Restore(rule.bases[1], names_.bases[1], *start)}});
    return true;
  }

  bool StepByFramePointer(FindRule find_rule) {
    const Word record = frame_.bases[0];
    if (architecture_ == Architecture::kPower || !record || *record < frame_.stack_pointer) return false;
    const Word returns_to = Read(*record + kWordBytes);
    if (!returns_to || *record % kWordBytes != 0 || MayLackFrame(*record, find_rule)) return false;
    MoveTo({.address = Stripped(*returns_to) - 1,
            .stack_pointer = *record + kFrameRecordBytes,
            .is_stack_pointer_exact = architecture_ == Architecture::kX86,
            .bases = {Read(*record), std::nullopt}});
    return true;
  }

 private:
  struct Frame {
    uint64_t address;
    uint64_t stack_pointer;
    // On arm64 a frame record may lie anywhere in its frame, and so gives only a lower bound.
    bool is_stack_pointer_exact = true;
    std::array<Word, 2> bases;
  };

  void MoveTo(const Frame& caller) {
    frame_ = caller;
    is_innermost_ = false;
  }

  Word Sampled(uint8_t number) const {
    if (architecture_ == Architecture::kX86)
      return number < kX86Positions.size() ? SampledRegister(stack_, kX86Positions[number]) : std::nullopt;
    if (architecture_ == Architecture::kPower && number == names_.link) return SampledRegister(stack_, kPowerLink);
    return number < kRiscIp ? SampledRegister(stack_, number) : std::nullopt;
  }

  Word Register(uint8_t number) const {
    if (number == names_.stack_pointer)
      return frame_.is_stack_pointer_exact ? Word(frame_.stack_pointer) : std::nullopt;
    if (number == names_.bases[0]) return frame_.bases[0];
    if (number == names_.bases[1]) return frame_.bases[1];
    return is_innermost_ ? Sampled(number) : std::nullopt;
  }

  Word Read(uint64_t address) const {
    const uint64_t offset = address - top_;
    if (offset >= stack_.memory.size() || stack_.memory.size() - offset < kWordBytes) return std::nullopt;
    return Load<uint64_t>(&stack_.memory[offset], stack_.order);
  }

  uint64_t Stripped(uint64_t address) const {
    return architecture_ == Architecture::kArm64 ? address & LowBits(kArm64AddressBits) : address;
  }

  Word FrameAddress(const FrameRule& rule) const {
    const Word base = Register(rule.base);
    if (!base) {
      // The frame pointer then points to where this function saved its caller's.
      const bool has_record = rule.base == names_.stack_pointer && rule.bases[0].kind == SavedValue::Kind::kAtFrame;
      return has_record && frame_.bases[0] ? Word(*frame_.bases[0] - rule.bases[0].offset) : std::nullopt;
    }
    if (!rule.is_indirect) return *base + rule.offset;
    const Word word = Read(*base + rule.offset);
    return word ? Word(*word + rule.indirect_offset) : std::nullopt;
  }

  Word Restore(const SavedValue& saved, uint8_t number, uint64_t frame_address) const {
    switch (saved.kind) {
      case SavedValue::Kind::kUnchanged:
        return Register(number);
      case SavedValue::Kind::kAtFrame:
        // An epilogue has popped it already. Compilers do not bother to say so.
        if (is_innermost_ && frame_address + saved.offset < top_ && architecture_ == Architecture::kX86)
          return Register(number);
        return Read(frame_address + saved.offset);
      case SavedValue::Kind::kAtRegister: {
        const Word base = Register(saved.base);
        // GCC leaves these rules in force after the epilogue of a realigned frame has restored the frame pointer.
        const bool has_left_frame = base && (*base + saved.offset < top_ || *base >= frame_address);
        if (is_innermost_ && saved.base == names_.bases[0] && has_left_frame) return Register(number);
        return base ? Read(*base + saved.offset) : std::nullopt;
      }
      case SavedValue::Kind::kInRegister:
        return Register(saved.base);
      case SavedValue::Kind::kLost:
        break;
    }
    return std::nullopt;
  }

  // Whether the frame pointer may still be that of a function further out, so that following it would skip callers.
  bool MayLackFrame(uint64_t record, FindRule find_rule) const {
    if (!is_innermost_) return false;
    if (architecture_ == Architecture::kArm64) {
      // With a frame, the link register has what the record has, or is left from a call that this function made.
      const uint64_t link = Stripped(Sampled(names_.link).value_or(0));
      return link != Stripped(Read(record + kWordBytes).value_or(0)) &&
             link - frame_.address + kLongestFunction > 2 * kLongestFunction && find_rule(link - 1).has_value();
    }
    // Before the frame is set up and after it is gone, the return address is on top, or just below the saved pointer.
    const Word top = Read(top_ + (Read(top_) == record ? kWordBytes : 0));
    return top && find_rule(*top - 1).has_value();
  }

  const RawStack& stack_;
  const Architecture architecture_;
  const FrameRegisters names_;
  const uint64_t top_;  // The address of the copy's first byte.
  Frame frame_;
  bool is_innermost_ = true;
};

}  // namespace

std::optional<uint64_t> UserInstruction(const RawStack& stack) {
  return SampledRegister(stack, ArchitectureOf(stack.register_mask) == Architecture::kX86 ? kX86Ip : kRiscIp);
}

// Flattened, since optional words that pass through memory stall each step.
[[gnu::flatten]] StackEnd Unwind(const RawStack& stack, bool from_kernel, FindRule find_rule,
                                 std::vector<uint64_t>& callers) {
  const Word ip = UserInstruction(stack);
  if (!ip) return StackEnd::kCut;
  Cursor cursor(stack, *ip);
  for (bool is_caller = from_kernel;; is_caller = true) {
    const std::optional<FrameRule> rule = find_rule(cursor.address());
    if (!rule || callers.size() >= kMaxCallers) return StackEnd::kCut;
    if (is_caller) callers.push_back(cursor.address());
    if (rule->kind == FrameRule::Kind::kOutermost) return StackEnd::kComplete;
    const bool has_moved = rule->kind == FrameRule::Kind::kTable
                               ? cursor.StepByTable(*rule)
                               : rule->kind == FrameRule::Kind::kFramePointer && cursor.StepByFramePointer(find_rule);
    if (!has_moved) return StackEnd::kCut;
  }
}

}  // namespace memd::stacks

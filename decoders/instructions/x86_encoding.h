// Splits an x86-64 instruction into its fields. Capstone is too slow to run over whole functions, and its fourth
// version stops at much of AVX-512.

#pragma once

#include <cstddef>
#include <cstdint>

#include "base/byte_reader.h"

namespace memd::instructions {

struct X86Encoding {
  static constexpr size_t kMaxBytes = 15;
  static constexpr int8_t kNoRegister = -1;

  enum class Form : uint8_t { kLegacy, kVex, kEvex };
  // The prefix that selects among vector instructions, in the order of VEX's field for it.
  enum class Prefix : uint8_t { kNone, k66, kF3, kF2 };
  enum class Segment : uint8_t { kFlat, kFs, kGs };
  // Opcode maps, named by the bytes that lead to them in the legacy form.
  static constexpr uint8_t kOneByteMap = 0, kMap0F = 1, kMap0F38 = 2, kMap0F3A = 3;

  uint8_t bytes = 0;  // 0 if it is no instruction, or is cut off.
  Form form = Form::kLegacy;
  uint8_t map = kOneByteMap;
  uint8_t opcode = 0;
  Prefix prefix = Prefix::kNone;
  Segment segment = Segment::kFlat;
  bool has_lock = false;
  bool has_short_operand = false;  // 16 bits, unless `is_wide`.
  bool has_short_address = false;  // 32 bits.
  bool is_wide = false;            // The W bit.
  bool has_rex_b = false;

  uint8_t vector_bytes = 0;
  bool is_masked = false;
  bool is_broadcast = false;
  bool has_apx_registers = false;  // r16 to r31, which samples do not have.

  // From ModRM and SIB. Without a memory operand, `base` is the register operand.
  bool has_memory_operand = false;
  bool is_ip_relative = false;
  bool has_short_displacement = false;  // One byte, which EVEX scales.
  uint8_t reg = 0;
  int8_t base = kNoRegister;
  int8_t index = kNoRegister;
  uint8_t index_shift = 0;
  int64_t displacement = 0;

  uint8_t immediate_bytes = 0;
  int64_t immediate = 0;

  // For opcodes that use ModRM's `reg` field to choose the operation.
  constexpr int extension() const { return reg % 8; }

  // jcc, whose opcodes are 70 to 7F and 0F 80 to 0F 8F.
  constexpr bool IsConditionalJump() const {
    return form == Form::kLegacy && ((map == kOneByteMap && opcode / 16 == 7) || (map == kMap0F && opcode / 16 == 8));
  }
  // movs, cmps, stos, lods and scas: A4 to AF, but for `test` at A8 and A9. The even ones work on bytes.
  bool IsString() const { return map == kOneByteMap && opcode >= 0xA4 && opcode <= 0xAF && opcode / 2 != 0xA8 / 2; }
  // 90 or 0F 1F, or endbr64 at F3 0F 1E FA.
  constexpr bool IsNop() const {
    if (form != Form::kLegacy) return false;
    if (map == kOneByteMap) return opcode == 0x90 && !has_rex_b && prefix != Prefix::kF3;  // Else xchg or pause.
    return map == kMap0F && (opcode == 0x1F || (opcode == 0x1E && extension() == 7));
  }
};

X86Encoding ParseX86(Bytes code);

// The length of a plain instruction: one of the first two maps, with no prefix but REX. Nine in ten are plain, and this
// takes a fraction of the time of ParseX86(), as it has no branch that is hard to predict.
struct PlainX86 {
  uint8_t bytes = 0;  // 0 for any other instruction, and near the end of the code.
  uint8_t map = 0;
  uint8_t opcode = 0;
  uint8_t immediate_bytes = 0;
};
PlainX86 MeasurePlainX86(Bytes code);

}  // namespace memd::instructions

#include "decoders/instructions/x86_vector.h"

#include <string_view>

namespace memd::instructions {
namespace {

using Form = X86Encoding::Form;
using Prefix = X86Encoding::Prefix;

// The size of the memory operand of each opcode, 16 opcodes to a row.
//   .  the whole vector      h  half of it      q  a quarter      e  an eighth
//   1, 2, 4, 8  that many bytes      x  16 bytes      y  32 bytes      w  4 bytes, or 8 with the W bit
//   p  by prefix: a float with F3, a double with F2, and else the whole vector
//   c  as many elements of 4 or 8 bytes as the mask selects      b  the same, of 1 or 2 bytes
//   g  a gather or scatter      ?  unknown      *  see Refine()
constexpr std::string_view kSizes[] = {
    // 0F
    "????????????????"
    "pp*8..*8????????"
    "????????..w.pp**"
    "????????????????"
    "?..?....??..????"
    ".ppp....pp*.pppp"
    "..............w."
    "........****..*."
    "????????????????"
    "**..????..??????"
    "??????????????4?"
    "????????????????"
    "??p?2..?????????"
    ".xxx..8........."
    ".xx...*........."
    ".xxx...?........",
    // 0F 38
    "................"
    "***h**..48xy...."
    "hqehqh.......*.."
    "hqehqh.........."
    "...w....????.w.w"
    "........48xy????"
    "??bb...?.???????"
    "........12......"
    "........cccc...."
    "gggg.....w.w.w.w"
    "gggg.....w.w.w.w"
    "??.......w.w.w.w"
    "????.???...*.*.."
    "??..???????....."
    "????????????????"
    "????????????????",
    // 0F 3A
    "..........48...."
    "????12w4xxyy?h.."
    "14w....w????????"
    "....????xxyy??.."
    "........??...???"
    ".w??.w.w????????"
    "xxxx??.w????????"
    "....????????????"
    "????????????????"
    "????????????????"
    "????????????????"
    "????????????????"
    "??????????????.."
    "???????????????."
    "????????????????"
    "????????????????"};
static_assert(kSizes[0].size() == 256 && kSizes[1].size() == 256 && kSizes[2].size() == 256);

// The map and the opcode in one number: 0x17F is 0F 7F, 0x28A is 0F 38 8A and 0x319 is 0F 3A 19.
int KeyOf(const X86Encoding& in) { return in.map << 8 | in.opcode; }

// The letter for an opcode whose size depends on more than the table shows.
char Refine(const X86Encoding& in) {
  // One letter for each prefix: none, 66, F3 and F2.
  const auto by_prefix = [&](std::string_view letters) { return letters[static_cast<int>(in.prefix)]; };
  const bool is_evex = in.form == Form::kEvex;
  switch (KeyOf(in)) {
    case 0x112:  // vmovlps, vmovlpd, vmovsldup, vmovddup
      return by_prefix(in.vector_bytes == 16 ? "88.8" : "88..");
    case 0x116:  // vmovhps, vmovhpd, vmovshdup
      return by_prefix("88.?");
    case 0x12E:  // vucomiss, vucomisd
    case 0x12F:  // vcomiss, vcomisd
      return by_prefix("48??");
    case 0x15A:  // Conversions between floats and doubles.
      return by_prefix("h.48");
    case 0x178:  // Conversions to and from unsigned and 64-bit integers.
    case 0x179:
      return by_prefix(in.is_wide ? "..48" : ".h48");
    case 0x17A:
      return by_prefix(in.is_wide ? "?..." : "?hh.");
    case 0x17B:
      return by_prefix(in.is_wide ? "?.ww" : "?hww");
    case 0x17E:  // vmovd, vmovq
      return by_prefix("?w8?");
    case 0x190:  // kmov
    case 0x191:
      return by_prefix(in.is_wide ? "84??" : "21??");
    case 0x1E6:  // Conversions between doubles and integers.
      return by_prefix(is_evex && in.is_wide ? "?..." : "?.h.");
    case 0x22D:  // vscalefss and vscalefsd, or vmaskmovpd
      return is_evex ? 'w' : '.';
    case 0x2CB:  // vrcp28ss, vrsqrt28ss and their twins for doubles
    case 0x2CD:
      return is_evex ? 'w' : '?';
    default:  // 0F 38 10 to 15: with F3, moves that narrow each element.
      return in.prefix == Prefix::kF3 ? "hqehqh"[in.opcode % 8] : '.';
  }
}

bool IsStore(const X86Encoding& in) {
  // clang-format off
  switch (KeyOf(in)) {
    case 0x111: case 0x113: case 0x117: case 0x129: case 0x12B:  // Moves of floats.
    case 0x17F: case 0x1D6: case 0x1E7: case 0x191:              // Moves of integers and masks.
    case 0x22E: case 0x22F: case 0x28E:                          // vmaskmov
    case 0x263: case 0x28A: case 0x28B:                          // vcompress
    case 0x2A0: case 0x2A1: case 0x2A2: case 0x2A3:              // vscatter
    case 0x314: case 0x315: case 0x316: case 0x317:              // vpextr
    case 0x319: case 0x31B: case 0x339: case 0x33B:              // vextract
    case 0x31D:                                                  // vcvtps2ph
      return true;
    case 0x17E:  // vmovd, vmovq
      return in.prefix == Prefix::k66;
    case 0x1AE:  // vstmxcsr
      return in.extension() == 3;
    default:  // The moves that narrow each element: the first six opcodes of three rows.
      return KeyOf(in) >= 0x210 && KeyOf(in) <= 0x235 && in.opcode % 16 <= 5 && in.prefix == Prefix::kF3;
  }
  // clang-format on
}

bool HasScalarResult(const X86Encoding& in) {
  // clang-format off
  switch (KeyOf(in)) {
    case 0x12C: case 0x12D: case 0x178: case 0x179:              // Conversions to integers.
    case 0x12E: case 0x12F: case 0x198: case 0x199:              // vcomis, kortest, ktest
    case 0x20E: case 0x20F: case 0x217:                          // vtest, vptest
    case 0x150: case 0x1D7: case 0x17E: case 0x193:              // vmovmsk, vmovd, kmov
    case 0x1C5: case 0x314: case 0x315: case 0x316: case 0x317:  // vpextr
      return true;
    default:
      return false;
  }
  // clang-format on
}

// vmaskmov and vpmaskmov, which take their mask from a vector.
bool IsMaskedMove(const X86Encoding& in) {
  const int key = KeyOf(in);
  return in.form == Form::kVex && ((key >= 0x22C && key <= 0x22F) || key == 0x28C || key == 0x28E);
}

int BytesFor(char letter, const X86Encoding& in) {
  switch (letter) {
    case 'h':
      return in.vector_bytes / 2;
    case 'q':
      return in.vector_bytes / 4;
    case 'e':
      return in.vector_bytes / 8;
    case 'x':
      return 16;
    case 'y':
      return 32;
    case 'w':
    case 'g':
      return in.is_wide ? 8 : 4;
    case 'p':
      if (in.prefix == Prefix::kF3) return 4;
      return in.prefix == Prefix::kF2 ? 8 : in.vector_bytes;
    default:
      return letter >= '1' && letter <= '8' ? letter - '0' : in.vector_bytes;
  }
}

}  // namespace

bool IsVectorInstruction(const X86Encoding& encoding) {
  // BMI starts at opcode F0 of its maps. vpcmpestri and its kin write rcx without naming it, which Capstone knows.
  const bool is_bmi = encoding.map != X86Encoding::kMap0F && encoding.opcode >= 0xF0;
  const bool compares_strings = KeyOf(encoding) >= 0x360 && KeyOf(encoding) <= 0x363;
  return encoding.form == Form::kEvex || (encoding.form == Form::kVex && !is_bmi && !compares_strings);
}

VectorForm DescribeVectorInstruction(const X86Encoding& encoding) {
  // Half floats have maps of their own, and the opcodes without a prefix in 0F 3A.
  const bool has_half_floats =
      encoding.map > X86Encoding::kMap0F3A || (encoding.map == X86Encoding::kMap0F3A && encoding.prefix != Prefix::k66);
  // These are nearly all of the Xeon Phi alone.
  const bool is_rare = encoding.map == X86Encoding::kMap0F38 && encoding.prefix == Prefix::kF2;
  if (has_half_floats || is_rare || encoding.has_apx_registers) return {.is_known = false};
  char letter = kSizes[encoding.map - 1][encoding.opcode];
  if (letter == '*') letter = Refine(encoding);
  if (letter == '?') return {.is_known = false};

  const int element_bytes = encoding.is_wide ? 8 : 4;
  const int bytes = encoding.is_broadcast ? element_bytes : BytesFor(letter, encoding);
  int scale = bytes;
  if (letter == 'c') scale = element_bytes;
  if (letter == 'b') scale = element_bytes / 4;
  return {.bytes = static_cast<uint16_t>(bytes),
          .displacement_scale = static_cast<uint16_t>(encoding.form == Form::kEvex ? scale : 1),
          .is_store = IsStore(encoding),
          .is_masked = encoding.is_masked || IsMaskedMove(encoding),
          .has_vector_index = letter == 'g',
          .has_scalar_result = HasScalarResult(encoding)};
}

}  // namespace memd::instructions

#include "decoders/instructions/x86_encoding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "base/bits.h"
#include "decoders/instructions/fields.h"

namespace memd::instructions {
namespace {

using Form = X86Encoding::Form;
using Prefix = X86Encoding::Prefix;

// What follows each opcode, 16 opcodes to a row.
//   .  nothing           m  ModRM                       x  no instruction in 64-bit mode      p  it is a prefix
//   b  1 byte            B  ModRM and 1 byte            w  2 bytes        d  4 bytes          e  3 bytes
//   z  2 or 4 bytes      Z  ModRM and 2 or 4 bytes      v  2, 4 or 8 bytes                    a  an address
//   t, T  like B and Z for `test`, and like m for the other operations of that opcode
constexpr std::string_view kOneByteOperands =
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzpxmmmmbzpx"
    "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp"
    "................"
    "xxxmppppzZbB...."
    "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "aaaa....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..bx."
    "mmmmxxx.mmmmmmmm"
    "bbbbbbbbddxb...."
    "p.pp..tT......mm";
constexpr std::string_view k0FOperands =
    "mmmmx.....x.xm.B"
    "mmmmmmmmmmmmmmmm"
    "mmmmxxxxmmmmmmmm"
    "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd"
    "mmmmmmmmmmmmmmmm"
    "...mBmxx...mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";
static_assert(kOneByteOperands.size() == 256 && k0FOperands.size() == 256);

constexpr uint8_t kEscape = 0x0F, kEscape38 = 0x38, kEscape3A = 0x3A, kVex2 = 0xC5, kVex3 = 0xC4, kEvex = 0x62;
// The bits of a REX prefix. R, X and B are the fourth bits of the numbers of the register, the index and the base.
constexpr uint8_t kRexW = 8, kRexR = 4, kRexX = 2, kRexB = 1;

// ModRM and SIB are laid out alike.
constexpr BitField kTop{6, 2}, kMiddle{3, 3}, kBottom{0, 3};
// The modes in the top of ModRM.
constexpr uint64_t kNoDisplacement = 0, kByteDisplacement = 1, kLongDisplacement = 2, kRegisterOperand = 3;
// Where the numbers of rsp and rbp stand for something else.
constexpr int kSibFollows = 4, kNoIndex = 4, kNoBase = 5;

constexpr bool IsRex(uint8_t byte) { return (byte & 0xF0) == 0x40; }
constexpr bool HasModRm(char letter) {
  return letter == 'm' || letter == 'B' || letter == 'Z' || letter == 't' || letter == 'T';
}

constexpr uint8_t ImmediateBytes(char letter, bool is_short, bool is_wide) {
  const uint8_t full_bytes = is_short && !is_wide ? 2 : 4;
  // clang-format off
  switch (letter) {
    case 'b': case 'B': case 't': return 1;
    case 'w': return 2;
    case 'e': return 3;
    case 'd': return 4;
    case 'z': case 'Z': case 'T': return full_bytes;
    case 'v': return is_wide ? 8 : full_bytes;
    default: return 0;
  }
  // clang-format on
}

struct PlainOperands {
  bool is_plain;
  bool has_modrm;
  uint8_t immediate_bytes[2];  // Without and with the W bit.
};

// By map and opcode.
constexpr auto kPlainOperands = [] {
  std::array<std::array<PlainOperands, 256>, 2> maps{};
  for (int opcode = 0; opcode < 256; ++opcode) {
    for (const int map : {X86Encoding::kOneByteMap, X86Encoding::kMap0F}) {
      const char letter = (map == X86Encoding::kOneByteMap ? kOneByteOperands : k0FOperands)[opcode];
      maps[map][opcode] = {letter != 'x' && letter != 'p' && letter != 'a' && letter != 't' && letter != 'T',
                           HasModRm(letter),
                           {ImmediateBytes(letter, false, false), ImmediateBytes(letter, false, true)}};
    }
  }
  return maps;
}();

// Prefixes take at most kMaxBytes, and all that can follow them fewer again, so parsing needs no check of bounds.
constexpr size_t kReadableBytes = 3 * X86Encoding::kMaxBytes;

class Parser {
 public:
  explicit Parser(const uint8_t* start) : start_(start), at_(start) {}

  X86Encoding Parse(size_t available) {
    ReadPrefixes();
    const bool is_valid = ReadOperands(ReadOpcode());
    const auto bytes = static_cast<size_t>(at_ - start_);
    if (is_valid && bytes <= std::min(available, X86Encoding::kMaxBytes)) out_.bytes = static_cast<uint8_t>(bytes);
    return out_;
  }

 private:
  void ReadPrefixes() {
    for (; at_ < start_ + X86Encoding::kMaxBytes && kOneByteOperands[*at_] == 'p'; ++at_) {
      rex_ = IsRex(*at_) ? *at_ : 0;  // REX counts only as the last prefix.
      switch (*at_) {
        case 0x64:
          out_.segment = X86Encoding::Segment::kFs;
          break;
        case 0x65:
          out_.segment = X86Encoding::Segment::kGs;
          break;
        case 0x66:
          out_.has_short_operand = true;
          if (out_.prefix == Prefix::kNone) out_.prefix = Prefix::k66;
          break;
        case 0x67:
          out_.has_short_address = true;
          break;
        case 0xF0:
          out_.has_lock = true;
          break;
        case 0xF2:
          out_.prefix = Prefix::kF2;
          break;
        case 0xF3:
          out_.prefix = Prefix::kF3;
          break;
        default:
          break;
      }
    }
    out_.is_wide = (rex_ & kRexW) != 0;
    out_.has_rex_b = (rex_ & kRexB) != 0;
  }

  // Returns the letter for its operands.
  char ReadOpcode() {
    const uint8_t first = *at_++;
    if (first == kVex2 || first == kVex3 || first == kEvex) {
      ReadVectorPrefix(first);
    } else if (first != kEscape) {
      out_.opcode = first;
      return kOneByteOperands[first];
    } else if (*at_ == kEscape38 || *at_ == kEscape3A) {
      out_.map = *at_++ == kEscape38 ? X86Encoding::kMap0F38 : X86Encoding::kMap0F3A;
    } else {
      out_.map = X86Encoding::kMap0F;
    }
    out_.opcode = *at_++;
    constexpr uint8_t kHalfFloatMaps[] = {5, 6};
    if (out_.map == X86Encoding::kMap0F) return k0FOperands[out_.opcode];
    if (out_.map == X86Encoding::kMap0F3A) return 'B';
    return out_.map == X86Encoding::kMap0F38 || std::ranges::count(kHalfFloatMaps, out_.map) > 0 ? 'm' : 'x';
  }

  void ReadVectorPrefix(uint8_t escape) {
    // The first byte has R, X and B, inverted, and the map. The short form has only R, and shares the second byte.
    constexpr BitField kRxb{5, 3}, kVexMap{0, 5}, kEvexMap{0, 3}, kApxBase{3, 1};
    constexpr BitField kW{7, 1}, kVexLength{2, 1}, kNoApxIndex{2, 1}, kPrefix{0, 2};
    constexpr BitField kEvexLength{5, 2}, kBroadcast{4, 1}, kMask{0, 3};
    constexpr int kXmmBytes = 16;
    const uint8_t first = *at_++;
    const uint8_t second = escape == kVex2 ? first : *at_++;
    rex_ = kRxb.Get(~uint64_t{first}) & (escape == kVex2 ? kRexR : kRexR | kRexX | kRexB);
    out_.is_wide = escape != kVex2 && kW.Get(second) != 0;
    out_.prefix = static_cast<Prefix>(kPrefix.Get(second));
    if (escape != kEvex) {
      out_.form = Form::kVex;
      out_.map = escape == kVex2 ? X86Encoding::kMap0F : kVexMap.Get(first);
      out_.vector_bytes = kXmmBytes << kVexLength.Get(second);
      return;
    }
    const uint8_t third = *at_++;
    out_.form = Form::kEvex;
    out_.map = kEvexMap.Get(first);
    out_.vector_bytes = kXmmBytes << kEvexLength.Get(third);
    out_.is_broadcast = kBroadcast.Get(third) != 0;
    out_.is_masked = kMask.Get(third) != 0;
    out_.has_apx_registers = kApxBase.Get(first) != 0 || kNoApxIndex.Get(second) == 0;
  }

  bool ReadOperands(char letter) {
    if (letter == 'x' || letter == 'p') return false;
    if (letter == 'a') {
      out_.has_memory_operand = true;
      out_.displacement = ReadSigned(out_.has_short_address ? 4 : 8);
      return true;
    }
    if (HasModRm(letter)) ReadModRm();
    if ((letter == 't' || letter == 'T') && out_.extension() > 1) return true;
    out_.immediate_bytes = ImmediateBytes(letter, out_.has_short_operand, out_.is_wide);
    if (out_.immediate_bytes > 0) out_.immediate = ReadSigned(out_.immediate_bytes);
    return true;
  }

  void ReadModRm() {
    const auto extend = [&](uint64_t number, uint8_t bit) {
      return static_cast<int8_t>(number + (rex_ & bit ? 8 : 0));
    };
    const uint8_t modrm = *at_++;
    const uint64_t mode = kTop.Get(modrm);
    uint64_t base = kBottom.Get(modrm);
    out_.reg = extend(kMiddle.Get(modrm), kRexR);
    out_.has_memory_operand = mode != kRegisterOperand;
    const bool has_sib = out_.has_memory_operand && base == kSibFollows;
    if (has_sib) {
      const uint8_t sib = *at_++;
      const int8_t index = extend(kMiddle.Get(sib), kRexX);
      if (index != kNoIndex) out_.index = index;
      out_.index_shift = kTop.Get(sib);
      base = kBottom.Get(sib);
    }
    if (mode == kNoDisplacement && base == kNoBase) {
      out_.is_ip_relative = !has_sib;
      out_.displacement = ReadSigned(4);
      return;
    }
    out_.base = extend(base, kRexB);
    out_.has_short_displacement = mode == kByteDisplacement;
    if (mode == kByteDisplacement) out_.displacement = ReadSigned(1);
    if (mode == kLongDisplacement) out_.displacement = ReadSigned(4);
  }

  int64_t ReadSigned(int bytes) {
    const auto word = Load<uint64_t>(at_, std::endian::little);
    at_ += bytes;
    return SignExtended(word, 8 * bytes);
  }

  const uint8_t* const start_;
  const uint8_t* at_;
  uint8_t rex_ = 0;
  X86Encoding out_;
};

}  // namespace

PlainX86 MeasurePlainX86(Bytes code) {
  if (code.size() < X86Encoding::kMaxBytes) return {};
  // REX, the escape, the opcode, ModRM and SIB all fit into one word. `&` in place of `&&` keeps branches out.
  auto word = Load<uint64_t>(code.data(), std::endian::little);
  const int has_rex = IsRex(static_cast<uint8_t>(word));
  const int is_wide = has_rex & ((word & kRexW) != 0);
  word >>= 8 * has_rex;
  const uint8_t map = static_cast<uint8_t>(word) == kEscape;
  word >>= 8 * map;
  const auto opcode = static_cast<uint8_t>(word);
  const PlainOperands& operands = kPlainOperands[map][opcode];
  if (!operands.is_plain) return {};
  const uint64_t mode = kTop.Get(word >> 8), rm = kBottom.Get(word >> 8);
  const int has_sib = (mode != kRegisterOperand) & (rm == kSibFollows);
  const int has_no_base = (mode == kNoDisplacement) & (kBottom.Get(word >> (8 + 8 * has_sib)) == kNoBase);
  const int modrm_bytes = 1 + has_sib + (mode == kByteDisplacement) + 4 * ((mode == kLongDisplacement) | has_no_base);
  const uint8_t immediate_bytes = operands.immediate_bytes[is_wide];
  return {static_cast<uint8_t>(has_rex + map + 1 + (modrm_bytes & -int{operands.has_modrm}) + immediate_bytes), map,
          opcode, immediate_bytes};
}

X86Encoding ParseX86(Bytes code) {
  if (code.size() >= kReadableBytes) return Parser(code.data()).Parse(code.size());
  std::array<uint8_t, kReadableBytes> padded{};
  std::ranges::copy(code, padded.begin());
  return Parser(padded.data()).Parse(code.size());
}

}  // namespace memd::instructions

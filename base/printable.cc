#include "base/printable.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace memd {
namespace {

bool IsDisplayed(uint32_t c) {
  const bool control = c < 0x20 || (c >= 0x7F && c < 0xA0);
  const bool surrogate = c >= 0xD800 && c < 0xE000;
  const bool reorders = (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069) || c == 0x200E || c == 0x200F;
  return !control && !surrogate && !reorders && c <= 0x10FFFF;
}

// The length of the displayed character that `bytes` starts with, or 0.
size_t DisplayedPrefix(absl::string_view bytes) {
  constexpr uint32_t kLeastByLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(bytes[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return IsDisplayed(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > bytes.size()) return 0;
  uint32_t c = lead & (0x7F >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    c = c << 6 | (next & 0x3F);
  }
  return c >= kLeastByLength[length] && IsDisplayed(c) ? length : 0;
}

// Whether it is all printable ASCII, as nearly every name is. It looks at eight bytes at a time.
bool IsPlain(absl::string_view bytes) {
  constexpr uint64_t kEach = 0x0101010101010101;
  uint64_t top_bits = 0;  // Of each byte that is below 0x20, or from 0x7F on.
  const auto look_at = [&](const char* start, size_t count) {
    uint64_t word = ' ' * kEach;
    std::memcpy(&word, start, count);
    top_bits |= word | (word - ' ' * kEach) | (word + kEach);
  };
  if (bytes.size() < sizeof(uint64_t)) {
    for (const char& byte : bytes) look_at(&byte, 1);
  } else {
    const size_t last = bytes.size() - sizeof(uint64_t);
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t))
      look_at(&bytes[std::min(at, last)], sizeof(uint64_t));
  }
  return (top_bits & 0x80 * kEach) == 0;
}

}  // namespace

void MakePrintable(std::string& bytes) {
  if (!IsPlain(bytes)) bytes = Printable(bytes);
}

std::string Printable(absl::string_view bytes) {
  if (IsPlain(bytes)) return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    const size_t length = DisplayedPrefix(bytes);
    if (length == 0) absl::StrAppend(&text, "\\x", absl::Hex(static_cast<uint8_t>(bytes[0]), absl::kZeroPad2));
    text.append(bytes.data(), length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

}  // namespace memd

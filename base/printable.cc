#include "base/printable.h"

#include <algorithm>
#include <bit>
#include <cstdint>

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

size_t PlainPrefix(absl::string_view bytes) {
  return std::ranges::find_if(bytes, [](uint8_t byte) { return byte < 0x20 || byte >= 0x7F; }) - bytes.begin();
}

}  // namespace

void MakePrintable(std::string& bytes) {
  if (PlainPrefix(bytes) < bytes.size()) bytes = Printable(bytes);
}

std::string Printable(absl::string_view bytes) {
  const size_t plain = PlainPrefix(bytes);
  std::string text(bytes.substr(0, plain));
  bytes.remove_prefix(plain);
  while (!bytes.empty()) {
    const size_t length = DisplayedPrefix(bytes);
    if (length == 0) absl::StrAppend(&text, "\\x", absl::Hex(static_cast<uint8_t>(bytes[0]), absl::kZeroPad2));
    text.append(bytes.data(), length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

}  // namespace memd

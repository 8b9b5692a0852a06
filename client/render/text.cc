#include "client/render/text.h"

#include <algorithm>
#include <cwchar>

#include "absl/strings/str_cat.h"

namespace memd {
namespace {

struct Prefix {
  size_t bytes = 0;
  size_t width = 0;
};

// The longest that fits. A byte that the locale cannot read takes one column.
Prefix Measure(absl::string_view text, size_t max_width) {
  char high_bits = 0;
  for (const char byte : text) high_bits |= static_cast<char>(byte & 0x80);
  if (high_bits == 0) return {std::min(text.size(), max_width), std::min(text.size(), max_width)};
  Prefix prefix;
  while (prefix.bytes < text.size()) {
    size_t bytes = 1;
    size_t width = 1;
    if (static_cast<unsigned char>(text[prefix.bytes]) >= 0x80) {
      std::mbstate_t state{};
      wchar_t character = 0;
      const size_t rest = text.size() - prefix.bytes;
      if (const size_t size = std::mbrtowc(&character, &text[prefix.bytes], rest, &state); size <= rest) {
        bytes = size;
        width = std::max(wcwidth(character), 0);
      }
    }
    if (prefix.width + width > max_width) break;
    prefix.bytes += bytes;
    prefix.width += width;
  }
  return prefix;
}

}  // namespace

size_t DisplayWidth(absl::string_view text) { return Measure(text, text.size() * 2).width; }

std::string Fit(absl::string_view text, size_t width, bool right_aligned) {
  Prefix prefix = Measure(text, width);
  const bool cut = prefix.bytes < text.size() && width > 0;
  if (cut) prefix = Measure(text, width - 1);
  std::string fitted(text.substr(0, prefix.bytes));
  if (cut) fitted += '~';
  return fitted.insert(right_aligned ? 0 : fitted.size(), width - prefix.width - (cut ? 1 : 0), ' ');
}

std::string FitKeepingEnd(absl::string_view text, size_t width) {
  if (width == 0 || DisplayWidth(text) <= width) return Fit(text, width, /*right_aligned=*/false);
  text.remove_prefix(Measure(text, DisplayWidth(text) - width + 1).bytes);
  return Fit(absl::StrCat("~", text), width, /*right_aligned=*/false);
}

}  // namespace memd

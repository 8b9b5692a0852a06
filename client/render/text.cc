#include "client/render/text.h"

#include <algorithm>
#include <cwchar>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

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

namespace {

// Where the bracket is that the one at `last` closes, or 0.
size_t OpeningOf(const std::string& text, size_t last, char open) {
  int depth = 0;
  for (size_t at = last; at > 0; --at) {
    depth += text[at] == text[last] ? 1 : (text[at] == open ? -1 : 0);
    if (depth == 0) return at;
  }
  return 0;
}

}  // namespace

std::string ShortName(const std::string& symbol) {
  std::string name = absl::StrReplaceAll(symbol, {{"(anonymous namespace)::", ""}});
  const size_t last = name.rfind(')');
  if (last == std::string::npos || name.find_first_of(":}", last) != std::string::npos) return name;
  if (const size_t parameters = OpeningOf(name, last, '('); parameters > 0) name.resize(parameters);
  // Only a template's name starts with the type that it returns.
  if (!name.ends_with('>') || absl::StrContains(name, "operator")) return name;
  for (size_t at = name.size() - 1; at > 0; at -= std::min<size_t>(at, 1)) {
    if (name[at] == ' ') return name.substr(at + 1);
    if (name[at] == '>') at = OpeningOf(name, at, '<');
    if (name[at] == ')') at = OpeningOf(name, at, '(');
  }
  return name;
}

}  // namespace memd

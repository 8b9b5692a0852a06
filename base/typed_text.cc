#include "base/typed_text.h"

#include <re2/re2.h>

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace memd {
namespace {

// Digits, perhaps in groups of three. So "1,5" is refused, and never read as 15.
constexpr const char* kDigits = R"((?:[1-9]\d{0,2}(?:[,_ ]\d{3})+|\d+))";

std::string Ungrouped(absl::string_view digits) {
  return absl::StrReplaceAll(digits, {{",", ""}, {"_", ""}, {" ", ""}});
}

}  // namespace

absl::StatusOr<std::vector<TypedLine>> TypedLines(absl::string_view text) {
  if (absl::StrContains(text, '\0')) return absl::InvalidArgumentError("it is UTF-16 or no text; save it as UTF-8");
  // Editors and web pages add marks and spaces that nobody sees.
  const std::string plain = absl::StrReplaceAll(
      text, {{"\uFEFF", ""}, {"\u200B", ""}, {"\u00A0", " "}, {"\x1a", ""}, {"\r\n", "\n"}, {"\r", "\n"}});
  const RE2 comment(R"((^|\s)#.*)", RE2::Latin1);
  std::vector<TypedLine> lines;
  int number = 0;
  for (const absl::string_view each : absl::StrSplit(plain, '\n')) {
    TypedLine line{++number, std::string(each)};
    RE2::Replace(&line.text, comment, "");
    absl::StripAsciiWhitespace(&line.text);
    if (!line.text.empty()) lines.push_back(std::move(line));
  }
  return lines;
}

absl::StatusOr<uint64_t> ParseWholeNumber(absl::string_view text) {
  static const RE2& decimal = *new RE2(absl::StrCat(R"(\+?)", kDigits));
  const std::string typed(absl::StripAsciiWhitespace(text));
  uint64_t number = 0;
  if (typed.starts_with("0x") ? absl::SimpleHexAtoi(typed, &number)
                              : RE2::FullMatch(typed, decimal) && absl::SimpleAtoi(Ungrouped(typed), &number)) {
    return number;
  }
  return absl::InvalidArgumentError(absl::StrCat("'", text.substr(0, 80), "' is not a whole number, such as 1000"));
}

absl::StatusOr<uint64_t> ParseSize(absl::string_view text) {
  static const RE2& pattern = *new RE2(absl::StrCat(R"(\s*()", kDigits, R"(?(?:\.\d+)?)\s*(?:([kmgt])i?)?b?\s*)"));
  constexpr absl::string_view kUnits = "kmgt";
  constexpr double kLargestBytes = 0x1p62;
  std::string digits;
  std::string unit;
  double number = 0;
  if (RE2::FullMatch(absl::AsciiStrToLower(text), pattern, &digits, &unit) &&
      absl::SimpleAtod(Ungrouped(digits), &number)) {
    const double bytes = unit.empty() ? number : std::ldexp(number, 10 * static_cast<int>(kUnits.find(unit) + 1));
    if (bytes <= kLargestBytes) return static_cast<uint64_t>(bytes);
  }
  return absl::InvalidArgumentError(absl::StrCat("'", text.substr(0, 80), "' is not a size, such as 512MiB or 1.5GiB"));
}

std::string HostPort::Text() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

absl::StatusOr<HostPort> ParseHostPort(absl::string_view text, std::optional<uint16_t> default_port) {
  static const RE2& pattern =
      *new RE2(R"((?:([\w.-]*)|\[([[:xdigit:]:.]+)\])(?::(\d+))?|([[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:.]*))");
  std::string name;
  std::string bracketed;
  std::string port;
  std::string bare_ipv6;
  uint32_t number = default_port.value_or(0);
  if (!RE2::FullMatch(std::string(text), pattern, &name, &bracketed, &port, &bare_ipv6) ||
      (!port.empty() && !absl::SimpleAtoi(port, &number)) || number == 0 || number > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", text.substr(0, 80), "' is not HOST:PORT, such as db-17:7641 or [::1]:7641"));
  }
  return HostPort{absl::AsciiStrToLower(name + bracketed + bare_ipv6), static_cast<uint16_t>(number)};
}

}  // namespace memd

#include "base/short_name.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace memd {
namespace {

using absl::string_view;

// Arguments up to this long stay, since "Sum<int>" and "Sum<double>" are told apart by nothing else.
constexpr size_t kLongestKeptArguments = 24;
constexpr string_view kOperator = "operator";

bool IsInIdentifier(char character) { return absl::ascii_isalnum(character) || character == '_'; }

// The length of an operator's name, such as "operator<<" or "operator new", if one starts at `at`; else 0.
size_t OperatorLength(string_view text, size_t at) {
  if (!absl::StartsWith(text.substr(at), kOperator) || (at > 0 && IsInIdentifier(text[at - 1]))) return 0;
  const string_view rest = text.substr(at + kOperator.size());
  if (absl::StartsWith(rest, "()") || absl::StartsWith(rest, "[]")) return kOperator.size() + 2;
  if (absl::StartsWith(rest, " ")) return kOperator.size() + 1;
  const size_t signs = std::min(rest.find_first_not_of("<>=!+-*/%&|^~,"), rest.size());
  // A space keeps "operator<" apart from template arguments.
  return signs == 0 ? 0 : kOperator.size() + signs + (absl::StartsWith(rest.substr(signs), " <") ? 1 : 0);
}

// The position just after the bracket that closes the one at `open`, or the end of `text` if none does.
size_t EndOfBrackets(string_view text, size_t open) {
  const char closing = text[open] == '<' ? '>' : (text[open] == '(' ? ')' : '}');
  size_t depth = 0;
  for (size_t at = open; at < text.size(); ++at) {
    if (text[at] == text[open]) ++depth;
    if (text[at] == closing && text[at - 1] != '-' && --depth == 0) return at + 1;
  }
  return text.size();
}

bool IsOnlyQualifiers(string_view text) {
  for (const string_view qualifier : {" const", " volatile", " &&", " &"}) absl::ConsumePrefix(&text, qualifier);
  return text.empty();
}

}  // namespace

std::string ShortName(string_view symbol) {
  if (std::ranges::none_of(symbol, [](char each) { return each == '(' || each == '<' || each == '['; }))
    return std::string(symbol);
  // The parts that the compiler splits off a function keep their suffix, as they do in C.
  const size_t clone = std::min(symbol.find(" [clone "), symbol.size());
  const std::string suffix = absl::StrReplaceAll(symbol.substr(clone), {{" [clone ", ""}, {"]", ""}});
  const std::string text = absl::StrReplaceAll(
      symbol.substr(0, clone),
      {{"(anonymous namespace)::", ""}, {"std::__cxx11::", "std::"}, {"std::__1::", "std::"}, {"[abi:cxx11]", ""}});

  std::string name;
  size_t name_start = 0;  // What precedes it is the return type.
  bool is_in_operator = false;
  for (size_t at = 0; at < text.size();) {
    if (const size_t length = OperatorLength(text, at); length > 0) {
      name.append(text, at, length);
      at += length;
      is_in_operator = true;
      continue;
    }
    const char first = text[at];
    if (first != '<' && first != '(' && first != '{') {
      name += text[at++];
      if (first == ' ' && !is_in_operator) name_start = name.size();
      continue;
    }
    const size_t end = EndOfBrackets(text, at);
    // Rust's "<T as Trait>::f" and Go's "main.(*T).F" have brackets that are not arguments.
    const bool are_arguments = !name.empty() && (is_in_operator || !absl::StrContains(" .:", name.back()));
    const string_view rest = string_view(text).substr(end);
    if (are_arguments && first == '(' && text[end - 1] == ')' && IsOnlyQualifiers(rest))
      return name.substr(name_start) + suffix;
    if (are_arguments && end - at > kLongestKeptArguments + 2) {
      absl::StrAppend(&name, text.substr(at, 1), "...", text.substr(end - 1, 1));
    } else if (first == '{' && end - at > kLongestKeptArguments + 2 && absl::StartsWith(&text[at], "{lambda(")) {
      const size_t number = EndOfBrackets(string_view(text).substr(0, end), text.find('(', at));
      absl::StrAppend(&name, "{lambda(...)", text.substr(number, end - number));
    } else {
      name.append(text, at, end - at);
    }
    // The qualifier of a function that encloses a lambda is not the end of a return type.
    at = end + (absl::StartsWith(rest, " const::") ? string_view(" const").size() : 0);
    is_in_operator &= first != '(';
  }
  return name + suffix;
}

}  // namespace memd

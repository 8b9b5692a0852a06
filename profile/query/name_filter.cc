#include "profile/query/name_filter.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/printable.h"
#include "base/short_name.h"
#include "profile/schema/stack_text.h"

namespace memd {

const std::string& OperandOf(const v1::Filter& filter) {
  return filter.has_pattern() ? filter.pattern() : (filter.has_exclude() ? filter.exclude() : filter.value());
}

std::string FilterText(const v1::Filter& filter) {
  return absl::StrCat(filter.key(), filter.has_exclude() ? "!=" : "=", OperandOf(filter));
}

bool HoldsCppNames(const Key& key) {
  return key.kind == Key::Kind::kSymbol || key.name == "stack" || key.name == "caller" || key.name == "type" ||
         key.name == "field";
}

std::string ShortFrames(absl::string_view stack) {
  std::string shortened;
  for (const absl::string_view frame : FramesOf(stack)) AppendFrame(ShortName(frame), shortened);
  return shortened;
}

bool HasWildcard(absl::string_view text) {
  if (absl::StrContains(text, "<*>")) return true;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '(' || text[at] == '<') ++depth;
    if ((text[at] == ')' || text[at] == '>') && depth > 0) --depth;
    if (text[at] == '*' && depth == 0 && !absl::EndsWith(text.substr(0, at), "operator")) return true;
  }
  return false;
}

bool MatchesPattern(absl::string_view pattern, absl::string_view text) {
  const size_t first = pattern.find('*');
  if (first == absl::string_view::npos) return pattern == text;
  const size_t last = pattern.rfind('*');
  if (!absl::ConsumePrefix(&text, pattern.substr(0, first)) || !absl::ConsumeSuffix(&text, pattern.substr(last + 1)))
    return false;
  // The earliest place for each piece leaves the most text for the others, so no other place needs to be tried.
  for (size_t star = first, next = 0; star < last; star = next) {
    next = pattern.find('*', star + 1);
    const absl::string_view piece = pattern.substr(star + 1, next - star - 1);
    const size_t found = text.find(piece);
    if (found == absl::string_view::npos) return false;
    text.remove_prefix(found + piece.size());
  }
  return true;
}

void NameFilter::Add(const v1::Filter& filter) {
  const std::string& text = OperandOf(filter);
  const bool is_pattern = (filter.has_pattern() || filter.has_exclude()) && HasWildcard(text);
  (filter.has_exclude() ? excluded_ : wanted_).push_back({Printable(text), is_pattern});
}

// "unknown" and "other" stand for the lack of a name, so no pattern matches them.
bool NameFilter::Test::Matches(absl::string_view name) const {
  return is_pattern ? name != kUnknownText && name != kFoldedText && MatchesPattern(text, name) : name == text;
}

bool NameFilter::Passes(const auto& matches) const {
  return (wanted_.empty() || std::ranges::any_of(wanted_, matches)) && std::ranges::none_of(excluded_, matches);
}

bool NameFilter::AllowsAnyOf(std::initializer_list<absl::string_view> names) const {
  return Passes([&](const Test& test) {
    return std::ranges::any_of(names, [&](absl::string_view name) { return test.Matches(name); });
  });
}

bool NameFilter::Allows(const Key& key, const std::string& name) const {
  const std::string whole = Demangled(key, name);
  const std::string bare = Demangled(key, name, /*with_parameters=*/false);
  const std::string shortened = HoldsCppNames(key) ? ShortFrames(whole) : whole;
  // Parameters, and the mangled form that spells them too, count only for a pattern that is written in that form.
  // Otherwise "*string*" would match every function that takes a string.
  return Passes([&](const Test& test) {
    return test.Matches(bare) || test.Matches(shortened) ||
           ((!test.is_pattern || absl::StrContains(test.text, '(')) && test.Matches(whole)) ||
           ((!test.is_pattern || test.text.starts_with('_')) && test.Matches(name));
  });
}

}  // namespace memd

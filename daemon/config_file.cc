#include "daemon/config_file.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/typed_text.h"

namespace memd {
namespace {

absl::Status Mistake(auto... words) { return absl::InvalidArgumentError(absl::StrCat(words...)); }

absl::StatusOr<std::string> Unquote(const std::string& value) {
  static const auto& [quoted, has_quote] =
      *new std::array<RE2, 2>{R"re((?:"([^"]*)"|'([^']*)'|[“‘](.*)[”’]))re", R"(^["'“‘]|["'”’]$)"};
  std::array<std::string, 3> inner;
  if (RE2::FullMatch(value, quoted, inner.data(), &inner[1], &inner[2])) return inner[0] + inner[1] + inner[2];
  if (RE2::PartialMatch(value, has_quote)) return Mistake("has a quote without its partner, or a # within quotes");
  return value;
}

// `text` is what follows the flag's name.
absl::StatusOr<std::vector<std::string>> ValuesFor(const CLI::Option& option, const std::string& text,
                                                   bool has_equals) {
  const bool is_switch = option.get_expected_max() == 0;
  if (is_switch && text.empty() && !has_equals) return std::vector<std::string>{"true"};
  std::vector<std::string> values;
  if (option.get_delimiter() != '\0') {
    values = absl::StrSplit(text, absl::ByAnyChar(", \t\"'[]"), absl::SkipEmpty());
  } else {
    ASSIGN_OR_RETURN(const std::string value, Unquote(text));
    if (value.starts_with("~/") || value.starts_with('$'))
      return Mistake("has a ~ or a $, which only a shell would expand; write the value out");
    if (!value.empty()) values = {value};
  }
  if (values.empty()) return Mistake("gives ", option.get_name(), " no value; add one, or remove the line");
  return values;
}

absl::Status AddLine(const CLI::App& app, const std::string& line, std::vector<CLI::ConfigItem>& items) {
  static const RE2& pattern = *new RE2(R"((?:--)?([\w-]+)(?:\s*(=|:\s|:$)\s*|\s+|$)(.*?)\s*;?)");
  std::string name;
  std::string equals;
  std::string text;
  if (!RE2::FullMatch(line, pattern, &name, &equals, &text)) return Mistake("is not FLAG = VALUE");
  name = absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", "-"}});
  const CLI::Option* option = app.get_option_no_throw("--" + name);
  if (option == nullptr || !option->get_configurable()) return Mistake("has '", name, "', which is not a flag of memd");
  ASSIGN_OR_RETURN(const std::vector<std::string> values, ValuesFor(*option, text, !equals.empty()));

  // CLI11 would drop all but the first item of a flag.
  const auto earlier = std::ranges::find(items, name, &CLI::ConfigItem::name);
  if (earlier == items.end()) {
    items.push_back({{}, name, values});
  } else if (option->get_expected_max() > 1) {
    earlier->inputs.insert(earlier->inputs.end(), values.begin(), values.end());
  } else if (earlier->inputs != values) {
    return Mistake("gives ", option->get_name(), " a second value; remove one of the two lines");
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<CLI::ConfigItem> ConfigFile::from_config(std::istream& input) const {
  const absl::StatusOr<std::vector<TypedLine>> lines = TypedLines(std::string(std::istreambuf_iterator(input), {}));
  if (!lines.ok()) throw CLI::ValidationError("--config", std::string(lines.status().message()));
  std::vector<CLI::ConfigItem> items;
  for (const TypedLine& line : *lines) {
    if (line.text.starts_with(';')) continue;  // A comment, as systemd's files have them.
    if (const absl::Status status = AddLine(app_, line.text, items); !status.ok())
      throw CLI::ValidationError("--config", absl::StrCat("line ", line.number, " ", status.message()));
  }
  return items;
}

}  // namespace memd

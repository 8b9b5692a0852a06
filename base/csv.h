// Text as a cell of CSV.

#pragma once

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace memd {

// `text` is printable.
inline void AppendCsvCell(absl::string_view text, std::string& out) {
  // A spreadsheet would run a name such as "=cmd|..." as a formula.
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(text).substr(0, 1);
  const absl::string_view guard = start == "=" || start == "+" || start == "-" || start == "@" ? "'" : "";
  if (std::ranges::any_of(text, [](char c) { return c == ',' || c == '"' || c == ';'; })) {
    absl::StrAppend(&out, "\"", guard, absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
  } else {
    out.append(guard.data(), guard.size()).append(text.data(), text.size());
  }
}

}  // namespace memd

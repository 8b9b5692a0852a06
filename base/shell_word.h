// Quotes text for commands that are printed for the user to paste into a shell.

#pragma once

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace memd {

// One word of a POSIX shell that stands for exactly `text`. It is quoted only if it has to be.
inline std::string ShellWord(absl::string_view text) {
  const auto is_plain = [](char each) { return absl::ascii_isalnum(each) || absl::StrContains("_-+=.,:/@%", each); };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

}  // namespace memd

// The values of the key `stack`: functions from the outermost to the sampled one, as in "main;Compact;memmove".

#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "profile/schema/keys.h"

namespace memd {

inline constexpr char kFrameSeparator = ';';
// The first frame of a stack whose outermost callers are not known.
inline constexpr absl::string_view kTruncatedFrame = "[truncated]";

// Adds an inner frame. A semicolon within its name, as Java and Rust have them, becomes a colon.
void AppendFrame(absl::string_view function, std::string& stack);

// Outermost first. They point into `stack`.
std::vector<absl::string_view> FramesOf(absl::string_view stack);

// A value of any key that is a name, with the symbols in it demangled.
std::string Demangled(const Key& key, absl::string_view name, bool with_parameters = true);

}  // namespace memd

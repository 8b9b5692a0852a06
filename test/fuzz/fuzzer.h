// What each fuzzer defines, and what they share. `./dev fuzz` runs them.

#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/fd.h"

namespace memd::fuzz {

// Sound inputs to start from.
std::vector<std::string> Seeds();
void Fuzz(absl::string_view input);

inline void Require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "This does not hold: %s\n", property);
  std::abort();
}

// Takes a choice among `count` from the front of `input`.
inline size_t Choose(absl::string_view& input, size_t count) {
  if (input.empty()) return 0;
  const auto byte = static_cast<uint8_t>(input[0]);
  input.remove_prefix(1);
  return byte % count;
}

// The seed for which Choose() gives `choice`, and leaves `rest`.
inline std::string Chosen(size_t choice, const std::string& rest) { return static_cast<char>(choice) + rest; }

// It is in memory, and has no name but PathOf().
Fd FileWith(absl::string_view bytes);

}  // namespace memd::fuzz

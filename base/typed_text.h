// Reads what people type: lists in files, numbers, sizes and network addresses.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace memd {

struct TypedLine {
  int number;
  std::string text;
};

// The lines that say something, less surrounding space and comments, which start with #.
absl::StatusOr<std::vector<TypedLine>> TypedLines(absl::string_view text);

// "1000", "1,000", "1_000" or "0x3e8". A leading zero does not make it octal.
absl::StatusOr<uint64_t> ParseWholeNumber(absl::string_view text);

// In bytes: "512MiB", "1.5 GB", "128Mi" or "100M". Every unit is a power of 1,024.
absl::StatusOr<uint64_t> ParseSize(absl::string_view text);

struct HostPort {
  std::string host;  // In lower case. Empty is every address of this machine.
  uint16_t port = 0;

  std::string Text() const;
};

// "db-17:7641", "[::1]:7641" or ":7641". With a default port, also a name or address alone.
absl::StatusOr<HostPort> ParseHostPort(absl::string_view text, std::optional<uint16_t> default_port = {});

}  // namespace memd

// Numbers for people.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"

namespace memd {

std::string WithCommas(uint64_t number);          // 1,234,567
std::string ByteCount(uint64_t bytes);            // 1.2 MiB
std::string Rounded(absl::Duration duration);     // 4m59s, 1.5s
std::string Tenths(std::optional<double> value);  // 12.3, or empty

}  // namespace memd

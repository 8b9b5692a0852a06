#include "client/render/numbers.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace memd {

std::string WithCommas(uint64_t number) {
  std::string text = absl::StrCat(number);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string ByteCount(uint64_t bytes) {
  auto number = static_cast<double>(bytes);
  const char* unit = "B";
  for (const char* next : {"KiB", "MiB", "GiB", "TiB"}) {
    if (number < 1024) break;
    number /= 1024;
    unit = next;
  }
  return absl::StrFormat("%.*f %s", bytes >= 1024 && number < 100 ? 1 : 0, number, unit);
}

std::string Rounded(absl::Duration duration) {
  absl::Duration unit = absl::Seconds(1);
  while (unit > absl::Microseconds(1) && duration < 10 * unit) unit /= 10;
  return absl::FormatDuration(absl::Trunc(duration + unit / 2, unit));
}

std::string Tenths(std::optional<double> value) {
  if (!value) return "";
  const auto tenths = static_cast<uint64_t>(std::llround(*value * 10));
  return absl::StrCat(tenths / 10, ".", tenths % 10);
}

}  // namespace memd

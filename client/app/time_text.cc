#include "client/app/time_text.h"

#include <re2/re2.h>

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/times.h"

namespace memd {
namespace {

std::optional<absl::Time> ParseDate(const std::string& text, absl::TimeZone zone) {
  for (const char* time_of_day : {"", "T%H:%M", "T%H:%M:%E*S", " %H:%M", " %H:%M:%E*S"}) {
    for (const char* offset : {"", " %Ez"}) {
      absl::Time time;
      if (absl::ParseTime(absl::StrCat("%Y-%m-%d", time_of_day, offset), text, zone, &time, nullptr)) return time;
    }
  }
  return std::nullopt;
}

// Months and years are not accepted, because they have no fixed length.
std::optional<absl::Duration> UnitNamed(absl::string_view name) {
  constexpr std::pair<absl::string_view, absl::Duration> kUnits[] = {
      {"ns nsec nsecs nanosecond nanoseconds", absl::Nanoseconds(1)},
      {"us usec usecs microsecond microseconds", absl::Microseconds(1)},
      {"ms msec msecs millisecond milliseconds", absl::Milliseconds(1)},
      {"s sec secs second seconds", absl::Seconds(1)},
      {"m min mins minute minutes", absl::Minutes(1)},
      {"h hr hrs hour hours", absl::Hours(1)},
      {"d day days", absl::Hours(24)},
      {"w wk wks week weeks", absl::Hours(24 * 7)}};
  for (const auto& [spellings, unit] : kUnits) {
    for (const absl::string_view spelling : absl::StrSplit(spellings, ' ')) {
      if (spelling == name) return unit;
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<absl::Duration> ParseLength(absl::string_view text) {
  constexpr absl::Duration kCentury = absl::Hours(24 * 36500);  // So that no sum of times overflows.
  const std::string typed = absl::AsciiStrToLower(absl::StripPrefix(absl::StripAsciiWhitespace(text), "+"));
  if (typed == "0") return absl::ZeroDuration();
  // A number and the whole word after it. So "30mins" is never 30 "m" and something else.
  const RE2 term(R"((\d+\.?\d*|\.\d+)\s*([a-z]+)(?:, +|\s*)(?:and +)?)");
  re2::StringPiece rest = typed;
  absl::Duration length;
  double number = 0;
  for (std::string unit; RE2::Consume(&rest, term, &number, &unit);) {
    const std::optional<absl::Duration> one = UnitNamed(unit);
    length += one ? number * *one : absl::InfiniteDuration();
  }
  if (typed.empty() || !rest.empty() || length > kCentury)
    return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not a length of time such as 30s, 5m or 1h30m"));
  return length;
}

absl::StatusOr<v1::Moment> ParseMoment(absl::string_view text, absl::Time now, absl::TimeZone zone) {
  const std::string typed =
      absl::StrReplaceAll(absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text)), {{"UTC", "Z"}});
  v1::Moment moment;
  if (const absl::StatusOr<absl::Duration> ago = ParseLength(typed == "NOW" ? "0" : absl::StripSuffix(typed, " AGO"));
      ago.ok()) {
    *moment.mutable_ago() = ToProto(*ago);
    return moment;
  }
  std::optional<absl::Time> time = ParseDate(typed, zone);
  const absl::CivilDay today = absl::ToCivilDay(now, zone);
  for (const absl::CivilDay day : {today, today - 1}) {
    if (time) break;
    time = ParseDate(absl::StrCat(absl::FormatCivilTime(day), "T", typed), zone);
    if (time > now) time.reset();
  }
  if (!time) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", text, "' is not a time; use a length such as 90s or 1h30m, or 03:10, or 2027-01-31T03:10"));
  }
  *moment.mutable_time() = ToProto(*time);
  return moment;
}

}  // namespace memd

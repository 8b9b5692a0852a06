#include "client/app/time_text.h"

#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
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

}  // namespace

absl::StatusOr<absl::Duration> ParseLength(absl::string_view text) {
  std::string rest = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}, {"min", "m"}});
  absl::Duration length;
  // Abseil's largest unit is the hour.
  if (double days = 0; rest.find('d') != std::string::npos && absl::SimpleAtod(rest.substr(0, rest.find('d')), &days)) {
    length = absl::Hours(24 * days);
    rest = absl::StrCat("0s", rest.substr(rest.find('d') + 1));
  }
  absl::Duration more;
  if (!absl::ParseDuration(rest, &more) || length + more < absl::ZeroDuration() ||
      length + more > absl::Hours(24 * 36500)) {
    return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not a length of time such as 30s, 5m or 1h30m"));
  }
  return length + more;
}

absl::StatusOr<v1::Moment> ParseMoment(absl::string_view text, absl::Time now, absl::TimeZone zone) {
  const std::string typed =
      absl::StrReplaceAll(absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text)), {{"UTC", "Z"}});
  v1::Moment moment;
  if (const absl::StatusOr<absl::Duration> ago = ParseLength(typed == "NOW" ? "0" : typed); ago.ok()) {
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

#include "client/app/query_flags.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/app/time_text.h"
#include "profile/query/moment.h"
#include "profile/query/name_filter.h"
#include "profile/query/selection.h"
#include "profile/schema/keys.h"

namespace memd {
namespace {

absl::Status SetMoment(absl::string_view option, const std::string& text, absl::Time now, v1::Moment& moment) {
  const absl::StatusOr<v1::Moment> parsed = ParseMoment(text, now, absl::LocalTimeZone());
  if (!parsed.ok()) return absl::InvalidArgumentError(absl::StrCat(option, ": ", parsed.status().message()));
  moment = *parsed;
  return absl::OkStatus();
}

absl::Status SetTimes(const QueryFlags& flags, absl::Time now, v1::QueryRequest& request) {
  if (!flags.since.empty()) RETURN_IF_ERROR(SetMoment("--since", flags.since, now, *request.mutable_since()));
  // The latest 03:15 within a day of --since is the first one after it.
  const absl::Time horizon = request.since().has_time() ? FromProto(request.since().time()) + absl::Hours(24) : now;
  if (!flags.until.empty()) RETURN_IF_ERROR(SetMoment("--until", flags.until, horizon, *request.mutable_until()));
  if (!flags.at.empty()) {
    RETURN_IF_ERROR(SetMoment("--at", flags.at, now, *request.mutable_since()));
    const absl::Duration length = absl::Nanoseconds(1);
    const v1::Moment& at = request.since();
    if (at.has_time()) {
      *request.mutable_until()->mutable_time() = ToProto(FromProto(at.time()) + length);
    } else {
      *request.mutable_until()->mutable_ago() = ToProto(FromProto(at.ago()) - length);
    }
  }
  if (Resolve(request.since(), now, absl::InfinitePast()) >= Resolve(request.until(), now, absl::InfiniteFuture())) {
    return absl::InvalidArgumentError("--since must be earlier than --until, as in --since 10m --until 5m");
  }
  return absl::OkStatus();
}

absl::Status AddFilter(const std::string& text, v1::QueryRequest& request) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("--filter takes KEY=VALUE or KEY!=VALUE, as in mem=RAM, not '", text, "'"));
  }
  absl::string_view name = absl::string_view(text).substr(0, equals);
  const bool is_negated = absl::ConsumeSuffix(&name, "!");
  ASSIGN_OR_RETURN(const Key* const key, FindKey(name));
  const std::string operand = Printable(text.substr(equals + 1));
  v1::Filter& filter = *request.add_filters();
  filter.set_key(std::string(key->name));
  if (is_negated) {
    filter.set_exclude(operand);
  } else {
    HasWildcard(operand) ? filter.set_pattern(operand) : filter.set_value(operand);
  }
  if (key->is_name()) return absl::OkStatus();
  google::protobuf::RepeatedPtrField<v1::Filter> alone;
  *alone.Add() = filter;
  return Selection::Parse({}, alone).status();
}

}  // namespace

absl::StatusOr<v1::QueryRequest> MakeQuery(const QueryFlags& flags, absl::Time now) {
  v1::QueryRequest request;
  const std::string keys = absl::StrJoin(flags.keys, ",");
  for (const absl::string_view name : absl::StrSplit(keys, ',', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(const Key* const key, FindKey(name));
    const std::string spelled(key->name);
    if (std::ranges::count(request.keys(), spelled) == 0) request.add_keys(spelled);
  }
  for (const std::string& text : flags.filters) RETURN_IF_ERROR(AddFilter(text, request));
  request.set_no_demangle(flags.no_demangle);
  RETURN_IF_ERROR(SetTimes(flags, now, request));
  return request;
}

absl::Status SetRange(const std::string& range, QueryFlags& flags) {
  if (range.find("..") == std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("'", range, "' is not a range such as 13:30..13:55, 20m..10m or 10m.."));
  }
  std::tie(flags.since, flags.until) =
      std::pair<std::string, std::string>(absl::StrSplit(range, absl::MaxSplits("..", 1)));
  flags.at.clear();
  return absl::OkStatus();
}

}  // namespace memd

#include "client/options.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/time_text.h"
#include "profile/query/moment.h"
#include "profile/schema/keys.h"

namespace memd {
namespace {

absl::Status SetMoment(absl::string_view option, const std::string& text, absl::Time now, v1::Moment& moment) {
  const absl::StatusOr<v1::Moment> parsed = ParseMoment(text, now, absl::LocalTimeZone());
  if (!parsed.ok()) return absl::InvalidArgumentError(absl::StrCat(option, ": ", parsed.status().message()));
  moment = *parsed;
  return absl::OkStatus();
}

absl::Status SetTimes(const Options& options, v1::QueryRequest& request) {
  absl::Status status;
  if (!options.since.empty()) status.Update(SetMoment("--since", options.since, options.now, *request.mutable_since()));
  // The latest 03:15 within a day of --since is the first one after it.
  const absl::Time horizon =
      request.since().has_time() ? FromProto(request.since().time()) + absl::Hours(24) : options.now;
  if (!options.until.empty()) status.Update(SetMoment("--until", options.until, horizon, *request.mutable_until()));
  if (!options.at.empty()) {
    status.Update(SetMoment("--at", options.at, options.now, *request.mutable_since()));
    const absl::Duration length = absl::Nanoseconds(1);
    const v1::Moment& at = request.since();
    if (at.has_time()) {
      *request.mutable_until()->mutable_time() = ToProto(FromProto(at.time()) + length);
    } else {
      *request.mutable_until()->mutable_ago() = ToProto(FromProto(at.ago()) - length);
    }
  }
  const absl::Time now = options.now;
  if (status.ok() &&
      Resolve(request.since(), now, absl::InfinitePast()) >= Resolve(request.until(), now, absl::InfiniteFuture())) {
    return absl::InvalidArgumentError("--since must be earlier than --until, as in --since 10m --until 5m");
  }
  return status;
}

}  // namespace

absl::StatusOr<v1::QueryRequest> MakeQuery(const Options& options, absl::string_view default_keys,
                                           uint32_t table_limit) {
  v1::QueryRequest request;
  const std::string keys = options.keys.empty() ? std::string(default_keys) : absl::StrJoin(options.keys, ",");
  for (const absl::string_view name : absl::StrSplit(keys, ',', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(const Key* const key, FindKey(name));
    const std::string spelled(key->name);
    if (std::ranges::count(request.keys(), spelled) == 0) request.add_keys(spelled);
  }
  for (const std::string& text : options.filters) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      return absl::InvalidArgumentError(absl::StrCat("--filter takes KEY=VALUE, as in mem=RAM, not '", text, "'"));
    }
    ASSIGN_OR_RETURN(const Key* const key, FindKey(text.substr(0, equals)));
    v1::Filter& filter = *request.add_filters();
    filter.set_key(std::string(key->name));
    filter.set_value(Printable(text.substr(equals + 1)));
    if (!key->is_name()) {
      RETURN_IF_ERROR(key->Parse(absl::StripAsciiWhitespace(filter.value())).status());
    }
  }
  request.set_limit(
      options.limit.value_or(options.format == Format::kTable || options.format == Format::kHtml ? table_limit : 0));
  request.set_no_demangle(options.no_demangle);
  RETURN_IF_ERROR(SetTimes(options, request));
  return request;
}

}  // namespace memd

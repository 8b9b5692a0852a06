#include "daemon/serve/http_pages.h"

#include <algorithm>
#include <iterator>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/printable.h"
#include "base/times.h"
#include "daemon/serve/history_backend.h"
#include "daemon/serve/status.h"
#include "profile/export/pprof.h"

namespace memd {
namespace {

constexpr uint32_t kDefaultSeconds = 10, kMaxSeconds = 3600;
// Pyroscope takes 16,000 samples in a profile, and the rows of "other" need some of those.
constexpr uint32_t kMaxProfileRows = 10'000;

struct ProfileRequest {
  uint32_t seconds = kDefaultSeconds;
  PprofOptions options = PprofOptions::FewLabels();
};

// Scrapers add parameters of their own, so unknown ones are ignored.
absl::StatusOr<ProfileRequest> ParseProfileRequest(const HttpRequest& http) {
  ProfileRequest request;
  for (const auto& [name, value] : http.parameters) {
    const std::vector<std::string> list = absl::StrSplit(value, ',', absl::SkipEmpty());
    if (name == "seconds") {
      if (!absl::SimpleAtoi(value, &request.seconds) || request.seconds < 1 || request.seconds > kMaxSeconds)
        return absl::InvalidArgumentError(absl::StrCat("seconds takes a whole number from 1 to ", kMaxSeconds));
    } else if (name == "labels") {
      request.options.labels = value == "all" ? PprofOptions().labels : list;
    } else if (name == "frames") {
      request.options.frames = list;
    }
  }
  return request;
}

HttpResponse ErrorResponse(const absl::Status& status) {
  return {absl::IsInvalidArgument(status) ? 400 : 503, absl::StrCat(Printable(status.message()), "\n")};
}

}  // namespace

HttpResponse HttpPages::Answer(const HttpRequest& request) {
  if (request.path == "/metrics") {
    std::vector<prometheus::MetricFamily> profile = counters_.Families();
    std::ranges::move(findings_.Families(), std::back_inserter(profile));
    return {200, MetricsText(served_, std::move(profile)), kPrometheusTextType};
  }
  if (request.path == "/debug/pprof/memaccess") {
    const absl::Cleanup leave = [this] { --profiles_; };
    if (++profiles_ > kMaxProfiles) return {503, "too many profiles are being made; ask again later\n"};
    return Profile(request);
  }
  return {request.path == "/" ? 200 : 404, "memd serves /metrics and /debug/pprof/memaccess?seconds=N\n"};
}

// The last `seconds` that have closed. Waiting for new ones, as Go does, would gain nothing.
HttpResponse HttpPages::Profile(const HttpRequest& http) {
  const absl::StatusOr<ProfileRequest> request = ParseProfileRequest(http);
  if (!request.ok()) return ErrorResponse(request.status());
  Call call(served_);
  absl::StatusOr<Pprof> profile;
  const absl::Status status = call.Query([&] {
    const absl::Time end = served_.history.NewestEnd().value_or(served_.clock.Now());
    v1::QueryRequest query;
    *query.mutable_since()->mutable_time() = ToProto(end - absl::Seconds(request->seconds));
    *query.mutable_until()->mutable_time() = ToProto(end);
    query.set_limit(kMaxProfileRows);
    HistoryBackend backend(call);
    return (profile = MakePprof(query, backend, request->options)).status();
  });
  if (!status.ok()) return ErrorResponse(status);
  return {200, std::move(profile->gzipped), "application/octet-stream"};
}

}  // namespace memd

#include "daemon/serve/http_pages.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "daemon/serve/history_backend.h"
#include "daemon/serve/status.h"
#include "profile/export/pprof.h"

namespace memd {
namespace {

constexpr uint32_t kDefaultSeconds = 10, kMaxSeconds = 3600;
// Pyroscope takes 16,000 samples in a profile, and the rows of "other" need some of those.
constexpr uint32_t kMaxProfileRows = 10'000;

}  // namespace

HttpResponse HttpPages::Answer(const HttpRequest& request) {
  if (request.path == "/metrics") return {200, MetricsText(served_, counters_), kPrometheusTextType};
  if (request.path == "/debug/pprof/memaccess") {
    const absl::Cleanup leave = [this] { --profiles_; };
    if (++profiles_ > kMaxProfiles) return {503, "too many profiles are being made; ask again later\n"};
    return Profile(request);
  }
  return {request.path == "/" ? 200 : 404, "memd serves /metrics and /debug/pprof/memaccess?seconds=N\n"};
}

// The last `seconds` that have closed. Waiting for new ones, as Go does, would gain nothing.
HttpResponse HttpPages::Profile(const HttpRequest& request) {
  uint32_t seconds = kDefaultSeconds;
  if (const auto given = request.parameters.find("seconds"); given != request.parameters.end()) {
    if (!absl::SimpleAtoi(given->second, &seconds) || seconds < 1 || seconds > kMaxSeconds)
      return {400, absl::StrCat("seconds takes a whole number from 1 to ", kMaxSeconds, "\n")};
  }

  Call call(served_);
  absl::StatusOr<Pprof> profile;
  const absl::Status status = call.Query([&] {
    const absl::Time end = served_.history.NewestEnd().value_or(served_.clock.Now());
    v1::QueryRequest query;
    *query.mutable_since()->mutable_time() = ToProto(end - absl::Seconds(seconds));
    *query.mutable_until()->mutable_time() = ToProto(end);
    query.set_limit(kMaxProfileRows);
    HistoryBackend backend(call);
    return (profile = MakePprof(query, backend)).status();
  });
  if (!status.ok()) return {503, absl::StrCat(status.message(), "\n")};
  return {200, std::move(profile->gzipped), "application/octet-stream"};
}

}  // namespace memd

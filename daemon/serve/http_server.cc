#include "daemon/serve/http_server.h"

#include <civetweb.h>

#include <array>
#include <atomic>
#include <future>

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
// Pyroscope takes 16,000, and what is left over needs some.
constexpr uint32_t kMaxProfileRows = 10'000;

constexpr int kMaxProfiles = 4;

struct Response {
  int code;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

// The last `seconds` that have closed. Waiting for new ones, as Go does, would gain nothing.
Response Profile(absl::string_view parameters, Served& served) {
  std::array<char, 16> text{};
  uint32_t seconds = kDefaultSeconds;
  const bool is_given = !parameters.empty() &&
                        mg_get_var(parameters.data(), parameters.size(), "seconds", text.data(), text.size()) != -1;
  if (is_given && !(absl::SimpleAtoi(text.data(), &seconds) && seconds >= 1 && seconds <= kMaxSeconds))
    return {400, absl::StrCat("seconds takes a whole number from 1 to ", kMaxSeconds, "\n")};

  Call call(served);
  absl::StatusOr<Pprof> profile;
  const absl::Status status = call.Query([&] {
    const absl::Time end = served.history.NewestEnd().value_or(served.clock.Now());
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

Response Answer(const mg_request_info& request, Served& served, const ProfileCounters& counters) {
  const absl::string_view method = request.request_method;
  const absl::string_view path = absl::NullSafeStringView(request.local_uri);
  if (method != "GET" && method != "HEAD") return {405, "use GET\n"};
  if (path == "/metrics") return {200, MetricsText(served, counters), "text/plain; version=0.0.4; charset=utf-8"};
  if (path == "/debug/pprof/memaccess") {
    // They may wait long for their turns, and must leave threads for /metrics.
    static std::atomic<int> profiles = 0;
    const absl::Cleanup leave = [] { --profiles; };
    if (++profiles > kMaxProfiles) return {503, "too many profiles are being made; ask again later\n"};
    // The server's own threads have too little stack to demangle a long name.
    return std::async(std::launch::async, Profile, absl::NullSafeStringView(request.query_string), std::ref(served))
        .get();
  }
  return {path == "/" ? 200 : 404, "memd serves /metrics and /debug/pprof/memaccess?seconds=N\n"};
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const HostPort& address, Served& served,
                                                              const ProfileCounters& counters) {
  mg_callbacks callbacks{};
  callbacks.begin_request = [](mg_connection* connection) {
    const mg_request_info& request = *mg_get_request_info(connection);
    const auto& server = *static_cast<const HttpServer*>(request.user_data);
    const Response response = Answer(request, server.served_, server.counters_);
    mg_response_header_start(connection, response.code);
    mg_response_header_add(connection, "Content-Type", response.type, -1);
    mg_response_header_add(connection, "Content-Length", absl::StrCat(response.body.size()).c_str(), -1);
    mg_response_header_send(connection);
    if (absl::string_view(request.request_method) != "HEAD")
      mg_write(connection, response.body.data(), response.body.size());
    return response.code;
  };
  const std::string ports = address.host.empty() ? absl::StrCat(address.port) : address.Text();
  std::array options = {"listening_ports",
                        ports.c_str(),
                        "num_threads",
                        "8",
                        "request_timeout_ms",
                        "5000",
                        "tcp_nodelay",
                        "1",
                        static_cast<const char*>(nullptr)};
  std::unique_ptr<HttpServer> server(new HttpServer(served, counters));
  server->context_ = mg_start(&callbacks, server.get(), options.data());
  if (server->context_ != nullptr) return server;
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot listen on ", address.Text(), "; give --http an address of this machine, and a free port from 1024 up"));
}

HttpServer::~HttpServer() { mg_stop(context_); }

}  // namespace memd

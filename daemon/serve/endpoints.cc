#include "daemon/serve/endpoints.h"

#include "absl/strings/str_cat.h"
#include "base/listener.h"
#include "base/status_macros.h"
#include "daemon/serve/mutual_tls.h"

namespace memd {

absl::Status Endpoints::Start(const RunDir& run_dir) {
  constexpr size_t kTcpConnections = 1024, kLocalConnections = 512;
  if (options_.listen) {
    RETURN_IF_ERROR(options_.tls.Expiry().status());
    ASSIGN_OR_RETURN(Fd listener, ListenOn(*options_.listen, "--listen"));
    tcp_ = std::move(listener);
    servers_.emplace_back(
        tcp_, served_,
        Server::Options{.tls = MutualTls(options_.tls, options_.allowed_clients), .max_connections = kTcpConnections});
  }
  if (options_.http) {
    ASSIGN_OR_RETURN(std::unique_ptr<HttpServer> http, HttpServer::Start(*options_.http, HttpPages::kThreads,
                                                                         std::bind_front(&HttpPages::Answer, &pages_)));
    http_ = std::move(http);
  }
  servers_.emplace_back(run_dir.admin_socket(), served_,
                        Server::Options{.is_admin = true, .max_connections = kLocalConnections});
  servers_.emplace_back(run_dir.read_socket(), served_, Server::Options{.max_connections = kLocalConnections});
  return absl::OkStatus();
}

void Endpoints::SetHealthy(bool healthy) {
  for (Server& server : servers_) server.SetHealthy(healthy);
}

std::string Endpoints::CheckCertificate() {
  if (!options_.listen) return "";
  const absl::StatusOr<absl::Time> expiry = options_.tls.Expiry();
  served_.tls_expiry_seconds = absl::ToUnixSeconds(expiry.value_or(absl::UnixEpoch()));
  if (!expiry.ok()) return std::string(expiry.status().message());
  return *expiry > served_.clock.Now()
             ? ""
             : absl::StrCat("--tls-cert ", options_.tls.certificate, " has expired; replace it, with no restart");
}

}  // namespace memd

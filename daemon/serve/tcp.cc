#include "daemon/serve/tcp.h"

#include <grpcpp/security/server_credentials.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace memd {
namespace {

namespace tls = grpc::experimental;

// Runs in the handshake, after the chain has been checked, and so guards every service.
class AllowList final : public tls::ExternalCertificateVerifier {
 public:
  explicit AllowList(std::vector<std::string> names) : names_(std::move(names)) {}

  bool Verify(tls::TlsCustomVerificationCheckRequest* request, std::function<void(grpc::Status)> /*callback*/,
              grpc::Status* status) override {
    std::vector<grpc::string_ref> hosts = request->dns_names();
    const std::vector<grpc::string_ref> uris = request->uri_names();
    if (hosts.empty() && uris.empty()) hosts.push_back(request->common_name());
    const bool is_allowed = std::ranges::any_of(names_, [&](const std::string& name) {
      const auto is_host = [&](grpc::string_ref host) {
        return absl::EqualsIgnoreCase({host.data(), host.size()}, name);
      };
      return std::ranges::any_of(hosts, is_host) || std::ranges::count(uris, grpc::string_ref(name)) > 0;
    });
    *status = is_allowed ? grpc::Status::OK : grpc::Status(grpc::UNAUTHENTICATED, "the name is not in --tls-allow");
    return true;
  }
  void Cancel(tls::TlsCustomVerificationCheckRequest* /*request*/) override {}

 private:
  const std::vector<std::string> names_;
};

Fd Bind(const addrinfo& address) {
  Fd fd(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  const int off = 0;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  if (bind(fd.get(), address.ai_addr, address.ai_addrlen) != 0 || listen(fd.get(), SOMAXCONN) != 0) return {};
  return fd;
}

}  // namespace

absl::StatusOr<Fd> ListenOn(const HostPort& address) {
  const auto refuse = [&](const char* why) {
    return absl::FailedPreconditionError(absl::StrCat("cannot listen on ", address.Text(), " (", why,
                                                      "); give --listen an address of this machine and a free port"));
  };
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const bool has_ipv6 = Fd(socket(AF_INET6, SOCK_STREAM, 0)).valid();
  const std::string host = address.host.empty() ? (has_ipv6 ? "::" : "0.0.0.0") : address.host;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found); error != 0)
    return refuse(gai_strerror(error));
  const absl::Cleanup free = [found] { freeaddrinfo(found); };
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (Fd fd = Bind(*each); fd.valid()) return fd;
    if (errno == EADDRINUSE) break;
  }
  return refuse(std::strerror(errno));
}

std::shared_ptr<grpc::ServerCredentials> MutualTls(const TlsFiles& files, const std::vector<std::string>& allowed) {
  tls::TlsServerCredentialsOptions options(nullptr);
  files.Watch(options);
  options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  if (!allowed.empty()) options.set_certificate_verifier(tls::ExternalCertificateVerifier::Create<AllowList>(allowed));
  return tls::TlsServerCredentials(options);
}

}  // namespace memd

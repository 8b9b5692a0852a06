#include "daemon/serve/mutual_tls.h"

#include <grpcpp/security/server_credentials.h>

#include <algorithm>

#include "absl/strings/match.h"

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

}  // namespace

std::shared_ptr<grpc::ServerCredentials> MutualTls(const TlsFiles& files, const std::vector<std::string>& allowed) {
  tls::TlsServerCredentialsOptions options(nullptr);
  files.Watch(options);
  options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  if (!allowed.empty()) options.set_certificate_verifier(tls::ExternalCertificateVerifier::Create<AllowList>(allowed));
  return tls::TlsServerCredentials(options);
}

}  // namespace memd

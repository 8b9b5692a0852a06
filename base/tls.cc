#include "base/tls.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_context.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace memd {

namespace {

absl::Time ExpiryOf(const X509* certificate) {
  std::tm expiry{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry);
  return absl::FromTM(expiry, absl::UTCTimeZone());
}

}  // namespace

absl::StatusOr<absl::Time> TlsFiles::Expiry() const {
  const auto refuse = [](absl::string_view flag, const std::string& path, absl::string_view why) {
    return absl::FailedPreconditionError(
        absl::StrCat(flag, " ", path, ": ", access(path.c_str(), R_OK) == 0 ? why : std::strerror(errno)));
  };
  SSL_CTX* const context = SSL_CTX_new(TLS_method());
  const absl::Cleanup clean_up = [context] {
    SSL_CTX_free(context);
    ERR_clear_error();
  };
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1)
    return refuse("--tls-cert", certificate, "that is no usable certificate in PEM form");
  const X509* const own = SSL_CTX_get0_certificate(context);
  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return refuse("--tls-key", key, "that is not the certificate's key, in PEM form and without a password");
  }
  if (SSL_CTX_load_verify_locations(context, authority.c_str(), nullptr) != 1)
    return refuse("--tls-ca", authority, "that is no certificate in PEM form");
  return ExpiryOf(own);
}

void TlsFiles::Watch(grpc::experimental::TlsCredentialsOptions& options) const {
  constexpr unsigned kEverySeconds = 5;
  options.set_certificate_provider(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(key, certificate, authority, kEverySeconds));
  options.watch_identity_key_cert_pairs();
  options.watch_root_certs();
}

absl::Time PeerExpiry(const grpc::AuthContext& peer) {
  const std::vector<grpc::string_ref> pem = peer.FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  if (pem.empty()) return absl::InfiniteFuture();
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new_mem_buf(pem[0].data(), static_cast<int>(pem[0].size())),
                                                       BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr), X509_free);
  return certificate == nullptr ? absl::InfinitePast() : ExpiryOf(certificate.get());
}

}  // namespace memd

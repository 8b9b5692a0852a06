// The files of mutual TLS, which both ends use alike.

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace grpc {
class AuthContext;
namespace experimental {
class TlsCredentialsOptions;
}  // namespace experimental
}  // namespace grpc

namespace memd {

// Paths of PEM files.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string authority;  // Signs the other end's certificates.

  bool complete() const { return !certificate.empty() && !key.empty() && !authority.empty(); }

  // When the certificate expires. Fails unless all three can be used, which gRPC would only log.
  absl::StatusOr<absl::Time> Expiry() const;
  // Has gRPC read them, and again every few seconds.
  void Watch(grpc::experimental::TlsCredentialsOptions& options) const;
};

// When the other end's certificate expires; never, if it has none.
absl::Time PeerExpiry(const grpc::AuthContext& peer);

}  // namespace memd

// What gRPC needs on TCP: a socket, and mutual TLS.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "base/tls.h"
#include "base/typed_text.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace memd {

absl::StatusOr<Fd> ListenOn(const HostPort& address);

// Lets in clients with a certificate from the authority and, unless `allowed` is empty, with one of those names.
std::shared_ptr<grpc::ServerCredentials> MutualTls(const TlsFiles& files, const std::vector<std::string>& allowed);

}  // namespace memd

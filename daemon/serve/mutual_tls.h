// Who may use gRPC over TCP.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/tls.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace memd {

// Lets in clients with a certificate from the authority and, unless `allowed` is empty, with one of those names.
std::shared_ptr<grpc::ServerCredentials> MutualTls(const TlsFiles& files, const std::vector<std::string>& allowed);

}  // namespace memd

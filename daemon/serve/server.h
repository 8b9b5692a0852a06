// gRPC on one listening socket.

#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "daemon/serve/served.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace memd {

// gRPC would bind the socket itself, after the privilege to do so is gone and with whatever permissions the umask
// gives, and would accept without limit. So this accepts connections and hands them over.
class Server {
 public:
  struct Options {
    bool is_admin = false;
    std::shared_ptr<grpc::ServerCredentials> tls = {};
    size_t max_connections;
  };

  // Serves health and reflection too. `listener` and `served` must outlive it.
  Server(const Fd& listener, Served& served, const Options& options);
  // Cancels the calls that do not end at once.
  ~Server();

  void SetHealthy(bool healthy);

 private:
  struct Parts;

  // A connection that gRPC has, or had: it does not say when it closes one.
  struct Connection {
    int fd;
    ino_t inode;
  };

  void Accept();
  bool HasRoom();

  const Fd& listener_;
  const Fd stop_;
  const size_t max_connections_;
  std::vector<Connection> connections_;  // Belongs to `acceptor_`.
  const std::unique_ptr<Parts> parts_;
  std::thread acceptor_;
};

}  // namespace memd

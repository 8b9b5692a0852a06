// gRPC on one listening socket.

#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "daemon/kernel/fd.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace memd {

// gRPC would bind the socket itself, after the privilege to do so is gone and with whatever permissions the umask
// gives. So this accepts connections and hands them over.
class Server {
 public:
  // Adds the health and reflection services. `listener` and `services` must outlive it.
  Server(const Fd& listener, const std::vector<grpc::Service*>& services);
  // Cancels the calls that do not end at once.
  ~Server();

  void SetHealthy(bool healthy);

 private:
  void Accept();

  const Fd& listener_;
  const Fd stop_;
  std::unique_ptr<grpc::Server> server_;
  std::thread acceptor_;
};

}  // namespace memd

#include "daemon/serve/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "absl/time/clock.h"
#include "proto/memd.grpc.pb.h"

namespace memd {

Server::Server(const Fd& listener, const std::vector<grpc::Service*>& services)
    : listener_(listener), stop_(eventfd(0, EFD_CLOEXEC)) {
  constexpr int kMaxRequestBytes = 1 << 20;
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  for (grpc::Service* service : services) builder.RegisterService(service);
  server_ = builder.BuildAndStart();
  SetHealthy(true);
  acceptor_ = std::thread(&Server::Accept, this);
}

Server::~Server() {
  eventfd_write(stop_.get(), 1);
  acceptor_.join();
  server_->Shutdown(absl::ToChronoTime(absl::Now() + absl::Milliseconds(300)));
}

void Server::SetHealthy(bool healthy) {
  for (const char* service : {"", v1::Profiler::service_full_name()}) {
    server_->GetHealthCheckService()->SetServingStatus(service, healthy);
  }
}

void Server::Accept() {
  std::array<pollfd, 2> polled = {{{stop_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}}};
  while (poll(polled.data(), polled.size(), -1) < 0 || polled[0].revents == 0) {
    const int connection = accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
      grpc::AddInsecureChannelFromFd(server_.get(), connection);
    } else if (errno != EAGAIN && errno != EINTR) {
      absl::SleepFor(absl::Milliseconds(100));  // Until a descriptor is free again.
    }
  }
}

}  // namespace memd

#include "daemon/serve/server.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "absl/time/clock.h"
#include "base/listener.h"
#include "daemon/serve/admin_service.h"
#include "daemon/serve/analyzer_service.h"
#include "daemon/serve/profiler_service.h"

namespace memd {
namespace {

// 0 unless it is a socket.
ino_t InodeOf(int fd) {
  struct stat status = {};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void SetLimits(grpc::ServerBuilder& builder) {
  constexpr size_t kBufferBytes = size_t{32} << 20;
  builder.SetMaxReceiveMessageSize(Limits::kMaxRequestBytes);
  // gRPC would inflate a request before it checks the size.
  for (const grpc_compression_algorithm algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
    builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(Limits::kMaxCalls + 1).Resize(kBufferBytes));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, Limits::kMaxCalls);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 300'000);
}

void SetNetworkLimits(grpc::ServerBuilder& builder) {
  // Certificates are checked only in a handshake. Calls that have begun go on.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, 3'600'000);
  // So that a peer that has vanished gives up its calls, and a client can tell that of the daemon.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 300'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
}

}  // namespace

// A service can belong to one server only.
struct Server::Parts {
  explicit Parts(Served& served) : profiler(served), analyzer(served), admin(served) {}

  ProfilerService profiler;
  AnalyzerService analyzer;
  AdminService admin;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> door;
  std::unique_ptr<grpc::Server> server;
};

Server::Server(const Fd& listener, Served& served, const Options& options)
    : listener_(listener),
      stop_(eventfd(0, EFD_CLOEXEC)),
      max_connections_(options.max_connections),
      parts_(std::make_unique<Parts>(served)) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  SetLimits(builder);
  if (options.tls != nullptr) SetNetworkLimits(builder);
  builder.RegisterService(&parts_->profiler).RegisterService(&parts_->analyzer);
  if (options.is_admin) builder.RegisterService(&parts_->admin);
  parts_->door = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      options.tls != nullptr ? options.tls : grpc::InsecureServerCredentials());
  parts_->server = builder.BuildAndStart();
  SetHealthy(true);
  acceptor_ = std::thread(&Server::Accept, this);
}

Server::~Server() {
  eventfd_write(stop_.get(), 1);
  acceptor_.join();
  parts_->server->Shutdown(absl::ToChronoTime(absl::Now() + absl::Milliseconds(300)));
}

void Server::SetHealthy(bool healthy) {
  for (const char* service : {"", v1::Profiler::service_full_name()}) {
    parts_->server->GetHealthCheckService()->SetServingStatus(service, healthy);
  }
}

bool Server::HasRoom() {
  if (connections_.size() == max_connections_)
    std::erase_if(connections_, [](Connection each) { return InodeOf(each.fd) != each.inode; });
  return connections_.size() < max_connections_;
}

void Server::Accept() {
  while (true) {
    const Fd socket = AcceptUnlessStopped(listener_, stop_);
    if (!socket.valid()) return;
    if (!HasRoom()) continue;
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.listener_fd = listener_.get();
    connection.fd = fcntl(socket.get(), F_DUPFD_CLOEXEC, 0);  // gRPC closes its own.
    if (connection.fd < 0) continue;
    connections_.push_back({connection.fd, InodeOf(connection.fd)});
    parts_->door->HandleNewConnection(&connection);
  }
}

}  // namespace memd

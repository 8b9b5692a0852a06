#include "client/daemon_client.h"

#include <grpcpp/grpcpp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "profile/times.h"
#include "proto/defaults.h"
#include "proto/memd.grpc.pb.h"

namespace memd {
namespace {

constexpr absl::Duration kConnectTimeout = absl::Seconds(5);

// gRPC does not say why a connection failed, so try one by hand.
absl::Status CheckSocket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof(address.sun_path)) return absl::InvalidArgumentError("the socket's path is too long");
  path.copy(address.sun_path, path.size());
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const absl::Cleanup close_fd = [fd] { close(fd); };
  if (connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 || errno == EAGAIN) {
    return absl::OkStatus();
  }
  if (errno != EACCES) {
    return absl::UnavailableError(
        absl::StrCat("no daemon is listening on ", path,
                     "; start one with `sudo memd`, name another with --target, or read a file with -i"));
  }
  const bool is_admin = absl::EndsWith(path, kAdminSocket);
  return absl::PermissionDeniedError(
      absl::StrCat("permission denied on ", path,
                   is_admin ? "; only its owner may do this, so use sudo" : "; use sudo, or join the socket's group"));
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

// Gives `take` each message of a stream, and cancels it if `take` fails.
template <typename Message, typename Take>
absl::Status Drain(grpc::ClientContext& context, const std::unique_ptr<grpc::ClientReader<Message>>& reader,
                   Take take) {
  absl::Status taken;
  for (Message message; taken.ok() && reader->Read(&message);) taken = take(message);
  if (!taken.ok()) context.TryCancel();
  taken.Update(FromGrpc(reader->Finish()));
  return taken;
}

}  // namespace

absl::Status DaemonClient::Connect() {
  absl::string_view path = target_;
  if (!absl::ConsumePrefix(&path, "unix://") && !absl::ConsumePrefix(&path, "unix:") && !absl::StrContains(path, '/')) {
    return absl::InvalidArgumentError("--target takes unix:PATH; this version reaches local daemons only");
  }
  if (absl::Status status = CheckSocket(std::string(path)); !status.ok()) return status;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or a new channel inherits the last one's back-off.
  auto channel = grpc::CreateCustomChannel(absl::StrCat("unix:", path), grpc::InsecureChannelCredentials(), arguments);
  if (!channel->WaitForConnected(absl::ToChronoTime(absl::Now() + std::min(kConnectTimeout, timeout_)))) {
    return absl::UnavailableError(absl::StrCat("the daemon on ", path, " does not answer; see whether it is stopped"));
  }
  channel_ = std::move(channel);
  return absl::OkStatus();
}

absl::Status DaemonClient::Call(absl::FunctionRef<absl::Status(grpc::ClientContext&)> call) {
  if (channel_ == nullptr) {
    if (absl::Status status = Connect(); !status.ok()) return status;
  }
  grpc::ClientContext context;
  if (timeout_ != absl::InfiniteDuration()) context.set_deadline(absl::ToChronoTime(absl::Now() + timeout_));
  absl::Status status = call(context);
  if (absl::IsUnimplemented(status)) {
    const std::filesystem::path admin = std::filesystem::path(target_).replace_filename(std::string(kAdminSocket));
    return absl::PermissionDeniedError(
        absl::StrCat("this needs the daemon's admin socket; use --target ", admin.string()));
  }
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
    channel_ = nullptr;
    return absl::UnavailableError(absl::StrCat("the daemon on ", target_, " stopped answering"));
  }
  return status;
}

absl::Status DaemonClient::Query(const v1::QueryRequest& request, AnswerSink sink) {
  uint64_t rows_left = 0;
  return Call([&](grpc::ClientContext& context) {
    return Drain(context, v1::Profiler::NewStub(channel_)->Query(&context, request), [&](const v1::Answer& part) {
      if (part.has_summary()) {
        rows_left = part.summary().row_count();
        if (request.limit() != 0) rows_left = std::min<uint64_t>(rows_left, request.limit());
      }
      rows_left -= part.rows_size();
      return sink(part, /*last=*/rows_left == 0);
    });
  });
}

absl::Status DaemonClient::Watch(const v1::WatchRequest& request, WatchSink sink) {
  return Call([&](grpc::ClientContext& context) {
    return Drain(context, v1::Profiler::NewStub(channel_)->Watch(&context, request), sink);
  });
}

absl::Status DaemonClient::ListSamples(const v1::SamplesRequest& request, SamplesSink sink) {
  return Call([&](grpc::ClientContext& context) {
    return Drain(context, v1::Admin::NewStub(channel_)->ListSamples(&context, request), sink);
  });
}

absl::Status DaemonClient::Snapshot(const v1::SnapshotRequest& request, BytesSink sink) {
  return Call([&](grpc::ClientContext& context) {
    const absl::Status status = Drain(context, v1::Profiler::NewStub(channel_)->Snapshot(&context, request),
                                      [&](const v1::SnapshotPiece& piece) { return sink(piece.data()); });
    return absl::IsUnimplemented(status) ? absl::FailedPreconditionError("this daemon has no snapshots; upgrade it")
                                         : status;
  });
}

absl::Status DaemonClient::PauseFor(absl::Duration length) {
  v1::PauseRequest request;
  *request.mutable_length() = ToProto(length);
  return Call([&](grpc::ClientContext& context) {
    return Drain(context, v1::Admin::NewStub(channel_)->Pause(&context, request),
                 [](const v1::PauseResponse&) { return absl::OkStatus(); });
  });
}

absl::Status DaemonClient::PauseDuring(absl::FunctionRef<void()> work) {
  bool worked = false;
  const absl::Status status = Call([&](grpc::ClientContext& context) {
    return Drain(context, v1::Admin::NewStub(channel_)->Pause(&context, {}), [&](const v1::PauseResponse&) {
      work();
      worked = true;
      return absl::CancelledError();
    });
  });
  return worked ? absl::OkStatus() : status;
}

absl::Status DaemonClient::Boost(const v1::BoostRequest& request) {
  v1::BoostResponse reply;
  return Call([&](grpc::ClientContext& context) {
    return FromGrpc(v1::Admin::NewStub(channel_)->Boost(&context, request, &reply));
  });
}

absl::StatusOr<v1::Status> DaemonClient::GetStatus() {
  v1::Status reply;
  absl::Status status = Call([&](grpc::ClientContext& context) {
    return FromGrpc(v1::Profiler::NewStub(channel_)->GetStatus(&context, {}, &reply));
  });
  if (!status.ok()) return status;
  return reply;
}

}  // namespace memd

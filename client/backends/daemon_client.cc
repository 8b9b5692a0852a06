#include "client/backends/daemon_client.h"

#include <grpcpp/grpcpp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/defaults.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/backends/replies.h"
#include "proto/memd.grpc.pb.h"

namespace memd {
namespace {

// Enough for a TLS handshake with a busy host across the world.
constexpr absl::Duration kConnectTimeout = absl::Seconds(5);
// A host that comes back is noticed within this time.
constexpr int kMaxReconnectBackoffMs = 10'000;
// Pings find a host that has vanished in the middle of a stream.
constexpr int kKeepaliveMs = 60'000;
// The largest message is a collected window with all its rows. The limit keeps a hostile daemon from filling memory.
constexpr int kMaxMessageBytes = 32 << 20;

// Text to look for in gRPC's message, and the words to put before and after the target. Some texts lack their first
// letter, so that they match it in either case.
constexpr std::array<absl::string_view, 3> kTcpFailures[] = {
    {"DNS", "no address is known for ", "; check its spelling"},
    {"Connection refused", "nothing listens on ", "; start memd there with --listen"},
    {"is not in peer certificate", "the certificate on ", " is for another name; ask for that name"},
    {"Hostname Verification", "the certificate on ", " is for another name; ask for that name"},
    {"andshake", "TLS failed with ", "; its certificate must be valid, and signed by --tls-ca"},
    {"imed out", "", " cannot be reached"},
    {"imeout", "", " cannot be reached"},
    {"nreachable", "", " cannot be reached"},
    {"No route", "", " cannot be reached"},
    {"failed to connect", "the daemon on ",
     " hung up; --tls-cert must be signed by its --tls-ca, and in its --tls-allow"},
};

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
  return {static_cast<absl::StatusCode>(status.error_code()), Printable(status.error_message())};
}

absl::Status UnlessTooOld(const absl::Status& status) {
  return absl::IsUnimplemented(status) ? absl::FailedPreconditionError("this daemon is too old for that; upgrade it")
                                       : status;
}

// Gives `take` each message of a stream, and cancels it if `take` fails.
template <typename Message, typename Take>
absl::Status Drain(grpc::ClientContext& context, const std::unique_ptr<grpc::ClientReader<Message>>& reader,
                   Take take) {
  absl::Status taken;
  // A row takes several small allocations, which in an arena cost next to nothing. Its blocks stay below the size from
  // which malloc would map new pages for each.
  google::protobuf::ArenaOptions blocks;
  blocks.start_block_size = 4 << 10;
  blocks.max_block_size = 64 << 10;
  for (google::protobuf::Arena arena(blocks); taken.ok(); arena.Reset()) {
    Message& message = *google::protobuf::Arena::CreateMessage<Message>(&arena);
    if (!reader->Read(&message)) break;
    NormalizeReply(message);
    taken = take(message);
  }
  if (!taken.ok()) context.TryCancel();
  taken.Update(FromGrpc(reader->Finish()));
  return taken;
}

}  // namespace

std::shared_ptr<grpc::ChannelCredentials> ClientTls(const TlsFiles& files) {
  grpc::experimental::TlsChannelCredentialsOptions options;
  files.Watch(options);
  return grpc::experimental::TlsCredentials(options);
}

absl::Status NeedsTls() {
  return absl::InvalidArgumentError(
      "a daemon on TCP needs --tls-cert, --tls-key and --tls-ca, or MEMD_TLS_CERT, MEMD_TLS_KEY and MEMD_TLS_CA");
}

absl::Status DaemonClient::Connect() {
  const absl::Duration wait = std::min(kConnectTimeout, options_.timeout);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or a new channel inherits the last one's back-off.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  if (!IsUnixTarget(target_)) {
    // While a host is down, its calls fail at once and the channel keeps trying. Despite its name, the least back-off
    // is the time that an attempt may take.
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, static_cast<int>(absl::ToInt64Milliseconds(kConnectTimeout)));
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kMaxReconnectBackoffMs);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
    channel_ = grpc::CreateCustomChannel("dns:///" + target_, options_.tls, arguments);
    return absl::OkStatus();
  }
  const std::string path = target_.substr(target_.find(':') + 1);
  RETURN_IF_ERROR(CheckSocket(path));
  auto channel = grpc::CreateCustomChannel(target_, grpc::InsecureChannelCredentials(), arguments);
  if (!channel->WaitForConnected(absl::ToChronoTime(absl::Now() + wait))) {
    return absl::UnavailableError(absl::StrCat("the daemon on ", path, " does not answer; see whether it is stopped"));
  }
  channel_ = std::move(channel);
  return absl::OkStatus();
}

absl::Status DaemonClient::Call(absl::FunctionRef<absl::Status(grpc::ClientContext&)> call, bool has_timeout) {
  if (channel_ == nullptr) RETURN_IF_ERROR(Connect());
  grpc::ClientContext context;
  if (has_timeout && options_.timeout != absl::InfiniteDuration())
    context.set_deadline(absl::ToChronoTime(absl::Now() + options_.timeout));
  {
    const MutexLock lock(mutex_);
    if (is_cancelled_) return absl::CancelledError();
    context_ = &context;
  }
  const absl::Status status = call(context);
  const MutexLock lock(mutex_);
  context_ = nullptr;
  return Explain(status);
}

void DaemonClient::Cancel() {
  const MutexLock lock(mutex_);
  is_cancelled_ = true;
  if (context_ != nullptr) context_->TryCancel();
}

absl::Status DaemonClient::Explain(const absl::Status& status) {
  const bool is_local = IsUnixTarget(target_);
  if (absl::IsUnimplemented(status)) {
    const std::string admin = absl::StrCat(target_.substr(0, target_.find_last_of(":/") + 1), kAdminSocket);
    return absl::PermissionDeniedError(absl::StrCat("this needs the daemon's admin socket; ",
                                                    is_local ? "use --target " + admin : "run it on that host"));
  }
  if (absl::IsCancelled(status) && status.message() != absl::CancelledError().message())
    return absl::AbortedError("the daemon gave up on an answer that was read too slowly; ask again");
  if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status)) return status;
  const absl::string_view name = absl::StripPrefix(target_, "unix:");
  if (is_local) channel_ = nullptr;
  if (absl::IsDeadlineExceeded(status)) {
    return absl::UnavailableError(absl::StrCat("the daemon on ", name,
                                               " stopped answering, or needs more than --timeout ",
                                               absl::FormatDuration(options_.timeout)));
  }
  for (const auto& [sign, before, after] : kTcpFailures) {
    if (!is_local && absl::StrContains(status.message(), sign))
      return absl::UnavailableError(absl::StrCat(before, name, after));
  }
  return absl::UnavailableError(absl::StrCat("the daemon on ", name, " stopped answering"));
}

// Times stay relative, so that they go by the daemon's clock, which may differ from ours.
v1::QueryRequest DaemonClient::AsOfNow(v1::QueryRequest request, bool is_open_ended) const {
  if (!options_.now) return request;
  const absl::Duration elapsed = absl::FromChrono(std::chrono::steady_clock::now() - *options_.now);
  const auto shifted = [&](const v1::Moment& moment) { return ToProto(FromProto(moment.ago()) + elapsed); };
  if (request.since().has_ago()) *request.mutable_since()->mutable_ago() = shifted(request.since());
  // Within a second, no window can have both begun and closed.
  const bool ends_now =
      request.until().kind_case() == v1::Moment::KIND_NOT_SET && !is_open_ended && elapsed > absl::Seconds(1);
  if (request.until().has_ago() || ends_now) *request.mutable_until()->mutable_ago() = shifted(request.until());
  return request;
}

absl::Status DaemonClient::Query(const v1::QueryRequest& request, AnswerSink sink) {
  uint64_t rows_left = 0;
  return Call([&](grpc::ClientContext& context) {
    const v1::QueryRequest asked = AsOfNow(request, /*is_open_ended=*/false);
    return Drain(context, v1::Profiler::NewStub(channel_)->Query(&context, asked), [&](const v1::Answer& part) {
      RETURN_IF_ERROR(CheckRows(part, request));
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
  return Call(
      [&](grpc::ClientContext& context) {
        v1::WatchRequest asked = request;
        *asked.mutable_query() = AsOfNow(request.query(), /*is_open_ended=*/request.slices() == 0);
        return Drain(context, v1::Profiler::NewStub(channel_)->Watch(&context, asked),
                     [&](const v1::WatchResponse& response) {
                       RETURN_IF_ERROR(CheckRows(response.answer(), request.query()));
                       return sink(response);
                     });
      },
      /*has_timeout=*/request.slices() != 0);
}

absl::Status DaemonClient::ListSamples(const v1::SamplesRequest& request, SamplesSink sink) {
  return Call([&](grpc::ClientContext& context) {
    return Drain(context, v1::Admin::NewStub(channel_)->ListSamples(&context, request), sink);
  });
}

absl::Status DaemonClient::Snapshot(const v1::SnapshotRequest& request, BytesSink sink) {
  return Call([&](grpc::ClientContext& context) {
    return UnlessTooOld(Drain(context, v1::Profiler::NewStub(channel_)->Snapshot(&context, request),
                              [&](const v1::SnapshotPiece& piece) { return sink(piece.data()); }));
  });
}

absl::Status DaemonClient::Collect(const v1::CollectRequest& request,
                                   absl::FunctionRef<absl::Status(const v1::CollectResponse&)> sink) {
  return Call([&](grpc::ClientContext& context) {
    return UnlessTooOld(Drain(context, v1::Profiler::NewStub(channel_)->Collect(&context, request), sink));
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
  RETURN_IF_ERROR(Call([&](grpc::ClientContext& context) {
    return FromGrpc(v1::Profiler::NewStub(channel_)->GetStatus(&context, {}, &reply));
  }));
  NormalizeReply(reply);
  return reply;
}

}  // namespace memd

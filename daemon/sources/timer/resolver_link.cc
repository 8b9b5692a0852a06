#include "daemon/sources/timer/resolver_link.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/status_macros.h"
#include "daemon/kernel/confinement.h"
#include "daemon/kernel/datagram.h"
#include "daemon/kernel/opener_client.h"
#include "daemon/kernel/privileges.h"
#include "daemon/sources/timer/resolver.h"

namespace memd {
namespace {

constexpr const char* kName = "memd-resolver";
// A request waits only if dozens are unread, which means that the resolver is stuck.
constexpr absl::Duration kSendPatience = absl::Milliseconds(1);
// The rings fill while the resolver waits for a file, so it waits less long than the daemon does.
constexpr absl::Duration kOpenerPatience = absl::Seconds(1);

// Until the other end closes.
void Serve(const Fd& socket, Resolver& resolver) {
  const auto send = [&](const ResolverReply& reply) {
    return SendDatagram(socket, std::as_bytes(std::span(&reply, 1)), {});
  };
  ResolverRequest request;
  while (true) {
    if (!AwaitDatagram(socket, resolver.Work())) continue;
    if (!ReceiveDatagram(socket, std::as_writable_bytes(std::span(&request, 1))).ok()) return;
    if (!resolver.Handle(request, send).ok()) return;
  }
}

[[noreturn]] void RunConfined(const Fd& socket, Fd opener_socket) {
  prctl(PR_SET_NAME, kName);
  if (prctl(PR_SET_DUMPABLE, 0) != 0 || !KeepCapabilities(0).ok()) _exit(1);
  CloseAllBut(std::array{socket.get(), opener_socket.get()});
  OpenerClient opener(std::move(opener_socket), kOpenerPatience);
  EventIo io;
  const Clock clock;
  Resolver resolver({{opener, io}, opener, clock}, /*for_command=*/false);
  if (!AllowOnlyResolverCalls().ok()) resolver.NoteUnconfined();
  Serve(socket, resolver);
  _exit(0);
}

}  // namespace

ResolverLink::ResolverLink(Fd socket) : socket_(std::move(socket)) { SetTimeout(socket_, SO_SNDTIMEO, kSendPatience); }

absl::Status ResolverLink::Send(const ResolverRequest& request) {
  return SendDatagram(socket_, std::as_bytes(std::span(&request, 1)), {});
}

absl::Status ResolverLink::Receive(absl::Duration timeout, ResolverReply& reply) {
  if (!AwaitDatagram(socket_, timeout)) return ErrnoStatus(EAGAIN, "the resolver");
  return ReceiveDatagram(socket_, std::as_writable_bytes(std::span(&reply, 1))).status();
}

absl::StatusOr<std::unique_ptr<ResolverProcess>> ResolverProcess::Start(Fd opener_socket) {
  ASSIGN_OR_RETURN(auto ends, SocketPair());
  auto& [ours, theirs] = ends;
  const pid_t pid = fork();
  if (pid < 0) return ErrnoStatus(errno, "starting the resolver");
  if (pid == 0) RunConfined(theirs, std::move(opener_socket));
  return std::unique_ptr<ResolverProcess>(new ResolverProcess(std::move(ours), pid));
}

ResolverProcess::~ResolverProcess() {
  // It may be waiting for a disk. Once the daemon has reaped it, though, the pid may be another's.
  if (waitpid(pid_, nullptr, WNOHANG) != 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

absl::StatusOr<std::unique_ptr<ResolverThread>> ResolverThread::Start(Opener& opener, bool for_command) {
  ASSIGN_OR_RETURN(auto ends, SocketPair());
  std::unique_ptr<ResolverThread> link(new ResolverThread(std::move(ends[0])));
  link->thread_ = std::jthread([&opener, for_command, socket = std::move(ends[1])] {
    pthread_setname_np(pthread_self(), kName);
    DirectInspector inspector;
    EventIo io;
    const Clock clock;
    Resolver resolver({{opener, io}, inspector, clock}, for_command);
    Serve(socket, resolver);
  });
  return link;
}

}  // namespace memd

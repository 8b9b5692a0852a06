#include "daemon/kernel/opener_process.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "base/bits.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "daemon/kernel/datagram.h"
#include "daemon/kernel/event_policy.h"
#include "daemon/kernel/privileges.h"

namespace memd {
namespace {

using Kind = OpenerRequest::Kind;

// To read other users' binaries, and to see the addresses of the kernel's symbols.
constexpr uint64_t kReadingCapabilities = Bit(CAP_DAC_READ_SEARCH) | Bit(CAP_SYSLOG);
// To sample (Debian's default asks for the second), and to see other users' mappings and what they map.
constexpr uint64_t kSamplingCapabilities =
    Bit(CAP_PERFMON) | Bit(CAP_SYS_ADMIN) | Bit(CAP_SYS_PTRACE) | Bit(CAP_CHECKPOINT_RESTORE);
// For each socket: how many files may be in the course of being opened, and how many threads wait for requests.
constexpr int kMaxFileThreads = 64, kMaxFreeThreads = 3;

// A descriptor or some bytes.
struct Answer {
  Fd fd = {};
  std::vector<uint8_t> bytes = {};
};
using Policy = std::function<absl::StatusOr<Answer>(const OpenerRequest& request, const Fd& leader)>;

absl::StatusOr<Answer> With(absl::StatusOr<Fd> opened) {
  ASSIGN_OR_RETURN(Fd fd, std::move(opened));
  return Answer{.fd = std::move(fd)};
}

std::string TextOf(const OpenerRequest& request) {
  return {request.path.data(), strnlen(request.path.data(), request.path.size())};
}

absl::StatusOr<Answer> GrantToBoth(const OpenerRequest& request) {
  DirectOpener opener;
  if (request.kind == Kind::kMaps) return With(opener.OpenMaps(request.cpu_or_pid));
  if (request.kind != Kind::kBinary) return ErrnoStatus(EPERM, "");
  return With(opener.OpenBinary(
      {request.via, TextOf(request), request.cpu_or_pid, request.start, request.end, request.reader}));
}

absl::StatusOr<Answer> GrantToDaemon(bool call_chains, const OpenerRequest& request, const Fd& leader) {
  DirectOpener opener;
  switch (request.kind) {
    case Kind::kEvent:
      if (!IsAllowedEvent(request.attr, "/sys/bus/event_source/devices", call_chains)) return ErrnoStatus(ENOENT, "");
      return With(opener.OpenEvent(request.attr, request.cpu_or_pid, leader.valid() ? &leader : nullptr));
    case Kind::kJitMap:
      return With(opener.OpenJitMap(request.cpu_or_pid));
    case Kind::kKernelSymbols:
      return With(opener.OpenKernelSymbols());
    case Kind::kContainerNames:
      return With(opener.OpenContainerNames(ContainerIds::Parse(TextOf(request), request.cpu_or_pid)));
    default:
      return GrantToBoth(request);
  }
}

absl::StatusOr<Answer> GrantToResolver(const OpenerRequest& request, const Fd& /*leader*/) {
  DirectInspector inspector;
  const uint32_t id = request.cpu_or_pid;
  Answer answer;
  switch (request.kind) {
    case Kind::kEvent:
      if (!IsAllowedTimer(request.attr)) return ErrnoStatus(ENOENT, "");
      return With(DirectOpener().OpenEvent(request.attr, id, nullptr));
    case Kind::kWatchpoint:
      // To the kernel, 0 would be the opener itself.
      if (!IsAllowedWatchpoint(request.attr) || id == 0) return ErrnoStatus(ENOENT, "");
      return With(inspector.OpenWatchpoint(request.attr, id));
    case Kind::kPagemap:
      return With(inspector.OpenPagemap(id));
    case Kind::kPageFlags:
      return With(inspector.OpenPageFlags());
    case Kind::kCode:
      if (request.end - request.start > Inspector::kMaxCodeBytes) return ErrnoStatus(EINVAL, "");
      answer.bytes.resize(request.end - request.start);
      RETURN_IF_ERROR(inspector.ReadCode(id, request.start, answer.bytes));
      return answer;
    case Kind::kThreadPointer: {
      ASSIGN_OR_RETURN(const uint64_t pointer, inspector.ThreadPointer(id));
      answer.bytes.resize(sizeof(pointer));
      std::memcpy(answer.bytes.data(), &pointer, sizeof(pointer));
      return answer;
    }
    default:
      return GrantToBoth(request);
  }
}

// The socket takes no other messages, so this cannot block.
void Reply(const Fd& socket, const absl::StatusOr<Answer>& answer) {
  const std::array error = {ErrnoOf(answer.status())};
  const bool has_fd = answer.ok() && answer->fd.valid();
  SendDatagram(socket, std::as_bytes(std::span(error)), has_fd ? std::vector{answer->fd.get()} : std::vector<int>())
      .IgnoreError();
  if (answer.ok() && !has_fd) SendDatagram(socket, std::as_bytes(std::span(answer->bytes)), {}).IgnoreError();
}

// Answers the requests on one socket. A file system may keep a thread for ever, so whenever the last free thread goes
// to open a file, it first starts another. All free threads wait on the socket, and the kernel wakes one for each
// request.
class RequestServer {
 public:
  // `on_close` is called once the other end has closed. The server must last as long as the process.
  RequestServer(Fd socket, Policy grant, std::function<void()> on_close)
      : socket_(std::move(socket)), grant_(std::move(grant)), on_close_(std::move(on_close)) {
    std::thread(&RequestServer::Serve, this).detach();
  }

 private:
  void Serve() {
    while (true) {
      OpenerRequest request;
      auto attached = ReceiveDatagram(socket_, std::as_writable_bytes(std::span(&request, 1)));
      if (!attached.ok()) return on_close_();
      auto& [reply, leader] = *attached;
      if (request.kind == Kind::kEvent || request.kind == Kind::kWatchpoint) {
        Reply(reply, grant_(request, leader));
      } else if (!BeginFileRequest()) {
        Reply(reply, ErrnoStatus(EBUSY, ""));
      } else {
        const absl::StatusOr<Answer> answer = grant_(request, Fd());
        const bool stays = EndFileRequest();  // First, as the reply may bring the next request at once.
        Reply(reply, answer);
        if (!stays) return;
      }
    }
  }

  bool BeginFileRequest() {
    const MutexLock lock(mutex_);
    if (busy_threads_ == kMaxFileThreads) return false;
    ++busy_threads_;
    if (free_threads_ > 1) {
      --free_threads_;
    } else {
      std::thread(&RequestServer::Serve, this).detach();
    }
    return true;
  }

  // Returns whether the thread is still needed.
  bool EndFileRequest() {
    const MutexLock lock(mutex_);
    --busy_threads_;
    if (free_threads_ == kMaxFreeThreads) return false;
    ++free_threads_;
    return true;
  }

  const Fd socket_;
  const Policy grant_;
  const std::function<void()> on_close_;
  Mutex mutex_;
  int free_threads_ ABSL_GUARDED_BY(mutex_) = 1;
  int busy_threads_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<OpenerProcess>> OpenerProcess::Start(Options options) {
  constexpr size_t kClient = 0, kServer = 1;
  ASSIGN_OR_RETURN(auto daemon, SocketPair());
  ASSIGN_OR_RETURN(auto resolver, SocketPair());
  const pid_t pid = fork();
  if (pid < 0) return ErrnoStatus(errno, "starting the opener");
  if (pid > 0) {
    return std::unique_ptr<OpenerProcess>(new OpenerProcess(
        std::move(daemon[kClient]), options.samples ? std::move(resolver[kClient]) : Fd(), pid, options.patience));
  }

  daemon[kClient] = {};
  resolver[kClient] = {};
  prctl(PR_SET_NAME, "memd-opener");
  const uint64_t kept = kReadingCapabilities | (options.samples ? kSamplingCapabilities : 0);
  if (prctl(PR_SET_DUMPABLE, 0) != 0 || !KeepCapabilities(kept).ok()) _exit(1);
  std::optional<RequestServer> for_resolver;
  if (options.samples) for_resolver.emplace(std::move(resolver[kServer]), GrantToResolver, [] {});
  RequestServer for_daemon(std::move(daemon[kServer]), std::bind_front(GrantToDaemon, options.call_chains),
                           [] { _exit(0); });
  while (true) pause();
}

OpenerProcess::~OpenerProcess() {
  Disconnect();
  waitpid(pid_, nullptr, 0);
}

}  // namespace memd

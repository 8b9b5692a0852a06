#include "daemon/kernel/opener_process.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <functional>
#include <semaphore>
#include <thread>
#include <vector>

#include "base/bits.h"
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
// Each file is opened on a thread of its own, which a file system may keep for ever.
constexpr int kMaxFileThreads = 64;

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

// Until the other end closes. `threads` must last as long as the process.
void Serve(const Fd& socket, const Policy& grant, std::counting_semaphore<kMaxFileThreads>& threads) {
  while (true) {
    OpenerRequest request;
    auto attached = ReceiveDatagram(socket, std::as_writable_bytes(std::span(&request, 1)));
    if (!attached.ok()) return;
    auto& [reply, leader] = *attached;
    if (request.kind == Kind::kEvent || request.kind == Kind::kWatchpoint) {
      Reply(reply, grant(request, leader));
    } else if (!threads.try_acquire()) {
      Reply(reply, ErrnoStatus(EBUSY, ""));
    } else {
      std::thread([request, grant, own_reply = std::move(reply), &threads] {
        Reply(own_reply, grant(request, Fd()));
        threads.release();
      }).detach();
    }
  }
}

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
  std::counting_semaphore<kMaxFileThreads> daemon_threads(kMaxFileThreads);
  std::counting_semaphore<kMaxFileThreads> resolver_threads(kMaxFileThreads);
  if (options.samples) std::thread([&] { Serve(resolver[kServer], GrantToResolver, resolver_threads); }).detach();
  Serve(daemon[kServer], std::bind_front(GrantToDaemon, options.call_chains), daemon_threads);
  _exit(0);
}

OpenerProcess::~OpenerProcess() {
  Disconnect();
  waitpid(pid_, nullptr, 0);
}

}  // namespace memd

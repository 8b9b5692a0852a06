#include "daemon/kernel/opener_process.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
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

// To read other users' binaries, and to see the addresses of the kernel's symbols.
constexpr uint64_t kReadingCapabilities = Bit(CAP_DAC_READ_SEARCH) | Bit(CAP_SYSLOG);
// To sample (Debian's default asks for the second), and to see other users' mappings and what they map.
constexpr uint64_t kSamplingCapabilities =
    Bit(CAP_PERFMON) | Bit(CAP_SYS_ADMIN) | Bit(CAP_SYS_PTRACE) | Bit(CAP_CHECKPOINT_RESTORE);
// Each file is opened on a thread of its own, which a file system may keep for ever.
constexpr int kMaxFileThreads = 64;

enum class Kind : uint8_t { kEvent, kMaps, kBinary, kJitMap, kKernelSymbols };

void SetTimeout(const Fd& socket, int direction, absl::Duration timeout) {
  const timeval limit = absl::ToTimeval(timeout);
  setsockopt(socket.get(), SOL_SOCKET, direction, &limit, sizeof(limit));
}

// An errno, or 0 and the descriptor. The socket takes no other message, so this cannot block.
void Reply(const Fd& socket, const absl::StatusOr<Fd>& granted) {
  const std::array error = {ErrnoOf(granted.status())};
  SendDatagram(socket, std::as_bytes(std::span(error)), granted.ok() ? std::vector{granted->get()} : std::vector<int>())
      .IgnoreError();
}

}  // namespace

// It comes with a socket for the reply, and an event perhaps with its leader.
struct OpenerProcess::Request {
  Kind kind = Kind::kEvent;
  perf::Attr attr = {};
  uint32_t cpu_or_pid = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  BinaryLocation::Via via = BinaryLocation::Via::kPath;
  User reader = {};
  std::array<char, PATH_MAX> path{};
};

absl::StatusOr<std::unique_ptr<OpenerProcess>> OpenerProcess::Start(Options options) {
  absl::StatusOr<std::array<Fd, 2>> ends = SocketPair();
  RETURN_IF_ERROR(ends.status());
  auto& [ours, theirs] = *ends;
  SetTimeout(ours, SO_SNDTIMEO, options.patience);
  const pid_t pid = fork();
  if (pid < 0) return ErrnoStatus(errno, "starting the opener");
  if (pid > 0) return std::unique_ptr<OpenerProcess>(new OpenerProcess(std::move(ours), pid, options.patience));

  ours = {};
  prctl(PR_SET_NAME, "memd-opener");
  const uint64_t kept = kReadingCapabilities | (options.samples ? kSamplingCapabilities : 0);
  if (prctl(PR_SET_DUMPABLE, 0) != 0 || !KeepCapabilities(kept).ok()) _exit(1);
  Serve(theirs);
}

OpenerProcess::~OpenerProcess() {
  socket_ = {};
  waitpid(pid_, nullptr, 0);
}

void OpenerProcess::Serve(const Fd& socket) {
  std::counting_semaphore<kMaxFileThreads> threads(kMaxFileThreads);
  while (true) {
    Request request;
    auto attached = ReceiveDatagram(socket, std::as_writable_bytes(std::span(&request, 1)));
    if (!attached.ok()) _exit(0);
    auto& [reply, leader] = *attached;
    if (request.kind == Kind::kEvent) {
      Reply(reply, Grant(request, leader));
    } else if (!threads.try_acquire()) {
      Reply(reply, ErrnoStatus(EBUSY, ""));
    } else {
      std::thread([request, own_reply = std::move(reply), &threads] {
        Reply(own_reply, Grant(request, Fd()));
        threads.release();
      }).detach();
    }
  }
}

absl::StatusOr<Fd> OpenerProcess::Grant(const Request& request, const Fd& leader) {
  DirectOpener direct;
  switch (request.kind) {
    case Kind::kEvent:
      if (!IsAllowedEvent(request.attr, "/sys/bus/event_source/devices")) return ErrnoStatus(ENOENT, "");
      return direct.OpenEvent(request.attr, request.cpu_or_pid, leader.valid() ? &leader : nullptr);
    case Kind::kMaps:
      return direct.OpenMaps(request.cpu_or_pid);
    case Kind::kBinary: {
      const std::string path(request.path.data(), strnlen(request.path.data(), request.path.size()));
      return direct.OpenBinary({request.via, path, request.cpu_or_pid, request.start, request.end, request.reader});
    }
    case Kind::kJitMap:
      return direct.OpenJitMap(request.cpu_or_pid);
    case Kind::kKernelSymbols:
      return direct.OpenKernelSymbols();
  }
  return ErrnoStatus(EINVAL, "");
}

absl::StatusOr<Fd> OpenerProcess::Ask(Request request, const Fd* leader, absl::string_view what) const {
  absl::StatusOr<std::array<Fd, 2>> ends = SocketPair();
  RETURN_IF_ERROR(ends.status());
  auto& [ours, theirs] = *ends;
  if (request.kind != Kind::kEvent) SetTimeout(ours, SO_RCVTIMEO, patience_);
  std::vector attached = {theirs.get()};
  if (leader != nullptr) attached.push_back(leader->get());
  const absl::Status sent = SendDatagram(socket_, std::as_bytes(std::span(&request, 1)), attached);
  theirs = {};

  std::array error = {0};
  auto granted = sent.ok() ? ReceiveDatagram(ours, std::as_writable_bytes(std::span(error))) : sent;
  if (ErrnoOf(granted.status()) == EAGAIN) return ErrnoStatus(ETIMEDOUT, what);
  if (!granted.ok()) return ErrnoStatus(EPIPE, "the opener has gone");
  if (!granted->front().valid()) return ErrnoStatus(error[0] == 0 ? EMFILE : error[0], what);
  return std::move(granted->front());
}

absl::StatusOr<Fd> OpenerProcess::OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) {
  return Ask({.kind = Kind::kEvent, .attr = attr, .cpu_or_pid = cpu}, leader, "perf_event_open");
}

absl::StatusOr<Fd> OpenerProcess::OpenMaps(uint32_t pid) {
  return Ask({.kind = Kind::kMaps, .cpu_or_pid = pid}, nullptr, "maps");
}

absl::StatusOr<Fd> OpenerProcess::OpenJitMap(uint32_t pid) {
  return Ask({.kind = Kind::kJitMap, .cpu_or_pid = pid}, nullptr, "JIT map");
}

absl::StatusOr<Fd> OpenerProcess::OpenKernelSymbols() {
  return Ask({.kind = Kind::kKernelSymbols}, nullptr, "kallsyms");
}

absl::StatusOr<Fd> OpenerProcess::OpenBinary(const BinaryLocation& location) {
  Request request{Kind::kBinary, {}, location.pid, location.start, location.end, location.via, location.reader};
  location.path.copy(request.path.data(), request.path.size());
  return Ask(request, nullptr, location.path);
}

}  // namespace memd

#include "daemon/kernel/opener_process.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <thread>
#include <vector>

#include "daemon/kernel/event_policy.h"
#include "daemon/kernel/privileges.h"

namespace memd {
namespace {

// To sample (Debian's default asks for the second), to see other users' mappings, to read their binaries, and to
// see the addresses of the kernel's symbols.
constexpr uint64_t kCapabilities = Bit(CAP_PERFMON) | Bit(CAP_SYS_ADMIN) | Bit(CAP_SYS_PTRACE) |
                                   Bit(CAP_DAC_READ_SEARCH) | Bit(CAP_CHECKPOINT_RESTORE) | Bit(CAP_SYSLOG);

// One datagram of a fixed size, with room for one descriptor.
class Message {
 public:
  Message(void* data, size_t size) : data_{data, size} {
    header_.msg_iov = &data_;
    header_.msg_iovlen = 1;
    header_.msg_control = control_.data();
    header_.msg_controllen = control_.size();
  }
  Message(const Message&) = delete;

  bool Send(const Fd& socket, const Fd* attached) {
    if (attached == nullptr) {
      header_.msg_controllen = 0;
    } else {
      cmsghdr* control = CMSG_FIRSTHDR(&header_);
      control->cmsg_len = CMSG_LEN(sizeof(int));
      control->cmsg_level = SOL_SOCKET;
      control->cmsg_type = SCM_RIGHTS;
      const int fd = attached->get();
      std::memcpy(CMSG_DATA(control), &fd, sizeof(fd));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket.get(), &header_, MSG_NOSIGNAL)) == static_cast<ssize_t>(data_.iov_len);
  }

  bool Receive(const Fd& socket, Fd& attached) {
    header_.msg_controllen = CMSG_LEN(sizeof(int));  // The kernel closes any further descriptors.
    const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket.get(), &header_, MSG_CMSG_CLOEXEC));
    if (const cmsghdr* control = size > 0 ? CMSG_FIRSTHDR(&header_) : nullptr; control != nullptr) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(control), sizeof(fd));
      attached = Fd(fd);
    }
    return size == static_cast<ssize_t>(data_.iov_len);
  }

 private:
  iovec data_;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr header_{};
};

}  // namespace

struct OpenerProcess::Request {
  perf::Attr attr;
  uint64_t start = 0;
  uint64_t end = 0;
  uint32_t cpu_or_pid = 0;
  BinaryLocation::Via via = BinaryLocation::Via::kPath;
  User reader = {};
  std::array<char, PATH_MAX> path{};
};

absl::StatusOr<std::unique_ptr<OpenerProcess>> OpenerProcess::Start() {
  std::unique_ptr<OpenerProcess> opener(new OpenerProcess);
  std::array<Fd, kKinds> theirs;
  for (size_t kind = 0; kind < kKinds; ++kind) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return ErrnoStatus(errno, "socketpair");
    opener->channels_[kind].socket = Fd(ends[0]);
    theirs[kind] = Fd(ends[1]);
  }
  opener->pid_ = fork();
  if (opener->pid_ < 0) return ErrnoStatus(errno, "starting the opener");
  if (opener->pid_ > 0) return opener;

  opener.reset();
  prctl(PR_SET_NAME, "memd-opener");
  if (prctl(PR_SET_DUMPABLE, 0) != 0 || !KeepCapabilities(kCapabilities).ok()) _exit(1);
  std::vector<std::jthread> threads;
  for (const Kind kind : {kMaps, kBinary, kJitMap, kKernelSymbols})
    threads.emplace_back(Serve, kind, std::cref(theirs[kind]));
  Serve(kEvent, theirs[kEvent]);
}

OpenerProcess::~OpenerProcess() {
  for (Channel& channel : channels_) channel.socket = {};
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

void OpenerProcess::Serve(Kind kind, const Fd& socket) {
  while (true) {
    Request request;
    Fd attached;
    if (!Message(&request, sizeof(request)).Receive(socket, attached)) _exit(0);
    const absl::StatusOr<Fd> granted = Grant(kind, request, attached);
    int error = ErrnoOf(granted.status());
    if (!Message(&error, sizeof(error)).Send(socket, granted.ok() ? &*granted : nullptr)) _exit(0);
  }
}

absl::StatusOr<Fd> OpenerProcess::Grant(Kind kind, const Request& request, const Fd& attached) {
  DirectOpener direct;
  if (kind == kMaps) return direct.OpenMaps(request.cpu_or_pid);
  if (kind == kJitMap) return direct.OpenJitMap(request.cpu_or_pid);
  if (kind == kKernelSymbols) return direct.OpenKernelSymbols();
  if (kind == kBinary) {
    const std::string path(request.path.data(), strnlen(request.path.data(), request.path.size()));
    return direct.OpenBinary({request.via, path, request.cpu_or_pid, request.start, request.end, request.reader});
  }
  if (!IsAllowedEvent(request.attr, "/sys/bus/event_source/devices")) return ErrnoStatus(ENOENT, "");
  return direct.OpenEvent(request.attr, request.cpu_or_pid, attached.valid() ? &attached : nullptr);
}

absl::StatusOr<Fd> OpenerProcess::Ask(Kind kind, const Request& request, const Fd* attached, absl::string_view what) {
  Channel& channel = channels_[kind];
  const std::lock_guard lock(channel.mutex);
  Request sent = request;
  int error = 0;
  Fd granted;
  if (!Message(&sent, sizeof(sent)).Send(channel.socket, attached) ||
      !Message(&error, sizeof(error)).Receive(channel.socket, granted)) {
    return ErrnoStatus(EPIPE, "the opener has gone");
  }
  // A descriptor that we have no room for is dropped on the way.
  if (!granted.valid()) return ErrnoStatus(error == 0 ? EMFILE : error, what);
  return granted;
}

absl::StatusOr<Fd> OpenerProcess::OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) {
  return Ask(kEvent, {.attr = attr, .cpu_or_pid = cpu}, leader, "perf_event_open");
}

absl::StatusOr<Fd> OpenerProcess::OpenMaps(uint32_t pid) {
  return Ask(kMaps, {.attr = {}, .cpu_or_pid = pid}, nullptr, "maps");
}

absl::StatusOr<Fd> OpenerProcess::OpenJitMap(uint32_t pid) {
  return Ask(kJitMap, {.attr = {}, .cpu_or_pid = pid}, nullptr, "JIT map");
}

absl::StatusOr<Fd> OpenerProcess::OpenKernelSymbols() { return Ask(kKernelSymbols, {}, nullptr, "kallsyms"); }

absl::StatusOr<Fd> OpenerProcess::OpenBinary(const BinaryLocation& location) {
  Request request{{}, location.start, location.end, location.pid, location.via, location.reader};
  location.path.copy(request.path.data(), request.path.size());
  return Ask(kBinary, request, nullptr, location.path);
}

}  // namespace memd

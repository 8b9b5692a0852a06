#include "daemon/kernel/datagram.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/status_macros.h"

namespace memd {
namespace {

struct Message {
  Message(const std::byte* bytes, size_t size, size_t descriptors) : data{const_cast<std::byte*>(bytes), size} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = descriptors == 0 ? 0 : CMSG_LEN(descriptors * sizeof(int));
  }
  Message(const Message&) = delete;

  absl::Status StatusAfter(ssize_t size) const {
    if (size == static_cast<ssize_t>(data.iov_len) && (header.msg_flags & MSG_TRUNC) == 0) return absl::OkStatus();
    return ErrnoStatus(size < 0 ? errno : EPIPE, "a message");
  }

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxAttached * sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

absl::StatusOr<std::array<Fd, 2>> SocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return ErrnoStatus(errno, "socketpair");
  return std::array{Fd(ends[0]), Fd(ends[1])};
}

void SetTimeout(const Fd& socket, int direction, absl::Duration timeout) {
  const timeval limit = absl::ToTimeval(timeout);
  setsockopt(socket.get(), SOL_SOCKET, direction, &limit, sizeof(limit));
}

bool AwaitDatagram(const Fd& socket, absl::Duration timeout) {
  pollfd polled{socket.get(), POLLIN, 0};
  const timespec limit = absl::ToTimespec(std::max(timeout, absl::ZeroDuration()));
  return ppoll(&polled, 1, &limit, nullptr) > 0;
}

absl::Status SendDatagram(const Fd& socket, std::span<const std::byte> data, std::span<const int> attached) {
  Message message(data.data(), data.size(), attached.size());
  if (cmsghdr* control = CMSG_FIRSTHDR(&message.header)) {
    control->cmsg_len = message.header.msg_controllen;
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(control), attached.data(), attached.size_bytes());
  }
  return message.StatusAfter(TEMP_FAILURE_RETRY(sendmsg(socket.get(), &message.header, MSG_NOSIGNAL)));
}

absl::StatusOr<std::array<Fd, kMaxAttached>> ReceiveDatagram(const Fd& socket, std::span<std::byte> data) {
  Message message(data.data(), data.size(), kMaxAttached);  // The kernel closes any further descriptors.
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC));
  std::array<Fd, kMaxAttached> attached;
  const cmsghdr* control = size < 0 ? nullptr : CMSG_FIRSTHDR(&message.header);
  for (size_t i = 0; control != nullptr && CMSG_LEN((i + 1) * sizeof(int)) <= control->cmsg_len; ++i) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(control) + i * sizeof(fd), sizeof(fd));
    attached.at(i) = Fd(fd);
  }
  RETURN_IF_ERROR(message.StatusAfter(size));
  return attached;
}

}  // namespace memd

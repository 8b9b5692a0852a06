#include "base/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace memd {
namespace {

Fd Bind(const addrinfo& address) {
  Fd fd(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  const int off = 0;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  if (bind(fd.get(), address.ai_addr, address.ai_addrlen) != 0 || listen(fd.get(), SOMAXCONN) != 0) return {};
  return fd;
}

}  // namespace

absl::StatusOr<Fd> ListenOn(const HostPort& address, absl::string_view flag) {
  const auto refuse = [&](const char* why) {
    return absl::FailedPreconditionError(absl::StrCat("cannot listen on ", address.Text(), " (", why, "); give ", flag,
                                                      " an address of this machine and a free port from 1024 up"));
  };
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const bool has_ipv6 = Fd(socket(AF_INET6, SOCK_STREAM, 0)).valid();
  const std::string host = address.host.empty() ? (has_ipv6 ? "::" : "0.0.0.0") : address.host;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found); error != 0)
    return refuse(gai_strerror(error));
  const absl::Cleanup free = [found] { freeaddrinfo(found); };
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (Fd fd = Bind(*each); fd.valid()) return fd;
    if (errno == EADDRINUSE) break;
  }
  return refuse(std::strerror(errno));
}

Fd AcceptUnlessStopped(const Fd& listener, const Fd& stop) {
  std::array<pollfd, 2> polled = {{{stop.get(), POLLIN, 0}, {listener.get(), POLLIN, 0}}};
  while (poll(polled.data(), polled.size(), -1) < 0 || polled[0].revents == 0) {
    if (Fd fd(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)); fd.valid()) return fd;
    if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
      absl::SleepFor(absl::Milliseconds(100));  // Until a descriptor is free again.
  }
  return {};
}

}  // namespace memd

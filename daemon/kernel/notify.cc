#include "daemon/kernel/notify.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>

#include "base/fd.h"

namespace memd {

void NotifyManager(absl::string_view lines) {
  const absl::string_view path = absl::NullSafeStringView(std::getenv("NOTIFY_SOCKET"));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.empty() || path.size() > sizeof(address.sun_path)) return;
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  const Fd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(fd.get(), lines.data(), lines.size(), MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + path.size());
}

}  // namespace memd

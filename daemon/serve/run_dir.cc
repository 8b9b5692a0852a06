#include "daemon/serve/run_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/defaults.h"
#include "base/status_macros.h"

namespace memd {
namespace {

// A lock on the directory itself could be taken by anyone who may list it, to keep the daemon from starting.
constexpr const char* kLockFile = "memd.lock";

absl::Status Unusable(const std::string& path, const absl::Status& cause) {
  return absl::FailedPreconditionError(absl::StrCat("cannot keep sockets in ", path, " (", cause.message(),
                                                    "); use sudo, or name a directory of your own with --run-dir"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunDir>> RunDir::Claim(const std::string& path) {
  if (path.size() + 1 + std::max(kReadSocket.size(), kAdminSocket.size()) >= sizeof(sockaddr_un::sun_path)) {
    return absl::InvalidArgumentError("--run-dir is too long for the path of a socket; choose a shorter one");
  }
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) chmod(path.c_str(), 0755);
  if (error) return Unusable(path, absl::UnknownError(error.message()));
  absl::StatusOr<Fd> lock =
      Open(absl::StrCat(path, "/", kLockFile), O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
  if (!lock.ok()) return Unusable(path, lock.status());
  if (flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
    return absl::AlreadyExistsError(
        absl::StrCat("another memd is running in ", path, "; stop it, or choose another --run-dir"));
  }
  return std::unique_ptr<RunDir>(new RunDir(path, *std::move(lock)));
}

RunDir::~RunDir() {
  if (read_socket_.valid()) unlink(absl::StrCat(path_, "/", kReadSocket).c_str());
  if (admin_socket_.valid()) unlink(absl::StrCat(path_, "/", kAdminSocket).c_str());
}

absl::Status RunDir::Listen(std::optional<gid_t> group) {
  // Scripts wait for the read socket, so it is bound last.
  absl::StatusOr<Fd> admin = Bind(kAdminSocket, 0600, std::nullopt);
  if (!admin.ok()) return Unusable(path_, admin.status());
  admin_socket_ = *std::move(admin);
  absl::StatusOr<Fd> read = Bind(kReadSocket, 0660, group);
  if (!read.ok()) return Unusable(path_, read.status());
  read_socket_ = *std::move(read);
  return absl::OkStatus();
}

absl::StatusOr<Fd> RunDir::Bind(absl::string_view name, mode_t mode, std::optional<gid_t> group) const {
  const std::string path = absl::StrCat(path_, "/", name);
  if (struct stat found = {}; lstat(path.c_str(), &found) == 0) {
    if (!S_ISSOCK(found.st_mode)) return absl::AlreadyExistsError(absl::StrCat(name, " is there, and is no socket"));
    unlink(path.c_str());
  }
  absl::StatusOr<Fd> listener = CheckedFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket");
  RETURN_IF_ERROR(listener.status());
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  // Nobody can connect before listen(), by when the socket has its group.
  const mode_t old_mask = umask(~mode & 0777);
  const int bound = bind(listener->get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address));
  umask(old_mask);
  if (bound != 0 || (group && lchown(path.c_str(), -1, *group) != 0) || listen(listener->get(), SOMAXCONN) != 0) {
    return ErrnoStatus(errno, name);
  }
  return listener;
}

}  // namespace memd

#include "daemon/history/state_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace memd {
namespace {

// The state directory may be one that others use too, so the private one lies within it.
std::string HistoryPath(const std::string& state_dir) { return state_dir + "/history"; }

absl::StatusOr<Fd> OpenDirectory(const std::string& path) { return Open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW); }

bool Lock(const Fd& directory) { return flock(directory.get(), LOCK_EX | LOCK_NB) == 0; }

absl::StatusOr<Fd> OpenPrivateDirectory(const std::string& state_dir) {
  std::error_code error;
  if (std::filesystem::create_directories(state_dir, error)) chmod(state_dir.c_str(), 0700);
  if (error) return ErrnoStatus(error.value(), "mkdir");
  const std::string path = HistoryPath(state_dir);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return ErrnoStatus(errno, "mkdir");
  ASSIGN_OR_RETURN(Fd directory, OpenDirectory(path));
  const struct stat status = StatusOf(directory);
  if (status.st_uid != geteuid()) return absl::PermissionDeniedError(absl::StrCat(path, " belongs to another user"));
  if ((status.st_mode & 0777) != 0700 && fchmod(directory.get(), 0700) != 0) return ErrnoStatus(errno, path);
  return directory;
}

bool TakeOver(const Fd& file) { return fchownat(file.get(), "", geteuid(), getegid(), AT_EMPTY_PATH) == 0; }

}  // namespace

absl::StatusOr<Fd> ClaimHistoryDirectory(const std::string& state_dir) {
  absl::StatusOr<Fd> directory = OpenPrivateDirectory(state_dir);
  if (!directory.ok()) {
    return absl::FailedPreconditionError(absl::StrCat("cannot keep history in ", state_dir, " (",
                                                      directory.status().message(),
                                                      "); name a directory of your own with --state-dir"));
  }
  if (!Lock(*directory)) {
    return absl::AlreadyExistsError(
        absl::StrCat("another memd keeps its history in ", state_dir, "; stop it, or choose another --state-dir"));
  }
  return directory;
}

// The state directory changes hands too. By that, systemd sees that it must give everything back to the package's user.
void TakeOverHistory(const std::string& state_dir) {
  const absl::StatusOr<Fd> top = OpenDirectory(state_dir);
  const absl::StatusOr<Fd> history = OpenDirectory(HistoryPath(state_dir));
  if (!top.ok() || !history.ok()) return;
  const uid_t owner = StatusOf(*history).st_uid;
  if (owner == geteuid() || !Lock(*history) || !TakeOver(*top)) return;
  for (const std::string& name : ListDirectory(PathOf(*history))) {
    // The other user chose what is here, so no link may lead to a file elsewhere.
    const Fd file(openat(history->get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (const struct stat status = StatusOf(file); status.st_uid == owner && status.st_nlink == 1) TakeOver(file);
  }
  TakeOver(*history);  // Last, so that the next start finishes what a crash has left undone.
}

}  // namespace memd

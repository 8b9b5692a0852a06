// The directory that holds a daemon's sockets.

#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace memd {

class RunDir {
 public:
  // Makes the directory if need be. Fails if another daemon has it.
  static absl::StatusOr<std::unique_ptr<RunDir>> Claim(const std::string& path);
  // Removes the sockets.
  ~RunDir();

  // Replaces any sockets that a dead daemon left. The one for reading is open to `group`, by default the caller's.
  absl::Status Listen(std::optional<gid_t> group);

  const Fd& read_socket() const { return read_socket_; }
  const Fd& admin_socket() const { return admin_socket_; }

 private:
  RunDir(std::string path, Fd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  absl::StatusOr<Fd> Bind(absl::string_view name, mode_t mode, std::optional<gid_t> group) const;

  const std::string path_;
  const Fd lock_;  // Held for as long as this process lives.
  Fd read_socket_;
  Fd admin_socket_;
};

}  // namespace memd

// Descriptors, and the errors of the calls that make them.

#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace memd {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// "`what`: No such file or directory", from which ErrnoOf() gets the number back. That gives 0 for any other status.
absl::Status ErrnoStatus(int number, absl::string_view what);
int ErrnoOf(const absl::Status& status);

// Owns what a system call returned, or reports its errno.
absl::StatusOr<Fd> CheckedFd(int result, absl::string_view what);
absl::StatusOr<size_t> CheckedSize(ssize_t read_result);

absl::StatusOr<Fd> Open(const std::string& path, int flags, int mode = 0);
// All zeros if it is not open.
struct stat StatusOf(const Fd& fd);
// A path that leads to the same file, wherever that is.
std::string PathOf(const Fd& fd);

absl::Status WriteAll(const Fd& fd, absl::string_view bytes);
// Names, in no order. Empty if it cannot be read.
std::vector<std::string> ListDirectory(const std::string& path);

// Gives `take` each line between the two offsets, cut if it is very long, and also a last one that has no end yet.
// Returns the offset after the last whole one.
uint64_t ReadLines(const Fd& fd, uint64_t begin, uint64_t end, absl::FunctionRef<void(absl::string_view)> take);

// For the small files of /proc and /sys.
absl::StatusOr<std::string> ReadAll(const Fd& fd);
// Without surrounding white space.
absl::StatusOr<std::string> ReadText(const std::string& path);

}  // namespace memd

// A regular file, for readers that make no system calls of their own.

#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "base/fd.h"
#include "base/input.h"

namespace memd {

class FileInput final : public Input {
 public:
  explicit FileInput(Fd fd) : fd_(std::move(fd)), size_(StatusOf(fd_).st_size) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<uint8_t> buffer) override {
    return CheckedSize(TEMP_FAILURE_RETRY(pread(fd_.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset))));
  }
  // As it was when this was made.
  std::optional<uint64_t> size() const override { return size_; }

  const Fd& fd() const { return fd_; }

 private:
  const Fd fd_;
  const uint64_t size_;
};

}  // namespace memd

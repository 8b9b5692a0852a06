#include "base/fd.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace memd {
namespace {

constexpr absl::string_view kErrnoPayload = "memd/errno";

}  // namespace

absl::Status ErrnoStatus(int number, absl::string_view what) {
  absl::Status status = absl::ErrnoToStatus(number, what);
  status.SetPayload(kErrnoPayload, absl::Cord(absl::StrCat(number)));
  return status;
}

int ErrnoOf(const absl::Status& status) {
  int number = 0;
  return absl::SimpleAtoi(std::string(status.GetPayload(kErrnoPayload).value_or(absl::Cord())), &number) ? number : 0;
}

absl::StatusOr<Fd> CheckedFd(int result, absl::string_view what) {
  if (result < 0) return ErrnoStatus(errno, what);
  return Fd(result);
}

absl::StatusOr<size_t> CheckedSize(ssize_t read_result) {
  if (read_result < 0) return ErrnoStatus(errno, "reading failed");
  return static_cast<size_t>(read_result);
}

absl::StatusOr<Fd> Open(const std::string& path, int flags, int mode) {
  return CheckedFd(open(path.c_str(), flags | O_CLOEXEC, mode), path);
}

struct stat StatusOf(const Fd& fd) {
  struct stat status = {};
  fstat(fd.get(), &status);
  return status;
}

std::string PathOf(const Fd& fd) { return absl::StrCat("/proc/self/fd/", fd.get()); }

absl::Status WriteAll(const Fd& fd, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd.get(), bytes.data(), bytes.size()));
    if (written < 0) return ErrnoStatus(errno, "writing failed");
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

std::vector<std::string> ListDirectory(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

uint64_t ReadLines(const Fd& fd, uint64_t begin, uint64_t end, absl::FunctionRef<void(absl::string_view)> take) {
  constexpr size_t kMaxLineBytes = 8192;
  std::string line;
  std::array<char, 16384> buffer;
  for (uint64_t offset = begin; offset < end;) {
    const ssize_t size =
        pread(fd.get(), buffer.data(), std::min<uint64_t>(buffer.size(), end - offset), static_cast<off_t>(offset));
    if (size <= 0) break;
    offset += size;
    for (absl::string_view rest(buffer.data(), size); !rest.empty();) {
      const size_t length = std::min(rest.find('\n'), rest.size());
      line.append(rest.data(), std::min(length, kMaxLineBytes - line.size()));
      if (length == rest.size()) break;
      rest.remove_prefix(length + 1);
      begin = offset - rest.size();
      take(line);
      line.clear();
    }
  }
  if (!line.empty()) take(line);
  return begin;
}

absl::StatusOr<std::string> ReadAll(const Fd& fd) {
  std::string text;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(fd.get(), buffer.data(), buffer.size()));
    if (size < 0) return ErrnoStatus(errno, "read");
    if (size == 0) return text;
    text.append(buffer.data(), size);
  }
}

absl::StatusOr<std::string> ReadText(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd fd, Open(path, O_RDONLY));
  absl::StatusOr<std::string> text = ReadAll(fd);
  if (text.ok()) absl::StripAsciiWhitespace(&*text);
  return text;
}

}  // namespace memd

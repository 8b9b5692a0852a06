#include "daemon/sources/open_input.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/file_input.h"
#include "base/status_macros.h"
#include "decoders/perf_data/header.h"
#include "profile/storage/stored.h"

namespace memd {
namespace {

// Remembers its first bytes, which can so be read again.
class StreamInput final : public Input {
 public:
  explicit StreamInput(Fd fd) : fd_(std::move(fd)) {
    constexpr int kPipeBytes = 1 << 20;  // Fewer turns with the writer. Any other stream refuses, which does no harm.
    fcntl(fd_.get(), F_SETPIPE_SZ, kPipeBytes);
  }

  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<uint8_t> buffer) override {
    if (offset < start_.size()) {
      const size_t size = std::min(buffer.size(), start_.size() - offset);
      std::copy_n(&start_[offset], size, buffer.begin());
      return size;
    }
    while (position_ < offset) {
      absl::StatusOr<size_t> skipped = Read(buffer.first(std::min<uint64_t>(buffer.size(), offset - position_)));
      if (!skipped.ok() || *skipped == 0) return skipped;
    }
    return Read(buffer);
  }
  std::optional<uint64_t> size() const override { return std::nullopt; }

 private:
  absl::StatusOr<size_t> Read(std::span<uint8_t> buffer) {
    absl::StatusOr<size_t> size = CheckedSize(TEMP_FAILURE_RETRY(read(fd_.get(), buffer.data(), buffer.size())));
    RETURN_IF_ERROR(size.status());
    std::copy_n(buffer.begin(), std::min(*size, perf_data::kPreambleSize - start_.size()), std::back_inserter(start_));
    position_ += *size;
    return size;
  }

  const Fd fd_;
  std::vector<uint8_t> start_;
  uint64_t position_ = 0;
};

absl::StatusOr<std::unique_ptr<Input>> Spool(Input& stream) {
  const char* const chosen = std::getenv("TMPDIR");
  // /tmp is often held in memory.
  const std::string directory = chosen == nullptr || *chosen == '\0' ? "/var/tmp" : chosen;
  const auto failed = [&](int number) {
    return ErrnoStatus(number, absl::StrCat("this cannot be done from a pipe, and copying it to ", directory,
                                            " failed (name the file itself, or set TMPDIR)"));
  };
  absl::StatusOr<Fd> file = Open(directory, O_TMPFILE | O_RDWR, 0600);
  if (!file.ok()) return failed(ErrnoOf(file.status()));
  constexpr size_t kBufferBytes = 1 << 20;  // Large enough that system calls cost little.
  std::vector<uint8_t> buffer(kBufferBytes);
  for (uint64_t offset = 0;;) {
    ASSIGN_OR_RETURN(const size_t size, stream.ReadAt(offset, buffer));
    if (size == 0) return std::make_unique<FileInput>(*std::move(file));
    const absl::Status written = WriteAll(*file, {reinterpret_cast<const char*>(buffer.data()), size});
    if (!written.ok()) return failed(ErrnoOf(written));
    offset += size;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Input>> OpenInput(const std::string& path, bool needs_seeking) {
  if (path == "-" && isatty(STDIN_FILENO) != 0) {
    return absl::InvalidArgumentError("it is a terminal; pipe a recording in, as from `perf mem record -o -`");
  }
  absl::StatusOr<Fd> fd =
      CheckedFd(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC),
                "it cannot be opened");
  if (ErrnoOf(fd.status()) == EACCES) {
    return absl::PermissionDeniedError("permission denied; perf makes its files private, so use sudo or chown it");
  }
  RETURN_IF_ERROR(fd.status());
  if (S_ISREG(StatusOf(*fd).st_mode)) return std::make_unique<FileInput>(*std::move(fd));

  auto stream = std::make_unique<StreamInput>(*std::move(fd));
  std::array<uint8_t, perf_data::kPreambleSize> preamble{};
  ASSIGN_OR_RETURN(const size_t size, ReadFully(*stream, 0, preamble));
  if (needs_seeking || perf_data::NeedsSeeking(Bytes(preamble).first(size)) || IsStored(preamble))
    return Spool(*stream);
  return stream;
}

}  // namespace memd

#include "client/commands/snapshot.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "daemon/engine/engine.h"

namespace memd {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& path) {
  return absl::FailedPreconditionError(
      absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", Printable(path))).message());
}

// Closes `file`.
absl::Status WriteTo(std::FILE* file, const std::string& path, const v1::SnapshotRequest& request, Backend& backend) {
  if (file == nullptr) return CannotWrite(path);
  absl::Status status = backend.Snapshot(request, [&](absl::string_view bytes) {
    return std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() ? absl::OkStatus() : CannotWrite(path);
  });
  if (std::fclose(file) != 0) status.Update(CannotWrite(path));
  return status;
}

// A file that is there stays as it is unless a whole snapshot, with something in it, can take its place.
absl::Status Save(const std::string& path, const v1::SnapshotRequest& request, Backend& backend, Console& console) {
  std::string temporary = path + ".XXXXXX";
  const int fd = mkstemp(temporary.data());
  if (fd < 0) return CannotWrite(path);
  const absl::Cleanup remove = [&] { unlink(temporary.c_str()); };
  const mode_t mask = umask(0);
  umask(mask);
  fchmod(fd, 0666 & ~mask);
  absl::Status status = WriteTo(fdopen(fd, "w"), path, request, backend);
  RETURN_IF_ERROR(status);

  v1::Summary summary;
  ASSIGN_OR_RETURN(const std::unique_ptr<Backend> written, OpenFile({temporary}));
  status = written->Query({}, [&](const v1::Answer& part, bool /*last*/) {
    summary.MergeFrom(part.summary());
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  if (!summary.has_start()) {
    return absl::NotFoundError("nothing was sampled in this time range; `memctl status` shows what is kept");
  }
  std::error_code ignored;
  const uint64_t bytes = fs::file_size(temporary, ignored);
  if (std::rename(temporary.c_str(), path.c_str()) != 0) return CannotWrite(path);
  console.Note(absl::StrCat("Wrote ", Printable(path), " (", ByteCount(bytes), ")"));
  WriteSummary(summary, summary.row_count(), Format::kCsv, console);
  return absl::OkStatus();
}

}  // namespace

absl::Status Snapshot(const std::string& output, const Question& question, Backend& backend, Console& console) {
  const v1::QueryRequest& query = question.query;
  v1::SnapshotRequest request;
  *request.mutable_since() = query.since();
  *request.mutable_until() = query.until();

  if (output == "-") {
    if (console.width()) return absl::InvalidArgumentError("a snapshot is not text; give --output a file, or a pipe");
    return backend.Snapshot(request, [&](absl::string_view bytes) {
      console.Write(bytes);
      return console.Flush();
    });
  }
  std::error_code ignored;
  if (fs::equivalent(question.file, output, ignored)) {
    return absl::InvalidArgumentError("--output would replace the input; choose another name");
  }
  if (fs::is_other(output, ignored)) {
    return WriteTo(std::fopen(output.c_str(), "we"), output, request, backend);
  }
  const bool is_link = fs::is_symlink(output, ignored);
  return Save(is_link ? fs::weakly_canonical(output, ignored).string() : output, request, backend, console);
}

}  // namespace memd

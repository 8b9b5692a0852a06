#include "client/commands/snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/commands/temporary_file.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "daemon/engine/engine.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& path, int error) {
  return absl::FailedPreconditionError(
      absl::ErrnoToStatus(error, absl::StrCat("cannot write ", Printable(path))).message());
}

absl::Status WriteTo(const Fd& file, const std::string& path, const v1::SnapshotRequest& request, Backend& backend) {
  if (!file.valid()) return CannotWrite(path, errno);
  RETURN_IF_ERROR(backend.Snapshot(request, [&](absl::string_view bytes) {
    const absl::Status status = WriteAll(file, bytes);
    return status.ok() ? status : CannotWrite(path, ErrnoOf(status));
  }));
  // A network file system may report a full disk only now. A pipe or a device cannot be synced.
  return fdatasync(file.get()) == 0 || errno == EINVAL ? absl::OkStatus() : CannotWrite(path, errno);
}

absl::StatusOr<v1::Summary> Replace(const std::string& path, const v1::SnapshotRequest& request, Backend& backend,
                                    Console& console) {
  TemporaryFile temporary;
  RETURN_IF_ERROR(WriteTo(temporary.Create(path), path, request, backend));

  ASSIGN_OR_RETURN(const std::unique_ptr<Backend> written, OpenFile({temporary.path()}));
  ASSIGN_OR_RETURN(v1::Summary summary, AskRows(*written, {}, [](const TypedRow& /*row*/) {}));
  if (!summary.has_start()) {
    return absl::NotFoundError("nothing was sampled in this time range; `memctl status` shows what is kept");
  }
  std::error_code ignored;
  const uint64_t bytes = fs::file_size(temporary.path(), ignored);
  if (!temporary.RenameTo(path)) return CannotWrite(path, errno);
  console.Note(absl::StrCat("Wrote ", Printable(path), " (", ByteCount(bytes), ")"));
  return summary;
}

// A link stays, and the file that it leads to is replaced, or made if there is none.
fs::path Resolved(fs::path path) {
  constexpr int kMaxLinks = 40;  // As in the kernel.
  std::error_code ignored;
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, ignored); ++links)
    path = path.parent_path() / fs::read_symlink(path, ignored);
  return path;
}

}  // namespace

absl::Status CheckWritable(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return CannotWrite(path, EISDIR);
  const fs::path needed =
      fs::is_other(path, ignored) ? fs::path(path) : fs::absolute(Resolved(path), ignored).parent_path();
  return access(needed.c_str(), W_OK) == 0 ? absl::OkStatus() : CannotWrite(path, errno);
}

absl::StatusOr<std::optional<v1::Summary>> SaveSnapshot(const std::string& path, const v1::SnapshotRequest& request,
                                                        Backend& backend, Console& console) {
  if (std::error_code ignored; fs::is_other(path, ignored)) {
    RETURN_IF_ERROR(WriteTo(Fd(open(path.c_str(), O_WRONLY | O_CLOEXEC)), path, request, backend));
    return std::optional<v1::Summary>();
  }
  ASSIGN_OR_RETURN(v1::Summary summary, Replace(Resolved(path).string(), request, backend, console));
  return std::optional(std::move(summary));
}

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
  ASSIGN_OR_RETURN(const std::optional<v1::Summary> saved, SaveSnapshot(output, request, backend, console));
  if (saved) WriteSummary(*saved, 0, Format::kCsv, console);
  return absl::OkStatus();
}

}  // namespace memd

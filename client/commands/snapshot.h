// `memctl snapshot`.

#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "client/commands/question.h"
#include "profile/query/backend.h"

namespace memd {

// Fails if SaveSnapshot() could not make a file at `path`.
absl::Status CheckWritable(const std::string& path);

// Returns what it has saved, or nothing if `path` is a device or a pipe. A file that is there stays as it is unless a
// whole snapshot, with something in it, can take its place.
absl::StatusOr<std::optional<v1::Summary>> SaveSnapshot(const std::string& path, const v1::SnapshotRequest& request,
                                                        Backend& backend, Console& console);

// `output` is a path, or "-" for standard output.
absl::Status Snapshot(const std::string& output, const Question& question, Backend& backend, Console& console);

}  // namespace memd

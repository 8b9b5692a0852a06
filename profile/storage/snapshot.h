// Snapshots: windows in a file of their own.

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "profile/query/backend.h"
#include "profile/query/window_query.h"
#include "profile/window/window.h"

namespace memd {

// Gives a sink the bytes of a snapshot, in pieces that each fit a message.
class SnapshotWriter {
 public:
  explicit SnapshotWriter(BytesSink sink) : sink_(sink) {}

  absl::Status Start(const v1::Source& source);
  // Leaves out a window that can no longer be read.
  absl::Status Add(const Window& window);
  absl::Status End();

  // All three.
  absl::Status Write(const v1::Source& source, std::span<const WindowPtr> cover, std::vector<WindowPtr> all = {});

 private:
  absl::Status Send(absl::string_view bytes);

  BytesSink sink_;
};

// Answers from windows in hand. `origin.kept` is what they cover.
std::unique_ptr<Backend> NewWindowsBackend(std::vector<WindowPtr> windows, Origin origin);

// Answers as the daemon would have. A time `ago` counts back from the snapshot's end. `name` is for messages.
absl::StatusOr<std::unique_ptr<Backend>> OpenSnapshot(const std::shared_ptr<Input>& file, const std::string& name);

}  // namespace memd

// Samples one command and all that it starts, with no daemon, and then answers as a snapshot of that would.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/query/backend.h"

namespace memd {

class CommandProfiler {
 public:
  struct Options {
    std::string source = "auto";  // One of SourceNames().
    uint64_t period = 0;          // 0 is one that suits a run of a few seconds.
  };

  static std::vector<std::string> SourceNames();
  // Fails if the answer could not have the keys and filters of `query`.
  static absl::Status CheckQuery(const v1::QueryRequest& query);

  // `pid` is a child of the caller that has not called exec yet. Sampling begins when it does.
  static absl::StatusOr<std::unique_ptr<CommandProfiler>> Start(uint32_t pid, const Options& options);
  virtual ~CommandProfiler() = default;

  // Call it once, after the command has ended.
  virtual absl::StatusOr<std::unique_ptr<Backend>> Finish() = 0;
};

}  // namespace memd

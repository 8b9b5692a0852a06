// A command that memctl runs for the user, as a shell would.

#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace memd {

// It shares memctl's standard input, output and error. Only one may run at a time.
class ChildProcess {
 public:
  // Makes the process, which then waits for Run(). So perf events can be opened on it before its first instruction.
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Fork(std::vector<std::string> words);
  ChildProcess(const ChildProcess&) = delete;
  // Ends the process without running the command, if Run() was never called.
  ~ChildProcess();

  pid_t pid() const { return pid_; }

  // Runs the command to its end, and returns its exit status, or 128 plus the signal that ended it. Meanwhile Ctrl-C,
  // SIGTERM and the like end the command, and not memctl. Fails if the command cannot be started.
  absl::StatusOr<int> Run();

  // What a shell exits with after such a failure: 127 if there is no such command, and else 126.
  static int ExitStatusFor(const absl::Status& failure);

 private:
  ChildProcess(pid_t pid, Fd channel, std::string name)
      : pid_(pid), channel_(std::move(channel)), name_(std::move(name)) {}

  const pid_t pid_;
  Fd channel_;  // A byte sent on it starts the command. If that fails, errno comes back.
  const std::string name_;
  bool has_ended_ = false;
};

}  // namespace memd

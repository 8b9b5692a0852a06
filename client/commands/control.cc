#include "client/commands/control.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/render/ledger_text.h"

namespace memd {
namespace {

// As a shell would: Ctrl-C is for the command, which may take a while to finish its recording.
absl::StatusOr<int> RunCommand(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ); error != 0) {
    return absl::FailedPreconditionError(absl::ErrnoToStatus(error, "cannot run " + words[0]).message());
  }
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGQUIT, SIG_IGN);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

absl::StatusOr<int> Pause(const PauseOptions& options, DaemonClient& daemon, Console& console) {
  if (options.length.has_value() != options.command.empty()) {
    return absl::InvalidArgumentError(
        "pause takes either a length or a command: `--for 5m`, or `-- perf mem record ...`");
  }
  absl::StatusOr<int> exit_status = 0;
  if (!options.command.empty()) {
    const absl::Status status = daemon.PauseDuring([&] { exit_status = RunCommand(options.command); });
    return status.ok() ? exit_status : status;
  }
  const absl::Duration length = options.length.value_or(absl::ZeroDuration());
  RETURN_IF_ERROR(daemon.PauseFor(length));
  console.Write(length == absl::ZeroDuration() ? "The pause is over.\n"
                                               : absl::StrCat("The PMU is free for ", absl::FormatDuration(length),
                                                              "; `memctl pause --for 0` ends that early.\n"));
  return 0;
}

absl::Status Boost(const BoostOptions& options, DaemonClient& daemon, Console& console) {
  const absl::Duration length = options.length;
  v1::BoostRequest request;
  *request.mutable_length() = ToProto(length);
  request.set_factor(options.factor);
  RETURN_IF_ERROR(daemon.Boost(request));
  ASSIGN_OR_RETURN(const v1::Status now, daemon.GetStatus());
  console.Write(absl::StrCat(length == absl::ZeroDuration() ? "Back to normal" : "For " + absl::FormatDuration(length),
                             ": ", SourceText(now.source()), "\n"));
  return absl::OkStatus();
}

}  // namespace memd

#include "client/commands/control.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/commands/child_process.h"
#include "client/render/ledger_text.h"

namespace memd {
namespace {

absl::StatusOr<int> RunCommand(const std::vector<std::string>& words) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ChildProcess> child, ChildProcess::Fork(words));
  const absl::StatusOr<int> exit_status = child->Run();
  return exit_status.ok() ? exit_status : absl::FailedPreconditionError(exit_status.status().message());
}

}  // namespace

absl::StatusOr<int> Pause(const PauseOptions& options, DaemonClient& daemon, Console& console) {
  if (options.length.has_value() != options.command.empty()) {
    return absl::InvalidArgumentError(
        "pause takes either a length or a command: `--for 5m`, or `-- perf mem record ...`");
  }
  absl::StatusOr<int> exit_status = 0;
  if (!options.command.empty()) {
    RETURN_IF_ERROR(daemon.PauseDuring([&] { exit_status = RunCommand(options.command); }));
    return exit_status;
  }
  const absl::Duration length = options.length.value_or(absl::ZeroDuration());
  RETURN_IF_ERROR(daemon.PauseFor(length));
  console.Write(length == absl::ZeroDuration() ? "The pause is over.\n"
                                               : absl::StrCat("Sampling is paused for ", absl::FormatDuration(length),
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

#include "client/commands/run.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/backends/checked_backend.h"
#include "client/backends/fleet.h"
#include "client/commands/child_process.h"
#include "client/commands/empty_answer.h"
#include "client/commands/report.h"
#include "client/commands/snapshot.h"
#include "client/explain/write_findings.h"

namespace memd {
namespace {

// The file that the findings' commands name if the user has saved none.
constexpr const char* kSuggestedOutput = "run.memd";

ExplainOptions ExplainOptionsFor(const RunOptions& options) {
  const bool is_saved = !options.output.empty();
  ExplainOptions explain{.findings = {.address = {is_saved ? Printable(options.output) : kSuggestedOutput, "-i"}},
                         .fail_on = options.fail_on};
  if (is_saved) return explain;
  EvidenceCommand again("run --output");
  again.Word(kSuggestedOutput).Word("--");
  for (const std::string& word : options.command) again.Word(Printable(word));
  explain.before_commands = again.text();
  return explain;
}

// Returns the exit status of --fail-on.
absl::StatusOr<int> WriteAnswer(const RunOptions& options, const Question& question, Backend& profile,
                                Console& console) {
  CheckedBackend checked(profile, question.query);
  DebugBackend backend(checked, /*symfs=*/"");
  NoteIfNothingMatches(question.query, backend, console);
  // Formats that programs read hold one table, so the rows of --sort replace the findings.
  if (question.has_keys && question.format != Format::kTable) {
    RETURN_IF_ERROR(Report(question, backend, console));
    return 0;
  }
  absl::StatusOr<int> gate = WriteFindings(ExplainOptionsFor(options), question, backend, console);
  if (!question.has_keys) return gate;
  console.Write("\n");
  RETURN_IF_ERROR(Report(question, backend, console));
  return gate;
}

}  // namespace

absl::StatusOr<int> RunAndReport(const RunOptions& options, const Question& question, Console& console) {
  // A mistake should show before the command has run, which may take hours.
  RETURN_IF_ERROR(CommandProfiler::CheckQuery(question.query));
  if (question.has_keys && question.format != Format::kTable &&
      (question.format == Format::kMarkdown || !options.fail_on.empty()))
    return absl::InvalidArgumentError(
        "with this --format, --sort would leave out the findings; use --output, and `memctl report -i`");
  if (options.output == "-")
    return absl::InvalidArgumentError("standard output is the command's; give --output a file");
  if (!options.output.empty()) RETURN_IF_ERROR(CheckWritable(options.output));

  ASSIGN_OR_RETURN(const std::unique_ptr<ChildProcess> child, ChildProcess::Fork(options.command));
  ASSIGN_OR_RETURN(const std::unique_ptr<CommandProfiler> profiler,
                   CommandProfiler::Start(child->pid(), options.sampling));
  const absl::StatusOr<int> exit_status = child->Run();
  if (!exit_status.ok()) {
    console.Note(absl::StrCat("memctl: ", exit_status.status().message()));
    return ChildProcess::ExitStatusFor(exit_status.status());
  }

  absl::StatusOr<std::unique_ptr<Backend>> windows = profiler->Finish();
  absl::Status saved = windows.status();
  absl::StatusOr<int> gate = 0;
  if (windows.ok()) {
    const std::unique_ptr<Fleet> profile = Fleet::OfOne(options.command.front(), *std::move(windows));
    // Saved first, since a reader that closes the pipe early ends memctl.
    if (!options.output.empty()) saved = SaveSnapshot(options.output, {}, *profile, console).status();
    gate = WriteAnswer(options, question, *profile, console);
    if (!gate.ok()) console.Note(absl::StrCat("memctl: ", gate.status().message()));
  }
  // A script must not take a lost profile for success, and must still see its command's own failure.
  if (!saved.ok()) console.Note(absl::StrCat("memctl: ", saved.message()));
  if (*exit_status != 0) return *exit_status;
  return saved.ok() ? gate.value_or(options.fail_on.empty() ? 0 : 1) : 1;
}

}  // namespace memd

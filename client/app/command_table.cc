#include "client/app/command_table.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "client/app/kept_keys.h"
#include "client/backends/checked_backend.h"
#include "client/commands/empty_answer.h"
#include "client/explain/address.h"

namespace memd {
namespace {

// A page and a pprof profile ask several questions, and a file is asked for its host name before it is asked for its
// rows.
bool AsksTwice(const QuestionFlags& question) {
  const auto has_host = [](const std::string& text) { return absl::StrContains(absl::AsciiStrToLower(text), "host"); };
  return question.format == Format::kHtml || question.format == Format::kPprof ||
         std::ranges::any_of(question.query.keys, has_host) || std::ranges::any_of(question.query.filters, has_host);
}

// A recording that comes through a pipe is gone once it has been read, unless it was kept.
bool CanAskAgain(const BackendOptions& where, const Needs& needs) {
  std::error_code ignored;
  const std::filesystem::file_status file = std::filesystem::status(where.file.path, ignored);
  return where.file.path.empty() || needs.rereads || is_regular_file(file) || is_directory(file);
}

}  // namespace

CLI::App& CommandTable::Add(const CommandName& name, Action action) {
  CLI::App* command = app_.add_subcommand(name.name, name.summary);
  entries_.push_back({name.job, command, std::move(action)});
  return *command;
}

CommandTable::Reader CommandTable::AddReaderWithExitStatus(const CommandName& name, Needs needs,
                                                           ReadWithExitStatus read) {
  auto& where = New<BackendOptions>();
  auto& flags = New<QuestionFlags>();
  CLI::App& command = Add(name, [this, &where, &flags, needs, read = std::move(read)]() mutable -> absl::StatusOr<int> {
    needs.rereads |= AsksTwice(flags);
    ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> backend, Open(where, needs, console_));
    ASSIGN_OR_RETURN(Question question, flags.ToQuestion(backend->Now()));
    question.file = where.file.path;
    question.address = AddressOf(where);
    const bool lists_samples = needs.socket == kAdminSocket;
    if (!backend->HasAddresses() && !lists_samples) RETURN_IF_ERROR(CheckKeysAreKept(question, arguments_));
    CheckedBackend checked(*backend, question.query);
    MatchObserver observer(checked, question.query);
    DebugBackend with_debug_keys(observer, where.file.symfs);
    bool has_checked_filters = false;
    const auto check_filters = [&] {
      if (!std::exchange(has_checked_filters, true) && !observer.has_seen_match() && CanAskAgain(where, needs))
        NoteIfNothingMatches(question.query, with_debug_keys, console_);
    };
    observer.BeforeStream(check_filters);
    absl::StatusOr<int> exit_status = read(question, with_debug_keys, console_);
    // An analysis may fail for lack of samples. After any other failure, asking again would only fail again.
    if (exit_status.ok() || absl::IsNotFound(exit_status.status()) || absl::IsFailedPrecondition(exit_status.status()))
      check_filters();
    return exit_status;
  });
  AddBackend(command, where, needs.socket);
  return {command, flags, where};
}

CommandTable::Reader CommandTable::AddReader(const CommandName& name, Needs needs, Read read) {
  return AddReaderWithExitStatus(
      name, needs, [read = std::move(read)](const Question& question, DebugBackend& backend, Console& console) {
        return ExitStatusOf(read(question, backend, console));
      });
}

CommandTable::Reader CommandTable::AddView(const CommandName& name, Needs needs, Read read,
                                           const std::string& default_range,
                                           const std::vector<std::string>& more_formats) {
  const Reader view = AddReader(name, needs, std::move(read));
  AddTimes(view.command, view.question.query, default_range);
  AddFilters(view.command, view.question.query);
  AddFormat(view.command, view.question.format, more_formats);
  return view;
}

}  // namespace memd

#include "client/app/cli.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/app/command_table.h"
#include "client/app/declare_analyses.h"
#include "client/app/declare_browsing.h"
#include "client/app/declare_collect.h"
#include "client/app/declare_controls.h"
#include "client/app/declare_exports.h"
#include "client/app/declare_run.h"

namespace memd {
namespace {

constexpr int kWrongUsage = 2;

// Under each heading, the help lists the commands in this order.
void DeclareCommands(CommandTable& table) {
  DeclareRun(table);
  DeclareBrowsing(table);
  DeclareAnalyses(table);
  DeclareExports(table);
  DeclareCollect(table);
  DeclareControls(table);
}

constexpr std::pair<Job, absl::string_view> kHeadings[] = {{Job::kFind, "Find what is wrong"},
                                                           {Job::kLookCloser, "Look closer"},
                                                           {Job::kExport, "Save and export"},
                                                           {Job::kOperate, "Set up and control"}};

std::string Overview(const CommandTable& table) {
  std::string text =
      "memctl shows which memory accesses programs wait for, and what they cost.\n"
      "It asks the local memd, other hosts (--target), or a file (-i perf.data).\n\n"
      "Usage: memctl COMMAND [OPTIONS]\n";
  for (const auto& [job, heading] : kHeadings) {
    absl::StrAppend(&text, "\n", heading, "\n");
    for (const CommandTable::Entry& entry : table.entries()) {
      if (entry.job != job) continue;
      absl::StrAppendFormat(&text, "  %-10s %s\n", entry.command->get_name(), entry.command->get_description());
    }
  }
  return text +
         "\nTo begin, try `memctl run -- ./program`, or `memctl top` where memd runs.\n"
         "`memctl COMMAND --help` lists a command's options; --version gives the version.\n";
}

absl::StatusOr<int> ParseAndRun(int argc, const char* const* argv, Console& console) {
  CLI::App app("", "memctl");
  SetUpProgram(app);
  app.require_subcommand(0, 1);
  CommandTable table(app, console);
  DeclareCommands(table);
  // Set last, so that the commands do not inherit it.
  app.formatter_fn([&table](const CLI::App*, const std::string&, CLI::AppFormatMode) { return Overview(table); });

  const absl::StatusOr<std::string> text = ParseCommandLine(app, argc, argv);
  const bool has_command = !app.get_subcommands().empty();
  if (!text.ok() && !has_command)
    return absl::InvalidArgumentError(absl::StrCat("'", argv[1], "' is not a command; `memctl --help` lists them"));
  if (!text.ok() || !text->empty()) {
    console.Write(text.value_or(""));
    return ExitStatusOf(text.status());
  }
  if (!has_command) {
    console.Write(Overview(table));
    return kWrongUsage;
  }
  return std::ranges::find(table.entries(), app.get_subcommands().front(), &CommandTable::Entry::command)->action();
}

}  // namespace

int RunMemctl(int argc, const char* const* argv, Console& console) {
  const absl::StatusOr<int> exit_status = ParseAndRun(argc, argv, console);
  console.HideProgress();
  absl::Status status = exit_status.status();
  status.Update(console.Flush());
  if (status.ok()) return *exit_status;
  console.Note(absl::StrCat("memctl: ", status.message()));
  return absl::IsInvalidArgument(status) ? kWrongUsage : 1;
}

}  // namespace memd

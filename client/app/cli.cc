#include "client/app/cli.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/nearest_names.h"
#include "client/app/command_table.h"
#include "client/app/declare_analyses.h"
#include "client/app/declare_browsing.h"
#include "client/app/declare_collect.h"
#include "client/app/declare_controls.h"
#include "client/app/declare_explain.h"
#include "client/app/declare_exports.h"
#include "client/app/declare_layout.h"
#include "client/app/declare_run.h"
#include "client/render/page.h"

namespace memd {
namespace {

constexpr int kWrongUsage = 2;

// Under each heading, the help lists the commands in this order.
void DeclareCommands(CommandTable& table) {
  DeclareExplain(table);
  DeclareRun(table);
  DeclareBrowsing(table);
  DeclareAnalyses(table);
  DeclareLayout(table);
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
         "\nTo begin, try `memctl run -- ./program`, or `memctl explain` where memd runs.\n"
         "`memctl COMMAND --help` lists a command's options; --version gives the version.\n";
}

// Wraps the description of each option, which CLI11 would print on one line.
class WrappingFormatter final : public CLI::Formatter {
 public:
  WrappingFormatter(std::shared_ptr<CLI::Formatter> names, size_t width) : names_(std::move(names)), width_(width) {}

  std::string make_option(const CLI::Option* option, bool is_positional) const override {
    constexpr size_t kIndent = 26;
    Page page;
    page.Text(option->get_description(), kIndent);
    std::string name = "  " + names_->make_option_name(option, is_positional) + names_->make_option_opts(option);
    std::string text = name.size() + 2 > kIndent ? std::exchange(name, "") + "\n" : "";
    for (const Line& line : LayOut(page, std::max(width_, 2 * kIndent)))
      absl::StrAppendFormat(&text, "%-*s%s\n", kIndent, std::exchange(name, ""), TextOf(line).substr(kIndent));
    return text;
  }

 private:
  const std::shared_ptr<CLI::Formatter> names_;
  const size_t width_;
};

absl::Status NoSuchCommand(absl::string_view typed, const CommandTable& table) {
  if (absl::StartsWith(typed, "-"))
    return absl::InvalidArgumentError("the command goes before its options, as in `memctl report -i perf.data`");
  std::vector<std::string> names;
  for (const CommandTable::Entry& entry : table.entries()) names.push_back(entry.command->get_name());
  const std::vector<std::string> nearest = NearestNames(typed, names, 1);
  return absl::InvalidArgumentError(absl::StrCat(
      "'", typed, "' is not a command; ", nearest.empty() ? "" : absl::StrCat("did you mean '", nearest[0], "'? "),
      "`memctl --help` lists them"));
}

absl::StatusOr<int> ParseAndRun(int argc, const char* const* argv, Console& console) {
  CLI::App app("", "memctl");
  SetUpProgram(app);
  constexpr size_t kHelpWidth = 80;  // Help that is piped is usually on its way to a pager.
  app.formatter(std::make_shared<WrappingFormatter>(std::static_pointer_cast<CLI::Formatter>(app.get_formatter()),
                                                    console.width().value_or(kHelpWidth)));
  app.require_subcommand(0, 1);
  CommandTable table(app, {argv + 1, argv + argc}, console);
  DeclareCommands(table);
  for (const CommandTable::Entry& entry : table.entries()) {
    if (entry.command->get_option_no_throw("--format") == nullptr) continue;
    entry.command->add_flag_callback(
        "-w,--wide", [&console] { console.SetWide(); }, "Print whole names and all columns");
  }
  // Set last, so that the commands do not inherit it.
  app.formatter_fn([&table](const CLI::App*, const std::string&, CLI::AppFormatMode) { return Overview(table); });

  const absl::StatusOr<std::string> text = ParseCommandLine(app, argc, argv);
  const bool has_command = !app.get_subcommands().empty();
  if (!text.ok() && (!has_command || absl::StartsWith(argv[1], "-"))) return NoSuchCommand(argv[1], table);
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

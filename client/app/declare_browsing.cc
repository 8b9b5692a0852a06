#include "client/app/declare_browsing.h"

#include <functional>
#include <memory>
#include <string>

#include "base/status_macros.h"
#include "client/commands/keys.h"
#include "client/commands/report.h"
#include "client/commands/status.h"
#include "client/commands/watch.h"
#include "client/top/top.h"

namespace memd {
namespace {

void DeclareTop(CommandTable& table) {
  // The live view has to keep taking keys, so it waits only briefly for a daemon.
  constexpr Needs kNeeds{.rereads = true, .timeout = absl::Seconds(5), .is_live = true};
  auto& column = table.New<std::string>();
  const auto [command, question, where] =
      table.AddReader({Job::kFind, "top", "Show the costliest workloads and functions, live"}, kNeeds,
                      std::bind_front(Top, std::cref(column)));
  AddTimes(command, question.query, "the last 10s");
  AddFilters(command, question.query);
  command.add_option("-s,--sort", column, "The column to sort by, such as ram, tlbmiss or large")->type_name("COLUMN");
}

// The default limits keep each table within a screen or two.
void DeclareReport(CommandTable& table) {
  const auto [command, question, where] =
      table.AddView({Job::kLookCloser, "report", "Group samples by any keys, costliest first"}, {}, Report,
                    "the last 5m", {"html", "pprof", "folded"});
  AddKeys(command, question.query, "-s,--sort", "Group by these keys (default: those that suit the source)");
  AddTableLimit(command, question, 30);
  // A page has many tables, so each is shorter.
  command.parse_complete_callback([&flags = question] {
    if (flags.format == Format::kHtml) flags.table_limit = 10;
  });
}

void DeclareWatch(CommandTable& table) {
  auto& options = table.New<WatchOptions>();
  const auto [watch, question, where] =
      table.AddView({Job::kLookCloser, "watch", "Print a line for each second as it ends"}, {},
                    std::bind_front(Watch, std::cref(options)), "the last 5m, then each new second");
  AddKeys(watch, question.query, "-s,--sort", "Print rows grouped by these keys, instead of one line for each second");
  AddTableLimit(watch, question, 5, "each second");
  watch.add_option("--count", options.count, "Stop after this many windows")->type_name("N")->transform(Number());
  watch.add_option("--cursor", options.cursor, "Resume after the window that had this cursor in --format json")
      ->type_name("CURSOR");
}

void DeclareStatus(CommandTable& table) {
  auto& where = table.New<BackendOptions>();
  auto& format = table.New<Format>();
  CLI::App& status =
      table.Add({Job::kOperate, "status", "Show what a daemon samples or a file holds, and what was lost"},
                [&table, &where, &format]() -> absl::StatusOr<int> {
                  ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> fleet, Open(where, {}, table.console()));
                  return ExitStatusOf(ShowStatus(format, *fleet, table.console()));
                });
  AddBackend(status, where, kReadSocket);
  AddFormat(status, format);
}

}  // namespace

void DeclareBrowsing(CommandTable& table) {
  DeclareTop(table);
  DeclareReport(table);
  DeclareWatch(table);
  DeclareStatus(table);
  table.Add({Job::kOperate, "keys", "List the keys to sort and filter by"},
            [&table] { return ExitStatusOf(ListKeys(table.console())); });
}

}  // namespace memd

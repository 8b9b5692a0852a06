#include "client/app/declare_run.h"

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/app/declare_explain.h"
#include "client/commands/run.h"

namespace memd {

void DeclareRun(CommandTable& table) {
  auto& options = table.New<RunOptions>();
  auto& flags = table.New<QuestionFlags>();
  CLI::App& run =
      table.Add({Job::kFind, "run", "Run a command and say what is wrong with it; needs no daemon"},
                [&table, &options, &flags]() -> absl::StatusOr<int> {
                  if (options.command.empty())
                    return absl::InvalidArgumentError("name a command, as in: memctl run -- ./server --port 80");
                  ASSIGN_OR_RETURN(const Question question, flags.ToQuestion(absl::Now()));
                  return RunAndReport(options, question, table.console());
                });
  run.positionals_at_end();  // What follows the command's name is the command's own.
  run.add_option("command", options.command, "After --, as in: memctl run -- xz big.tar")->type_name("");
  run.add_option("-o,--output", options.output, "Also save a snapshot, for any command's -i")->type_name("FILE");
  const std::vector<std::string> sources = CommandProfiler::SourceNames();
  run.add_option("--source", options.sampling.source, absl::StrJoin(sources, ", ") + " (default: auto, the best)")
      ->type_name("NAME")
      ->transform(OneOf(sources));
  run.add_option("--period", options.sampling.period, "Events for each sample, or for the timer nanoseconds")
      ->type_name("N")
      ->check(CLI::Range(uint64_t{1}, uint64_t{1} << 32));
  AddFilters(run, flags.query);
  AddKeys(run, flags.query, "-s,--sort", "Also list the samples, grouped by these keys");
  AddFindingFlags(run, flags, options.fail_on);
}

}  // namespace memd

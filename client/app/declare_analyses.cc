#include "client/app/declare_analyses.h"

#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "client/backends/checked_backend.h"
#include "client/commands/analyses.h"
#include "client/commands/empty_answer.h"
#include "client/commands/hazards.h"

namespace memd {
namespace {

struct DiffFlags {
  BackendOptions where;
  QuestionFlags question;
  std::vector<std::string> sides;
  std::string against;
  std::string before;
  std::string after;
  std::string fail_above;
};

absl::StatusOr<v1::QueryRequest> MakeSide(QuestionFlags flags, const std::string& range, const Backend& backend) {
  if (!range.empty()) RETURN_IF_ERROR(SetRange(range, flags.query));
  ASSIGN_OR_RETURN(Question question, flags.ToQuestion(backend.Now()));
  return std::move(question.query);
}

absl::StatusOr<int> RunDiff(const DiffFlags& flags, Console& console) {
  const std::string against = flags.sides.empty() ? flags.against : flags.sides[1];
  if (against.empty() && (flags.before.empty() || flags.after.empty())) {
    return absl::InvalidArgumentError("diff needs two sides: two files, --against, or both --before and --after");
  }
  DiffOptions options{.format = flags.question.format};
  if (!flags.fail_above.empty()) {
    double& percent = options.fail_above_percent.emplace();
    if (!absl::SimpleAtod(absl::StripSuffix(flags.fail_above, "%"), &percent) || std::isnan(percent) || percent < 0)
      return absl::InvalidArgumentError("--fail-above takes a percentage, such as 10%");
  }
  const BackendOptions first_backend = flags.sides.empty() ? flags.where : BackendNamed(flags.sides[0], flags.where);
  ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> first, Open(first_backend, kSeveralPasses, console));
  ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> second,
                   against.empty() ? nullptr : Open(BackendNamed(against, flags.where), kSeveralPasses, console));
  Fleet& later = against.empty() ? *first : *second;
  ASSIGN_OR_RETURN(*options.sides.mutable_before(), MakeSide(flags.question, flags.before, *first));
  ASSIGN_OR_RETURN(*options.sides.mutable_after(), MakeSide(flags.question, flags.after, later));
  CheckedBackend checked_first(*first, options.sides.before());
  CheckedBackend checked_later(later, options.sides.after());
  DebugBackend before(checked_first, flags.where.file.symfs);
  DebugBackend after(checked_later, flags.where.file.symfs);
  NoteIfNothingMatches(options.sides.before(), before, console);
  NoteIfNothingMatches(options.sides.after(), after, console);
  return Diff(options, before, after, console);
}

void DeclareDiff(CommandTable& table) {
  auto& flags = table.New<DiffFlags>();
  CLI::App& diff = table.Add({Job::kFind, "diff", "Compare two times, files or hosts"},
                             [&table, &flags] { return RunDiff(flags, table.console()); });
  AddBackend(diff, flags.where, kReadSocket);
  AddTimes(diff, flags.question.query, "the last 5m");
  AddFilters(diff, flags.question.query);
  AddFormat(diff, flags.question.format);
  AddTableLimit(diff, flags.question, 10);
  AddKeys(diff, flags.question.query, "-s,--sort", "Group by these keys (default: symbol)");
  CLI::Option* against =
      diff.add_option("--against", flags.against, "The file or daemon of the second side")->type_name("FILE|TARGET");
  diff.add_option("sides", flags.sides, "Two files or daemons, in place of -i or --target and --against")
      ->type_name("")
      ->expected(2)
      ->excludes(against, "--input", "--target", "--targets");
  diff.get_option("--spe-table")->remove_needs(diff.get_option("--input"));  // The sides may be the files.
  diff.add_option("--before", flags.before, "The first side's times, such as 13:30..13:55")->type_name("FROM..TO");
  diff.add_option("--after", flags.after, "The second side's, such as 10m..")->type_name("FROM..TO");
  diff.add_option("--fail-above", flags.fail_above, "Exit with 3 if it rose by more than this, beyond noise")
      ->type_name("PERCENT");
}

}  // namespace

void DeclareAnalyses(CommandTable& table) {
  auto& line_bytes = table.New<uint32_t>();
  const CommandTable::Reader sharing =
      table.AddView({Job::kLookCloser, "sharing", "Find contended cache lines, and tell false sharing from true"},
                    kSeveralPasses, std::bind_front(Sharing, std::cref(line_bytes)));
  AddTableLimit(sharing.command, sharing.question, 10);
  sharing.command.add_option("--line-size", line_bytes, "64 or 128 (default: 128 on POWER, else 64)")
      ->type_name("BYTES")
      ->check(CLI::IsMember({64, 128}));

  const CommandTable::Reader latency = table.AddView(
      {Job::kLookCloser, "latency", "Show load latency by memory level and workload"}, kSeveralPasses, Latency);
  AddTableLimit(latency.command, latency.question, 5, "groups");
  AddKeys(latency.command, latency.question.query, "-s,--sort", "Group by these keys (default: workload)");

  const CommandTable::Reader tlb =
      table.AddView({Job::kLookCloser, "tlb", "Find the mappings that huge pages would help"}, kSeveralPasses, Tlb);
  AddTableLimit(tlb.command, tlb.question, 15);

  const CommandTable::Reader numa = table.AddView(
      {Job::kLookCloser, "numa", "Show which NUMA nodes load from which nodes' memory"}, kSeveralPasses, Numa);
  AddTableLimit(numa.command, numa.question, 5, "mappings and functions");

  auto& symbol = table.New<std::string>();
  const CommandTable::Reader annotate =
      table.AddView({Job::kLookCloser, "annotate", "Show what each instruction and line of a function costs"},
                    kSeveralPasses, std::bind_front(Annotate, std::cref(symbol)));
  annotate.question.table_limit = 1;  // Any limit but 0 keeps only the instructions near samples.
  AddLimit(annotate.command, annotate.question.limit, "in a table, those near samples");
  annotate.command.add_option("symbol", symbol, "The function, with or without its parameters and namespace")
      ->type_name("")
      ->required();

  const CommandTable::Reader hazards =
      table.AddView({Job::kLookCloser, "hazards", "Show why instructions stalled (POWER and Intel)"}, {}, Hazards);
  AddKeys(hazards.command, hazards.question.query, "-s,--sort", "Group by these keys (default: symbol,dso)");
  AddTableLimit(hazards.command, hazards.question, 15);

  DeclareDiff(table);
}

}  // namespace memd

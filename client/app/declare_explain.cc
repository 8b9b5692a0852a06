#include "client/app/declare_explain.h"

#include <memory>

#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/explain/address.h"
#include "client/explain/write_findings.h"
#include "profile/explain/kinds.h"

namespace memd {
namespace {

struct ExplainFlags {
  const BackendOptions* where = nullptr;
  std::vector<std::string> fail_on;
  std::string against;
};

absl::StatusOr<int> RunExplain(const ExplainFlags& flags, const Question& question, DebugBackend& backend,
                               Console& console) {
  ExplainOptions options{.findings = {.address = AddressOf(*flags.where)}, .fail_on = flags.fail_on};
  std::unique_ptr<Fleet> baseline;
  if (!flags.against.empty()) {
    const BackendOptions where = BackendNamed(flags.against, *flags.where);
    ASSIGN_OR_RETURN(baseline, Open(where, kSeveralPasses, console));
    options.findings.baseline = baseline.get();
    options.findings.baseline_address = AddressOf(where);
  }
  return WriteFindings(options, question, backend, console);
}

}  // namespace

void AddFindingFlags(CLI::App& command, QuestionFlags& question, std::vector<std::string>& fail_on) {
  AddTableLimit(command, question, 5, "findings");
  AddFormat(command, question.format, {"markdown"});
  std::vector<std::string> kinds(std::begin(kind::kAll), std::end(kind::kAll));
  kinds.emplace_back(kAnyKind);
  command
      .add_option("--fail-on", fail_on,
                  "Exit with 3 if there is a finding of one of these kinds: " + absl::StrJoin(kinds, ", "))
      ->type_name("KIND,KIND")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(OneOf(kinds));
}

void DeclareExplain(CommandTable& table) {
  auto& flags = table.New<ExplainFlags>();
  const CommandTable::Reader explain = table.AddReaderWithExitStatus(
      {Job::kFind, "explain", "Say what is wrong, costliest first, and what to try"}, kSeveralPasses,
      [&flags](const Question& question, DebugBackend& backend, Console& console) {
        return RunExplain(flags, question, backend, console);
      });
  flags.where = &explain.where;
  AddTimes(explain.command, explain.question.query, "the last 5m");
  explain.command.get_option("--at")->description("Explain the two minutes around this time, and what changed then");
  AddFilters(explain.command, explain.question.query);
  AddFindingFlags(explain.command, explain.question, flags.fail_on);
  explain.command
      .add_option("--against", flags.against, "Compare with this file or daemon, and not with the time before")
      ->type_name("FILE|TARGET");
}

}  // namespace memd

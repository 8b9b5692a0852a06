#include "client/explain/write_findings.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/commands/write_report.h"
#include "client/explain/finding_text.h"
#include "client/explain/findings_page.h"
#include "client/explain/markdown.h"
#include "profile/analysis/rows.h"
#include "profile/explain/finding.h"

namespace memd {
namespace {

void WriteTable(const v1::ExplainReport& report, const std::string& before_commands, Console& console) {
  Page page = PageOf(report);
  if (report.rows().empty()) {
    // It stays one line, however narrow the terminal is.
    console.Write(page.blocks.front().text + "\n");
    page.blocks.erase(page.blocks.begin());
    if (!page.blocks.empty()) console.Write("\n");
    for (const std::string& note : report.notes()) console.Note(note);
  } else {
    if (!before_commands.empty())
      page.Notes(std::vector{"The commands above read a snapshot of the run. Save it with: " + before_commands});
    page.Notes(ClosingLines(report));
  }
  WritePage(page, console);
  NoteWarnings(report.summary().source(), report.summary().ledger(), console);
}

void Write(v1::ExplainReport report, const ExplainOptions& options, const Question& question, Console& console) {
  KeepTop(*report.mutable_rows(), question.query.limit(), [](const Finding& finding) { return finding.share(); });
  if (question.format == Format::kTable) return WriteTable(report, options.before_commands, console);
  if (!options.before_commands.empty()) {
    for (Finding& finding : *report.mutable_rows())
      finding.set_command(absl::StrCat(options.before_commands, "; ", finding.command()));
  }
  if (question.format == Format::kMarkdown) return console.Write(MarkdownOf(report));
  WriteReport(report, PageOf, question.query, question.format, console);
  if (question.format != Format::kCsv) return;
  for (const v1::ExplainReport::Change& change : report.changes()) console.Note(ChangeText(change));
}

absl::StatusOr<int> Judge(const v1::ExplainReport& report, const std::vector<std::string>& fail_on, Console& console) {
  if (fail_on.empty()) return 0;
  for (const Finding& finding : report.rows()) {
    if (std::ranges::count(fail_on, finding.kind()) + std::ranges::count(fail_on, kAnyKind) == 0) continue;
    console.Note(absl::StrCat("memctl: --fail-on: found ", finding.kind(), " in ", finding.workload()));
    return kGateTripped;
  }
  // A gate must not pass for want of data.
  if (!HasEnoughSamples(report))
    return absl::FailedPreconditionError(
        "--fail-on cannot decide from so few samples; sample for longer, and check the filters");
  if (!report.summary().missing_hosts().empty())
    return absl::UnavailableError("--fail-on cannot decide, since some hosts did not answer");
  return 0;
}

}  // namespace

absl::StatusOr<int> WriteFindings(const ExplainOptions& options, const Question& question, DebugBackend& backend,
                                  Console& console) {
  // The gate sees the findings beyond the limit too.
  ASSIGN_OR_RETURN(const v1::ExplainReport report,
                   AskFindings(WithOnlyKeys(question.query, ""), backend, options.findings));
  Write(report, options, question, console);
  return Judge(report, options.fail_on, console);
}

}  // namespace memd

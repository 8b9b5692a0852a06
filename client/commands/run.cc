#include "client/commands/run.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/backends/checked_backend.h"
#include "client/backends/fleet.h"
#include "client/commands/child_process.h"
#include "client/commands/report.h"
#include "client/commands/snapshot.h"
#include "client/debug/enrich.h"
#include "client/render/ledger_text.h"
#include "client/views/pages.h"
#include "profile/analysis/analyses.h"

namespace memd {
namespace {

template <typename Row, typename Predicate>
void KeepIf(google::protobuf::RepeatedPtrField<Row>& rows, Predicate is_kept) {
  rows.erase(std::remove_if(rows.begin(), rows.end(), std::not_fn(is_kept)), rows.end());
}

// The contended lines that have a verdict, and the mappings that huge pages may help. A source that cannot tell has
// none of either.
Page Findings(const v1::QueryRequest& query, DebugBackend& backend) {
  v1::AnalysisRequest request;
  *request.mutable_query() = query;
  request.mutable_query()->clear_keys();
  v1::SharingReport sharing = AnalyzeSharing(request, backend).value_or(v1::SharingReport());
  KeepIf(*sharing.mutable_rows(), [](const v1::SharingReport::Line& line) { return line.verdict() != "unclear"; });
  Enrich(backend.keys(), sharing);
  sharing.clear_notes();
  Page page = PageOf(sharing);

  v1::TlbReport tlb = AnalyzeTlb(request, backend).value_or(v1::TlbReport());
  KeepIf(*tlb.mutable_rows(), [](const v1::TlbReport::Region& region) { return region.advice().starts_with("try"); });
  if (tlb.rows().empty()) return page;
  tlb.clear_total();
  tlb.clear_notes();
  page.Title("HUGE PAGES may help, by at most the share shown");
  std::ranges::move(PageOf(tlb).blocks, std::back_inserter(page.blocks));
  return page;
}

absl::Status WriteAnswer(const Question& question, Backend& profile, Console& console) {
  CheckedBackend checked(profile, question.query);
  DebugBackend backend(checked, /*symfs=*/"");
  if (question.format != Format::kTable) return Report(question, backend, console);
  console.Write("\nCOSTLIEST ACCESSES\n");
  ASSIGN_OR_RETURN(const WrittenRows written,
                   WriteRows(question, backend, console, /*only_ranked=*/question.query.limit() != 0));
  Page page = Findings(question.query, backend);
  page.Notes(written.notes);
  page.Notes(SummaryLines(written.summary, written.rows));
  console.Write("\n");
  WritePage(page, console);
  NoteWarnings(written.summary.source(), written.summary.ledger(), console);
  NoteUntoldKeys(question, written.summary.source(), console);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int> RunAndReport(const RunOptions& options, const Question& question, Console& console) {
  // A mistake should show before the command has run, which may take hours.
  RETURN_IF_ERROR(CommandProfiler::CheckQuery(question.query));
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
  if (windows.ok()) {
    const std::unique_ptr<Fleet> profile = Fleet::OfOne(options.command.front(), *std::move(windows));
    // Saved first, since a reader that closes the pipe early ends memctl.
    if (!options.output.empty()) saved = SaveSnapshot(options.output, {}, *profile, console).status();
    if (const absl::Status shown = WriteAnswer(question, *profile, console); !shown.ok())
      console.Note(absl::StrCat("memctl: ", shown.message()));
  }
  // A script must not take a lost profile for success, and must still see its command's own failure.
  if (!saved.ok()) console.Note(absl::StrCat("memctl: ", saved.message()));
  return *exit_status == 0 && !saved.ok() ? 1 : *exit_status;
}

}  // namespace memd

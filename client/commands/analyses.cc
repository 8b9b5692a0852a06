#include "client/commands/analyses.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/debug/enrich.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/views/pages.h"
#include "profile/analysis/analyses.h"

namespace memd {
namespace {

constexpr size_t kPageWidth = 100;

v1::AnalysisRequest RequestFor(const Question& question) {
  v1::AnalysisRequest request;
  *request.mutable_query() = question.query;
  return request;
}

template <typename Report>
void Write(const Report& report, const v1::QueryRequest& query, Format format, Console& console) {
  const uint64_t shown = query.limit() == 0 ? report.summary().row_count() : query.limit();
  if (format == Format::kJson) {
    console.Write(ReportJson(report) + "\n");
  } else if (format == Format::kCsv) {
    WriteCsv(report, "rows", console);
    for (const std::string& note : report.notes()) console.Note(note);
  } else {
    Page page = PageOf(report);
    page.Notes(SummaryLines(report.summary(), shown));
    for (const Line& line : LayOut(page, console.width().value_or(kPageWidth))) {
      console.Write(absl::StrCat(absl::StripTrailingAsciiWhitespace(TextOf(line)), "\n"));
    }
    return NoteWarnings(report.summary().source(), report.summary().ledger(), console);
  }
  WriteSummary(report.summary(), shown, format, console);
}

}  // namespace

absl::Status Sharing(uint32_t line_bytes, const Question& question, DebugBackend& backend, Console& console) {
  v1::AnalysisRequest request = RequestFor(question);
  request.set_line_bytes(line_bytes);
  ASSIGN_OR_RETURN(v1::SharingReport report, AnalyzeSharing(request, backend));
  if (question.format != Format::kCsv) Enrich(backend.keys(), report);
  Write(report, request.query(), question.format, console);
  return absl::OkStatus();
}

absl::Status Latency(const Question& question, Backend& backend, Console& console) {
  ASSIGN_OR_RETURN(const v1::LatencyReport report, AnalyzeLatency(RequestFor(question), backend));
  Write(report, question.query, question.format, console);
  return absl::OkStatus();
}

absl::Status Tlb(const Question& question, Backend& backend, Console& console) {
  ASSIGN_OR_RETURN(const v1::TlbReport report, AnalyzeTlb(RequestFor(question), backend));
  Write(report, question.query, question.format, console);
  return absl::OkStatus();
}

absl::Status Numa(const Question& question, Backend& backend, Console& console) {
  ASSIGN_OR_RETURN(const v1::NumaReport report, AnalyzeNuma(RequestFor(question), backend));
  Write(report, question.query, question.format, console);
  return absl::OkStatus();
}

absl::Status Annotate(const std::string& symbol, const Question& question, DebugBackend& backend, Console& console) {
  v1::AnalysisRequest request = RequestFor(question);
  request.mutable_query()->clear_limit();
  request.set_symbol(Printable(symbol));
  ASSIGN_OR_RETURN(v1::InstructionReport report, AnalyzeInstructions(request, backend));
  Enrich(backend.keys(), report, /*whole=*/question.query.limit() == 0);
  Write(report, request.query(), question.format, console);
  return absl::OkStatus();
}

absl::StatusOr<int> Diff(const DiffOptions& options, Backend& before, Backend& after, Console& console) {
  const bool is_gate = options.fail_above_percent.has_value();
  const double limit_percent = options.fail_above_percent.value_or(0);
  ASSIGN_OR_RETURN(const v1::DiffReport report, AnalyzeDiff(options.sides, before, after));
  Write(report, options.sides.before(), options.format, console);
  if (options.format == Format::kCsv) console.Note(report.verdict());
  for (const std::string& warning : Warnings(report.before().source(), report.before().ledger())) {
    console.Note("warning: before, " + warning);
  }

  const v1::DiffReport::Change& total = report.total();
  if (is_gate && !total.has_low())
    return absl::FailedPreconditionError("--fail-above cannot decide from so little; compare longer times");
  if (!is_gate || !total.significant() || 100 * total.change() <= limit_percent * total.before()) return 0;
  console.Note(absl::StrFormat("memctl: cycles per load rose by %.1f%%, which is above --fail-above",
                               100 * total.change() / total.before()));
  return 3;
}

}  // namespace memd

#include "profile/analysis/analyses.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/commands/commands.h"
#include "client/debug/enrich.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/views/pages.h"

namespace memd {
namespace {

constexpr size_t kPageWidth = 100;

absl::StatusOr<v1::AnalysisRequest> MakeRequest(const Options& options, uint32_t table_limit) {
  ASSIGN_OR_RETURN(v1::QueryRequest query, MakeQuery(options, "", table_limit));
  v1::AnalysisRequest request;
  *request.mutable_query() = std::move(query);
  request.set_line_bytes(options.line_bytes);
  request.set_symbol(Printable(options.symbol));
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

template <typename Analyze, typename Amend>
absl::Status Run(Analyze analyze, uint32_t table_limit, const Options& options, Backend& backend, Console& console,
                 Amend amend) {
  ASSIGN_OR_RETURN(const v1::AnalysisRequest request, MakeRequest(options, table_limit));
  auto report = analyze(request, backend);
  RETURN_IF_ERROR(report.status());
  amend(*report);
  Write(*report, request.query(), options.format, console);
  return absl::OkStatus();
}

constexpr auto kAsItIs = [](const auto& /*report*/) {};

// `range` is "FROM..TO", either of which may be left out.
absl::StatusOr<v1::QueryRequest> MakeSide(Options options, const std::string& range, const Backend& backend) {
  options.now = backend.Now();
  if (!range.empty()) {
    if (range.find("..") == std::string::npos) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", range, "' is not a range such as 13:30..13:55, 20m..10m or 10m.."));
    }
    std::tie(options.since, options.until) =
        std::pair<std::string, std::string>(absl::StrSplit(range, absl::MaxSplits("..", 1)));
    options.at.clear();
  }
  return MakeQuery(options, "", 10);
}

}  // namespace

absl::Status Sharing(const Options& options, DebugBackend& backend, Console& console) {
  return Run(AnalyzeSharing, 10, options, backend, console, [&](v1::SharingReport& report) {
    if (options.format != Format::kCsv) Enrich(backend.keys(), report);
  });
}

absl::Status Latency(const Options& options, Backend& backend, Console& console) {
  return Run(AnalyzeLatency, 5, options, backend, console, kAsItIs);
}

absl::Status Tlb(const Options& options, Backend& backend, Console& console) {
  return Run(AnalyzeTlb, 15, options, backend, console, kAsItIs);
}

absl::Status Numa(const Options& options, Backend& backend, Console& console) {
  return Run(AnalyzeNuma, 5, options, backend, console, kAsItIs);
}

absl::Status Annotate(const Options& options, DebugBackend& backend, Console& console) {
  const bool whole = options.limit ? *options.limit == 0 : options.format != Format::kTable;
  return Run(AnalyzeInstructions, 0, options, backend, console,
             [&](v1::InstructionReport& report) { Enrich(backend.keys(), report, whole); });
}

absl::StatusOr<int> Diff(const Options& options, Backend& before, Backend& after, Console& console) {
  double limit_percent = 0;
  const bool is_gate = !options.fail_above.empty();
  if (is_gate &&
      !(absl::SimpleAtod(absl::StripSuffix(options.fail_above, "%"), &limit_percent) && limit_percent >= 0)) {
    return absl::InvalidArgumentError("--fail-above takes a percentage, such as 10%");
  }
  const absl::StatusOr<v1::QueryRequest> first = MakeSide(options, options.before, before);
  ASSIGN_OR_RETURN(const v1::QueryRequest second, first.ok() ? MakeSide(options, options.after, after) : first);
  v1::DiffRequest request;
  *request.mutable_before() = *first;
  *request.mutable_after() = second;
  ASSIGN_OR_RETURN(const v1::DiffReport report, AnalyzeDiff(request, before, after));
  Write(report, *first, options.format, console);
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

#include "client/commands/analyses.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/printable.h"
#include "base/short_name.h"
#include "base/status_macros.h"
#include "client/commands/write_report.h"
#include "client/debug/enrich.h"
#include "client/render/ledger_text.h"
#include "client/views/pages.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/cpu_time.h"

namespace memd {
namespace {

v1::AnalysisRequest RequestFor(const Question& question) {
  v1::AnalysisRequest request;
  *request.mutable_query() = question.query;
  return request;
}

// The costliest function that is called `name` within some namespace or class, or that is a template of that name.
std::optional<std::string> FindUnqualified(const std::string& name, const v1::QueryRequest& query, Backend& backend) {
  std::optional<std::string> found;
  const auto take = [&](const TypedRow& row) {
    const std::string short_name = ShortName(row["symbol"]);
    const auto is_it = [&](const std::string& each) { return each == name || each.ends_with("::" + name); };
    if (!found && (is_it(short_name) || is_it(short_name.substr(0, short_name.find('<'))))) found = row["symbol"];
  };
  AskRows(backend, WithOnlyKeys(query, "symbol"), take).IgnoreError();
  return found;
}

absl::StatusOr<v1::InstructionReport> FindInstructions(v1::AnalysisRequest request, Backend& backend) {
  absl::StatusOr<v1::InstructionReport> report = AnalyzeInstructions(request, backend);
  if (!absl::IsNotFound(report.status())) return report;
  const std::optional<std::string> symbol = FindUnqualified(request.symbol(), request.query(), backend);
  if (!symbol) return report;
  request.set_symbol(*symbol);
  return AnalyzeInstructions(request, backend);
}

}  // namespace

absl::Status Sharing(uint32_t line_bytes, const Question& question, DebugBackend& backend, Console& console) {
  v1::AnalysisRequest request = RequestFor(question);
  request.set_line_bytes(line_bytes);
  ASSIGN_OR_RETURN(v1::SharingReport report, AnalyzeSharing(request, backend));
  Enrich(backend.keys(), report);
  WriteReport(report, PageOf, request.query(), question.format, console);
  return absl::OkStatus();
}

absl::Status Latency(const Question& question, Backend& backend, Console& console) {
  ASSIGN_OR_RETURN(const v1::LatencyReport report, AnalyzeLatency(RequestFor(question), backend));
  WriteReport(report, PageOf, question.query, question.format, console);
  return absl::OkStatus();
}

absl::Status Tlb(const Question& question, Backend& backend, Console& console) {
  ASSIGN_OR_RETURN(const v1::TlbReport report, AnalyzeTlb(RequestFor(question), backend));
  WriteReport(report, PageOf, question.query, question.format, console);
  return absl::OkStatus();
}

absl::Status Numa(const Question& question, Backend& backend, Console& console) {
  ASSIGN_OR_RETURN(const v1::NumaReport report, AnalyzeNuma(RequestFor(question), backend));
  WriteReport(report, PageOf, question.query, question.format, console);
  return absl::OkStatus();
}

absl::Status Annotate(const std::string& symbol, const Question& question, DebugBackend& backend, Console& console) {
  v1::AnalysisRequest request = RequestFor(question);
  request.mutable_query()->clear_limit();
  request.set_symbol(Printable(symbol));
  ASSIGN_OR_RETURN(v1::InstructionReport report, FindInstructions(request, backend));
  Enrich(backend.keys(), report, /*whole=*/question.query.limit() == 0);
  WriteReport(report, PageOf, request.query(), question.format, console);
  return absl::OkStatus();
}

absl::StatusOr<int> Diff(const DiffOptions& options, Backend& before, Backend& after, Console& console) {
  const bool is_gate = options.fail_above_percent.has_value();
  const double limit_percent = options.fail_above_percent.value_or(0);
  ASSIGN_OR_RETURN(const v1::DiffReport report, AnalyzeDiff(options.sides, before, after));
  WriteReport(report, PageOf, options.sides.before(), options.format, console);
  if (options.format == Format::kCsv) console.Note(report.verdict());
  for (const std::string& warning : Warnings(report.before().source(), report.before().ledger())) {
    console.Note("warning: before, " + warning);
  }

  const v1::DiffReport::Change& total = report.total();
  if (is_gate && !total.has_low())
    return absl::FailedPreconditionError("--fail-above cannot decide from so little; compare longer times");
  if (!is_gate || !total.significant() || 100 * total.change() <= limit_percent * total.before()) return 0;
  const char* const what =
      IsCpuTime(report.summary()) ? "the share of CPU time in loads and stores" : "cycles per load";
  console.Note(absl::StrFormat("memctl: %s rose by %.1f%%, which is above --fail-above", what,
                               100 * total.change() / total.before()));
  return kGateTripped;
}

}  // namespace memd

#include "client/commands/report.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/render/answer_rows.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/views/html.h"
#include "profile/export/pprof.h"

namespace memd {
namespace {

// The columns of `perf mem report`.
constexpr absl::string_view kDefaultKeys = "mem,symbol,dso,symbol_daddr,dso_daddr,snoop,tlb,locked";

absl::Status WritePprof(const Question& question, Backend& backend, Console& console) {
  if (console.width()) return absl::InvalidArgumentError("pprof's format is not text; send it to a file with >");
  if (question.has_keys) return absl::InvalidArgumentError("pprof has functions and labels, and takes no --sort");
  ASSIGN_OR_RETURN(const Pprof profile, MakePprof(question.query, backend));
  console.Write(profile.gzipped);
  WriteSummary(profile.summary, 0, Format::kCsv, console);
  return absl::OkStatus();
}

}  // namespace

absl::Status Report(const Question& question, DebugBackend& backend, Console& console) {
  if (question.format == Format::kPprof) return WritePprof(question, backend, console);
  if (question.format == Format::kHtml) {
    ASSIGN_OR_RETURN(const std::string html, HtmlReport(question.query, backend));
    console.Write(html);
    return absl::OkStatus();
  }
  const v1::QueryRequest request = question.QueryOr(kDefaultKeys);
  AnswerRows rows(request.keys(), question.format);
  const bool as_json = question.format == Format::kJson;
  const std::unique_ptr<RowWriter> writer = as_json ? nullptr : NewRowWriter(question.format, rows.headings(), console);

  v1::Summary summary;
  uint64_t shown = 0;
  absl::Status status = backend.Query(request, [&](const v1::Answer& part, bool last) {
    if (part.has_summary()) {
      summary = part.summary();
      if (as_json) console.Write(OpenJson(summary) + ",\"rows\":[");
    }
    for (const v1::Row& row : part.rows()) {
      if (as_json) {
        console.Write(absl::StrCat(shown == 0 ? "\n" : ",\n", ToJson(rows.headings(), rows.Cells(row, summary))));
      } else {
        writer->Add(rows.Cells(row, summary));
      }
      ++shown;
    }
    if (question.format == Format::kCsv || (last && !as_json)) writer->Flush();
    return console.Flush();
  });
  RETURN_IF_ERROR(status);
  if (as_json) console.Write("\n]}\n");
  WriteSummary(summary, shown, question.format, console);
  return absl::OkStatus();
}

}  // namespace memd

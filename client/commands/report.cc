#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/commands/commands.h"
#include "client/render/answer_rows.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/views/html.h"
#include "profile/export/pprof.h"

namespace memd {
namespace {

// The columns of `perf mem report`.
constexpr absl::string_view kDefaultKeys = "mem,symbol,dso,symbol_daddr,dso_daddr,snoop,tlb,locked";
constexpr uint32_t kDefaultRows = 30;
constexpr uint32_t kDefaultHtmlRows = 10;

absl::Status WritePprof(const Options& options, Backend& backend, Console& console) {
  if (console.width()) return absl::InvalidArgumentError("pprof's format is not text; send it to a file with >");
  if (!options.keys.empty()) return absl::InvalidArgumentError("pprof has functions and labels, and takes no --sort");
  const absl::StatusOr<v1::QueryRequest> query = MakeQuery(options, "", 0);
  ASSIGN_OR_RETURN(const Pprof profile, query.ok() ? MakePprof(*query, backend) : query.status());
  console.Write(profile.gzipped);
  WriteSummary(profile.summary, 0, Format::kCsv, console);
  return absl::OkStatus();
}

}  // namespace

void WriteSummary(const v1::Summary& summary, uint64_t shown_rows, Format format, Console& console) {
  const std::vector<std::string> lines = SummaryLines(summary, shown_rows);
  if (format == Format::kTable) {
    console.Write(absl::StrCat("\n", absl::StrJoin(lines, "\n"), "\n"));
  } else if (format == Format::kCsv) {
    for (const std::string& line : lines) console.Note(line);
  }
  NoteWarnings(summary.source(), summary.ledger(), console);
}

absl::Status Report(const Options& options, DebugBackend& backend, Console& console) {
  if (options.format == Format::kPprof) return WritePprof(options, backend, console);
  if (options.format == Format::kHtml) {
    const absl::StatusOr<v1::QueryRequest> query = MakeQuery(options, "", kDefaultHtmlRows);
    const absl::StatusOr<std::string> html = query.ok() ? HtmlReport(*query, backend) : query.status();
    console.Write(html.value_or(""));
    return html.status();
  }
  ASSIGN_OR_RETURN(const v1::QueryRequest request, MakeQuery(options, kDefaultKeys, kDefaultRows));
  AnswerRows rows(request.keys(), options.format);
  const bool as_json = options.format == Format::kJson;
  const std::unique_ptr<RowWriter> writer = as_json ? nullptr : NewRowWriter(options.format, rows.headings(), console);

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
    if (options.format == Format::kCsv || (last && !as_json)) writer->Flush();
    return console.Flush();
  });
  RETURN_IF_ERROR(status);
  if (as_json) console.Write("\n]}\n");
  WriteSummary(summary, shown, options.format, console);
  return absl::OkStatus();
}

}  // namespace memd

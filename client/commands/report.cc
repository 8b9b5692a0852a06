#include "client/commands/report.h"

#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/commands/folded.h"
#include "client/render/json.h"
#include "client/render/page.h"
#include "client/views/answer_columns.h"
#include "client/views/html.h"
#include "profile/export/pprof.h"

namespace memd {
namespace {

// The columns of `perf mem report`.
constexpr absl::string_view kDefaultKeys = "mem,symbol,dso,symbol_daddr,dso_daddr,snoop,tlb,locked";
constexpr absl::string_view kCpuTimeKeys = "op,footprint,workload,symbol,dso,symbol_daddr,dso_daddr";

absl::Status WritePprof(const Question& question, Backend& backend, Console& console) {
  if (console.width()) return absl::InvalidArgumentError("pprof's format is not text; send it to a file with >");
  if (question.has_keys) return absl::InvalidArgumentError("pprof has functions and labels, and takes no --sort");
  ASSIGN_OR_RETURN(const Pprof profile, MakePprof(question.query, backend, {.has_source_lines = true}));
  console.Write(profile.gzipped);
  WriteSummary(profile.summary, 0, Format::kCsv, console);
  return absl::OkStatus();
}

struct WrittenRows {
  v1::Summary summary = {};
  uint64_t rows = 0;
  std::vector<std::string> notes = {};  // What a table's columns mean.
};

// Writes the parts of one answer as they come.
class AnswerWriter {
 public:
  AnswerWriter(const Question& question, const v1::QueryRequest& query, const v1::Summary& summary,
               const OwnCpuTime* own_time, Console& console)
      : format_(question.format),
        columns_(query.keys(), summary,
                 {.format = format_, .own_time = own_time, .has_default_keys = !question.has_keys}),
        console_(console),
        written_{.summary = summary} {
    if (format_ == Format::kJson) {
      console.Write(OpenJson(summary) + ",\"rows\":[");
    } else {
      rows_ = NewRowWriter(format_, columns_.headings(), console);
    }
  }

  absl::Status Write(const v1::Answer& part) {
    for (const v1::Row& row : part.rows()) {
      if (rows_ != nullptr) {
        rows_->Add(columns_.Cells(row));
      } else {
        console_.Write(written_.rows == 0 ? "\n" : ",\n");
        console_.Write(ToJson(columns_.headings(), columns_.Cells(row)));
      }
      ++written_.rows;
    }
    if (format_ == Format::kCsv) rows_->Flush();
    return console_.Flush();
  }

  WrittenRows Finish() {
    rows_ != nullptr ? rows_->Flush() : console_.Write("\n]}\n");
    written_.notes = columns_.Notes();
    return written_;
  }

 private:
  const Format format_;
  AnswerColumns columns_;
  Console& console_;
  std::unique_ptr<RowWriter> rows_;  // Null for JSON.
  WrittenRows written_;
};

absl::StatusOr<WrittenRows> WriteRows(const Question& question, Backend& backend, Console& console) {
  v1::QueryRequest query = question.QueryOr(kDefaultKeys);
  if (!question.has_keys) {
    ASSIGN_OR_RETURN(const bool is_cpu_time, CostsCpuTime(question, backend));
    if (is_cpu_time) query = question.QueryOr(kCpuTimeKeys);
  }
  std::optional<AnswerWriter> writer;
  v1::Answer held;  // The timer's rows wait for a second question, about the CPU time that they are a share of.
  RETURN_IF_ERROR(backend.Query(query, [&](const v1::Answer& part, bool /*last*/) {
    if (!writer && !held.has_summary() && (!IsCpuTime(part.summary()) || CountsWrites(part.summary())))
      writer.emplace(question, query, part.summary(), nullptr, console);
    if (writer) return writer->Write(part);
    held.MergeFrom(part);
    return absl::OkStatus();
  }));
  if (writer) return writer->Finish();
  ASSIGN_OR_RETURN(const OwnCpuTime own_time, OwnCpuTime::Ask(backend, query, held.summary()));
  AnswerWriter with_own_time(question, query, held.summary(), &own_time, console);
  RETURN_IF_ERROR(with_own_time.Write(held));
  return with_own_time.Finish();
}

}  // namespace

absl::Status Report(const Question& question, DebugBackend& backend, Console& console) {
  if (question.format == Format::kPprof) return WritePprof(question, backend, console);
  if (question.format == Format::kFolded) return WriteFolded(question, backend, console);
  if (question.format == Format::kHtml) {
    ASSIGN_OR_RETURN(const std::string html, HtmlReport(question.query, question.address, backend));
    console.Write(html);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const WrittenRows written, WriteRows(question, backend, console));
  Page notes;
  notes.Notes(written.notes);
  if (!written.notes.empty()) console.Write("\n");
  WritePage(notes, console);
  WriteSummary(written.summary, written.rows, question.format, console);
  NoteUntoldKeys(question, written.summary.source(), console);
  return absl::OkStatus();
}

}  // namespace memd

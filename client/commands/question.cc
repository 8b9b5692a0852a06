#include "client/commands/question.h"

#include <vector>

#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "client/render/ledger_text.h"
#include "client/render/page.h"
#include "profile/analysis/cpu_time.h"
#include "profile/schema/abilities.h"

namespace memd {

v1::QueryRequest Question::QueryOr(absl::string_view default_keys) const {
  v1::QueryRequest request = query;
  if (has_keys) return request;
  for (const absl::string_view key : absl::StrSplit(default_keys, ',', absl::SkipEmpty()))
    request.add_keys(std::string(key));
  return request;
}

absl::StatusOr<bool> CostsCpuTime(const Question& question, Backend& backend) {
  if (backend.HasAddresses()) return false;
  v1::QueryRequest query = WithOnlyKeys(question.query, "");
  KeepFiltersOn("host", query);
  ASSIGN_OR_RETURN(const v1::Summary summary, AskRows(backend, query, [](const TypedRow& /*row*/) {}));
  return IsCpuTime(summary);
}

void NoteUntoldKeys(const Question& question, const v1::Source& source, Console& console) {
  for (const std::string& key : question.query.keys()) {
    if (!CanTell(source.abilities(), KeyNamed(key))) console.Note("warning: " + CannotTellKey(source, key));
  }
}

void WriteSummary(const v1::Summary& summary, uint64_t shown_rows, Format format, Console& console) {
  std::vector<std::string> lines = SummaryLines(summary, shown_rows);
  if (format == Format::kTable) {
    if (console.has_cut()) lines.emplace_back("Shortened to fit; --wide prints whole names and all columns");
    Page page;
    page.Notes(lines);
    console.Write("\n");
    WritePage(page, console);
  } else if (format == Format::kCsv) {
    for (const std::string& line : lines) console.Note(line);
  }
  NoteWarnings(summary.source(), summary.ledger(), console);
}

}  // namespace memd

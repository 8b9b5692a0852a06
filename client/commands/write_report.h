// Prints a report of an analysis as a table, CSV or JSON.

#pragma once

#include <cstdint>
#include <string>

#include "client/commands/question.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/render/page.h"

namespace memd {

// The exit status when --fail-above or --fail-on applies. 1 and 2 are taken by errors.
inline constexpr int kGateTripped = 3;

// `report` has the fields `summary`, `notes` and `rows`. `page_of` lays it out for people.
template <typename Report>
void WriteReport(const Report& report, Page (*page_of)(const Report&), const v1::QueryRequest& query, Format format,
                 Console& console) {
  const uint64_t shown = query.limit() == 0 ? report.summary().row_count() : query.limit();
  if (format == Format::kJson) {
    console.Write(ReportJson(report) + "\n");
  } else if (format == Format::kCsv) {
    WriteCsv(report, console);
    for (const std::string& note : report.notes()) console.Note(note);
  } else {
    Page page = page_of(report);
    page.Notes(SummaryLines(report.summary(), shown));
    WritePage(page, console);
    return NoteWarnings(report.summary().source(), report.summary().ledger(), console);
  }
  WriteSummary(report.summary(), shown, format, console);
}

}  // namespace memd

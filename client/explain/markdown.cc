#include "client/explain/markdown.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/explain/finding_text.h"
#include "client/render/ledger_text.h"

namespace memd {
namespace {

// A run of backticks that is longer than any in `text`.
std::string FenceFor(absl::string_view text, size_t least) {
  std::string fence(least, '`');
  while (absl::StrContains(text, fence)) fence += '`';
  return fence;
}

std::string Code(absl::string_view text) {
  const std::string fence = FenceFor(text, 1);
  const char* const space = fence.size() > 1 ? " " : "";
  return absl::StrCat(fence, space, text, space, fence);
}

// Backslashes do not stop GitHub from making links and mentions, so a word that could be any markup is set as code.
std::string Words(absl::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, ' '), " ", [](std::string* out, absl::string_view word) {
    const size_t end = word.find_last_not_of(".,;:") + 1;
    const absl::string_view core = word.substr(0, end);
    const bool is_plain = core.find_first_of("\\`*_[]<>&#@!|~$") == absl::string_view::npos &&
                          !absl::StrContains(core, "://") && !absl::StrContains(absl::AsciiStrToLower(core), "www.");
    absl::StrAppend(out, is_plain ? std::string(core) : Code(core), word.substr(end));
  });
}

// Advice marks commands with pairs of backticks.
std::string Prose(absl::string_view text) {
  if (std::ranges::count(text, '`') % 2 != 0) return Words(text);
  std::string out;
  bool is_code = false;
  for (const absl::string_view part : absl::StrSplit(text, '`')) {
    // Two spans that touch would read as one longer fence.
    if (out.ends_with('`') && !part.empty() && (is_code || Words(part).starts_with('`'))) out += ' ';
    out += is_code && !part.empty() ? Code(part) : Words(part);
    is_code = !is_code;
  }
  return out;
}

}  // namespace

std::string MarkdownOf(const v1::ExplainReport& report) {
  std::string out = report.rows().empty() ? Words(NothingFoundText(report)) + "\n" : "";
  const auto paragraph = [&](const std::string& text) { absl::StrAppend(&out, out.empty() ? "" : "\n", text, "\n"); };
  int rank = 0;
  for (const v1::ExplainReport::Finding& finding : report.rows()) {
    paragraph(absl::StrCat("### ", ++rank, ". ", Words(TitleOf(finding, report.summary())), "\n"));
    for (const Detail& detail : DetailsOf(finding))
      absl::StrAppend(&out, "- **", detail.label, ":** ", detail.is_names ? Code(detail.text) : Prose(detail.text),
                      "\n");
    const std::string fence = FenceFor(finding.command(), 3);
    paragraph(absl::StrCat(fence, "sh\n", finding.command(), "\n", fence));
  }
  if (!report.changes().empty()) paragraph("### What changed\n");
  for (const v1::ExplainReport::Change& change : report.changes())
    absl::StrAppend(&out, "- ", Words(ChangeText(change)), "\n");
  if (!report.rows().empty()) paragraph(Words(absl::StrJoin(ClosingLines(report), " / ")));
  for (const std::string& warning : Warnings(report.summary().source(), report.summary().ledger()))
    paragraph("> Warning: " + Words(warning));
  return out;
}

}  // namespace memd

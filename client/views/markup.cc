#include "client/views/markup.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace memd {
namespace {

// A shortened function has its whole name as a tip.
std::string CellHtml(const Heading& heading, const std::string& cell) {
  const std::string shown = Shortened(heading, cell);
  if (shown == cell) return Element("td", cell, heading.is_number ? "n" : "");
  return absl::StrCat("<td title=\"", EscapeHtml(cell), "\">", EscapeHtml(shown), "</td>");
}

const char* StyleOf(const Page::Block& block) {
  if (block.style == Style::kWarning) return "warning";
  return block.style == Style::kFaint ? "note" : "";
}

}  // namespace

std::string EscapeHtml(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string Element(absl::string_view tag, absl::string_view text, absl::string_view style) {
  return absl::StrCat("<", tag, style.empty() ? "" : absl::StrCat(" class=\"", style, "\""), ">", EscapeHtml(text),
                      "</", tag, ">");
}

std::string TableHtml(const Page::Block& table, const std::vector<std::string>& charts) {
  std::string html = "<table><tr>";
  for (const Heading& heading : table.headings) html += Element("th", heading.name, heading.is_number ? "n" : "");
  for (size_t row = 0; row < table.rows.size(); ++row) {
    html += "</tr>\n<tr>";
    for (size_t i = 0; i < table.headings.size(); ++i) html += CellHtml(table.headings[i], table.rows[row][i]);
    if (row < charts.size()) absl::StrAppend(&html, "<td>", charts[row], "</td>");
  }
  return html + "</tr></table>\n";
}

std::string PageHtml(const Page& page) {
  std::string html;
  for (const Page::Block& block : page.blocks) {
    if (!block.headings.empty()) {
      html += TableHtml(block);
    } else if (block.is_command) {
      html += Element("pre", block.text);
    } else {
      html += Element(block.style == Style::kTitle ? "h3" : "p", block.text, StyleOf(block));
    }
  }
  return html;
}

namespace svg {

std::string Rect(Box box, size_t color, absl::string_view tip) {
  return absl::StrFormat(R"(<rect class="p%d" x="%.1f" y="%.1f" width="%.1f" height="%.1f"><title>%s</title></rect>)",
                         color, box.x, box.y, box.width, box.height, EscapeHtml(tip));
}

std::string Label(double x, double y, const char* anchor, absl::string_view text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", x, y, anchor, EscapeHtml(text));
}

std::string Rule(double x1, double y1, double x2, double y2) {
  return absl::StrFormat(R"(<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f"/>)", x1, y1, x2, y2);
}

std::string Picture(double width, double height, absl::string_view description, const std::string& content) {
  return absl::StrFormat(R"(<svg viewBox="0 0 %g %g" role="img" aria-label="%s">%s</svg>)", width, height,
                         EscapeHtml(description), content);
}

}  // namespace svg
}  // namespace memd

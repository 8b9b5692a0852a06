#include "client/render/page.h"

#include <langinfo.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/render/text.h"

namespace memd {
namespace {

// Longer lines of prose are hard to read.
constexpr size_t kParagraphWidth = 100;

void Wrap(const Page::Block& block, size_t width, std::vector<Line>& lines) {
  std::string line;
  const auto flush = [&] {
    lines.push_back({{std::string(block.indent, ' ') + std::exchange(line, ""), block.style}});
  };
  bool is_first = true;
  for (const absl::string_view word : absl::StrSplit(block.text, ' ')) {
    if (!line.empty() && block.indent + DisplayWidth(line) + 1 + DisplayWidth(word) > width) {
      flush();
      is_first = true;
    }
    if (!std::exchange(is_first, false)) line += ' ';
    line.append(word.data(), word.size());
  }
  flush();
}

// For a `console`, which wraps long lines by itself, no command is broken up or cut. It is null for a screen.
std::vector<Line> LinesOf(const Page& page, std::optional<size_t> width, Console* console) {
  std::vector<Line> lines;
  Style last = Style::kTitle;
  for (const Page::Block& block : page.blocks) {
    const bool starts_part = block.style == Style::kTitle || (block.style == Style::kFaint && last != Style::kFaint) ||
                             (!block.headings.empty() && last == Style::kHeading);
    if (starts_part && !lines.empty()) lines.emplace_back();
    last = block.headings.empty() ? block.style : Style::kHeading;
    if (block.is_command && console != nullptr) {
      lines.push_back({{std::string(block.indent, ' ') + block.text}});
      continue;
    }
    const size_t first = lines.size();
    if (block.headings.empty()) {
      Wrap(block, std::min(width.value_or(kParagraphWidth), kParagraphWidth), lines);
    } else {
      Style style = Style::kHeading;
      const std::unique_ptr<RowWriter> table = NewTextTable(
          block.headings, width,
          [&](const std::string& text) { lines.push_back({{text, std::exchange(style, Style::kPlain)}}); },
          [console] {
            if (console != nullptr) console->SetHasCut();
          });
      for (const std::vector<std::string>& row : block.rows) table->Add(row);
      table->Flush();
    }
    for (Line& line : std::span(lines).subspan(first)) {
      if (width && DisplayWidth(TextOf(line)) > *width) line = Fit(line, *width);
    }
  }
  return lines;
}

}  // namespace

std::string TextOf(const Line& line) {
  std::string text;
  for (const Span& span : line) text += span.text;
  return text;
}

Line Fit(const Line& line, size_t width) {
  Line fitted;
  for (const Span& span : line) {
    const size_t own = std::min(DisplayWidth(span.text), width);
    fitted.push_back({Fit(span.text, own, /*right_aligned=*/false), span.style});
    width -= own;
  }
  fitted.push_back({std::string(width, ' ')});
  return fitted;
}

void Page::AddTable(std::vector<Heading> headings, std::vector<std::vector<std::string>> rows) {
  if (rows.empty()) return;
  for (auto column = std::ssize(headings) - 1; column > 0; --column) {  // The first column always stays.
    const auto is_blank = [&](const auto& row) {
      return row[column].empty() || row[column] == " " || row[column] == "unknown";
    };
    if (!std::ranges::all_of(rows, is_blank)) continue;
    headings.erase(headings.begin() + column);
    for (std::vector<std::string>& row : rows) row.erase(row.begin() + column);
  }
  blocks.push_back({"", Style::kPlain, std::move(headings), std::move(rows)});
}

std::vector<Line> LayOut(const Page& page, size_t width) { return LinesOf(page, width, nullptr); }

void WritePage(const Page& page, Console& console) {
  for (const Line& line : LinesOf(page, console.table_width(), &console)) {
    console.Write(absl::StripTrailingAsciiWhitespace(TextOf(line)));
    console.Write("\n");
  }
}

bool HasUnicode() { return absl::string_view(nl_langinfo(CODESET)) == "UTF-8"; }

std::string Bar(double fraction, size_t width) {
  constexpr const char* kEighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
  const auto eighths = static_cast<size_t>(std::ceil(std::clamp(fraction, 0.0, 1.0) * 8 * static_cast<double>(width)));
  std::string bar;
  for (size_t i = 0; i < eighths / 8; ++i) bar += HasUnicode() ? kEighths[8] : "#";
  return bar + (HasUnicode() ? kEighths[eighths % 8] : (eighths % 8 == 0 ? "" : "."));
}

std::string Sparkline(std::span<const double> heights) {
  constexpr const char* kBlocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr const char* kLetters[] = {" ", "_", ".", ":", "-", "=", "+", "*", "#"};
  std::string line;
  for (const double height : heights) {
    const auto eighths = static_cast<size_t>(std::ceil(std::clamp(height, 0.0, 1.0) * 8));
    line += HasUnicode() ? kBlocks[eighths] : kLetters[eighths];
  }
  return line;
}

}  // namespace memd

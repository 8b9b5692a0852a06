// A view as text and tables, before it is laid out for a terminal or a browser.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "client/render/rows.h"

namespace memd {

// From kPart on there is a colour for each part of a breakdown.
enum class Style : uint8_t { kPlain, kTitle, kHeading, kSelected, kWarning, kHelp, kFaint, kPart };

inline Style PartStyle(size_t part) { return static_cast<Style>(static_cast<size_t>(Style::kPart) + part); }

struct Span {
  std::string text;
  Style style = Style::kPlain;
};
using Line = std::vector<Span>;

std::string TextOf(const Line& line);
// Exactly `width` columns.
Line Fit(const Line& line, size_t width);

struct Page {
  // A table if it has headings, and else a paragraph.
  struct Block {
    std::string text = {};
    Style style = Style::kPlain;
    std::vector<Heading> headings = {};
    std::vector<std::vector<std::string>> rows = {};
    size_t indent = 0;
    bool is_command = false;
  };

  void Title(std::string text) { blocks.push_back({std::move(text), Style::kTitle}); }
  void Text(std::string text, size_t indent = 0) { blocks.push_back({.text = std::move(text), .indent = indent}); }
  // WritePage() keeps it on one line however long it is, so that it can be pasted into a shell.
  void Command(std::string text, size_t indent = 0) {
    blocks.push_back({.text = std::move(text), .indent = indent, .is_command = true});
  }
  void Notes(const auto& notes) {
    for (const std::string& note : notes) blocks.push_back({note, Style::kFaint});
  }
  // Leaves out columns in which no row has anything to say.
  void AddTable(std::vector<Heading> headings, std::vector<std::vector<std::string>> rows);

  std::vector<Block> blocks;
};

// No line is wider than `width`.
std::vector<Line> LayOut(const Page& page, size_t width);
// Fits the console's table_width().
void WritePage(const Page& page, Console& console);

// These draw with blocks if the locale has them. `fraction` and `heights` are from 0 to 1.
bool HasUnicode();
std::string Bar(double fraction, size_t width);
std::string Sparkline(std::span<const double> heights);

}  // namespace memd

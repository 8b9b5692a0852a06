#include "client/render/rows.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/csv.h"
#include "client/render/text.h"

namespace memd {
namespace {

class TextTable final : public RowWriter {
 public:
  TextTable(std::vector<Heading> headings, std::optional<size_t> width, std::function<void(const std::string&)> take)
      : headings_(std::move(headings)), width_(width), take_(std::move(take)) {
    for (const Heading& heading : headings_) widths_.push_back(heading.least_width);
    for (const Heading& heading : headings_) Hold(absl::AsciiStrToUpper(heading.name));
  }

  void Add(std::span<const absl::string_view> cells) override {
    for (size_t i = 0; i < cells.size(); ++i)
      Hold(cells[i].empty() && headings_[i].is_number ? "-" : std::string(cells[i]));
  }

  void Flush() override {
    const std::vector<size_t> widths = FittedWidths();
    std::string line;
    for (size_t i = 0; i < held_.size(); ++i) {
      const size_t column = i % widths.size();
      absl::StrAppend(&line, Fit(held_[i], widths[column], headings_[column].is_number), kGap);
      if (column + 1 < widths.size()) continue;
      absl::StripTrailingAsciiWhitespace(&line);
      take_(line);
      line.clear();
    }
    held_.clear();
  }

 private:
  static constexpr absl::string_view kGap = "  ";
  // A narrower terminal wraps the lines instead.
  static constexpr size_t kLeastCutWidth = 20;

  void Hold(std::string cell) {
    size_t& width = widths_[held_.size() % widths_.size()];
    width = std::max(width, DisplayWidth(cell));
    held_.push_back(std::move(cell));
  }

  // On a terminal, the longest names give way.
  std::vector<size_t> FittedWidths() const {
    std::vector<size_t> widths = widths_;
    size_t total = std::accumulate(widths.begin(), widths.end(), kGap.size() * (widths.size() - 1));
    for (const size_t limit = width_.value_or(total); total > limit; --total) {
      size_t& widest = *std::ranges::max_element(widths);
      if (widest <= kLeastCutWidth) break;
      --widest;
    }
    return widths;
  }

  const std::vector<Heading> headings_;
  const std::optional<size_t> width_;
  const std::function<void(const std::string&)> take_;
  std::vector<size_t> widths_;
  std::vector<std::string> held_;  // Row after row.
};

class CsvWriter final : public RowWriter {
 public:
  CsvWriter(const std::vector<Heading>& headings, Console& console) : console_(console) {
    std::vector<absl::string_view> names;
    for (const Heading& heading : headings) names.emplace_back(heading.name);
    for (const Heading& heading : headings) is_number_.push_back(heading.is_number);
    Add(names);
  }

  void Add(std::span<const absl::string_view> cells) override {
    for (size_t i = 0; i < cells.size(); ++i) {
      is_number_[i] ? void(held_.append(cells[i].data(), cells[i].size())) : AppendCsvCell(cells[i], held_);
      held_ += ',';
    }
    held_.back() = '\n';
  }

  void Flush() override {
    console_.Write(held_);
    held_.clear();
  }

 private:
  Console& console_;
  std::vector<bool> is_number_;
  std::string held_;
};

}  // namespace

std::unique_ptr<RowWriter> NewTextTable(std::vector<Heading> headings, Console& console) {
  return NewTextTable(std::move(headings), console.width(),
                      [&console](const std::string& line) { console.Write(line + "\n"); });
}

std::unique_ptr<RowWriter> NewTextTable(std::vector<Heading> headings, std::optional<size_t> width,
                                        std::function<void(const std::string&)> take) {
  return std::make_unique<TextTable>(std::move(headings), width, std::move(take));
}

std::unique_ptr<RowWriter> NewCsvWriter(const std::vector<Heading>& headings, Console& console) {
  return std::make_unique<CsvWriter>(headings, console);
}

}  // namespace memd

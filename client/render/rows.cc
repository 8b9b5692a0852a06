#include "client/render/rows.h"

#include <algorithm>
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
      : headings_(std::move(headings)), width_(width), take_(std::move(take)), is_hidden_(headings_.size()) {
    for (const Heading& heading : headings_) widths_.push_back(heading.least_width);
    for (const Heading& heading : headings_) Hold(absl::AsciiStrToUpper(heading.name));
  }

  void Add(std::span<const absl::string_view> cells) override {
    for (size_t i = 0; i < cells.size(); ++i)
      Hold(cells[i].empty() && headings_[i].is_number ? "-" : std::string(cells[i]));
  }

  void Flush() override {
    if (!std::exchange(has_started_, true)) HideSpareColumns();
    const std::vector<size_t> widths = FittedWidths();
    std::string line;
    for (size_t i = 0; i < held_.size(); ++i) {
      const size_t column = i % widths.size();
      // Away from a terminal nothing is cut: a long name pushes the rest of its own row to the right.
      const size_t width = width_ ? widths[column] : std::max(widths[column], DisplayWidth(held_[i]));
      if (!is_hidden_[column]) absl::StrAppend(&line, Fit(held_[i], width, headings_[column].is_number), kGap);
      if (column + 1 < widths.size()) continue;
      absl::StripTrailingAsciiWhitespace(&line);
      take_(line);
      line.clear();
    }
    held_.clear();
  }

 private:
  static constexpr absl::string_view kGap = "  ";
  // No name is cut shorter than this. A terminal that is still too narrow wraps the lines.
  static constexpr size_t kLeastCutWidth = 12;

  // Most names can be told apart by this much of them.
  static constexpr size_t kUsefulNameWidth = 20;
  // One longer name does not widen a column for all rows.
  static constexpr size_t kWidestPadding = 60;

  void Hold(std::string cell) {
    size_t& width = widths_[held_.size() % widths_.size()];
    if (const size_t own = DisplayWidth(cell); width_ || own <= kWidestPadding) width = std::max(width, own);
    held_.push_back(std::move(cell));
  }

  // Of a line in which no name is wider than `name_width`.
  size_t LineWidth(size_t name_width) const {
    size_t total = 0;
    for (size_t i = 0; i < widths_.size(); ++i) {
      if (!is_hidden_[i])
        total += (headings_[i].is_number ? widths_[i] : std::min(widths_[i], name_width)) + kGap.size();
    }
    return total - std::min(total, kGap.size());
  }

  void HideSpareColumns() {
    for (int spare = std::ranges::max(headings_, {}, &Heading::spare).spare; spare > 0; --spare) {
      if (!width_ || LineWidth(kUsefulNameWidth) <= *width_) return;
      for (size_t i = 0; i < headings_.size(); ++i) is_hidden_[i] = headings_[i].spare >= spare;
    }
  }

  // On a terminal, the longest names give way.
  std::vector<size_t> FittedWidths() const {
    std::vector<size_t> widths = widths_;
    size_t total = LineWidth(~size_t{0});
    for (const size_t limit = width_.value_or(total); total > limit; --total) {
      const auto name_width = [&](const size_t& width) {
        return headings_[&width - widths.data()].is_number ? 0 : width;
      };
      size_t& widest = *std::ranges::max_element(widths, {}, name_width);
      if (name_width(widest) <= kLeastCutWidth) break;
      --widest;
    }
    return widths;
  }

  const std::vector<Heading> headings_;
  const std::optional<size_t> width_;
  const std::function<void(const std::string&)> take_;
  std::vector<bool> is_hidden_;
  bool has_started_ = false;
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

std::unique_ptr<RowWriter> NewRowWriter(Format format, const std::vector<Heading>& headings, Console& console) {
  return format == Format::kCsv ? NewCsvWriter(headings, console) : NewTextTable(headings, console);
}

}  // namespace memd

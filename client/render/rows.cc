#include "client/render/rows.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/csv.h"
#include "client/render/text.h"
#include "profile/query/name_filter.h"
#include "profile/schema/keys.h"

namespace memd {
namespace {

class TextTable final : public RowWriter {
 public:
  TextTable(std::vector<Heading> headings, std::optional<size_t> width, std::function<void(const std::string&)> take,
            std::function<void()> on_cut)
      : width_(width), take_(std::move(take)), on_cut_(std::move(on_cut)) {
    for (Heading& heading : headings) {
      if (heading.is_number) heading.cut = Cut::kNever;
      columns_.push_back({.heading = heading, .width = heading.least_width});
    }
    for (const Heading& heading : headings)
      Hold(absl::StrReplaceAll(absl::AsciiStrToUpper(heading.name), {{"/S", "/s"}}));
  }

  void Add(std::span<const absl::string_view> cells) override {
    for (size_t i = 0; i < cells.size(); ++i) {
      Column& column = columns_[i];
      column.says_something |= !cells[i].empty() && cells[i] != kUnknownText;
      if (cells[i].empty() && column.heading.is_number) {
        Hold("-");
      } else if (width_ && column.heading.cut == Cut::kFunction) {
        Hold(Shortened(column.heading, cells[i]));
      } else {
        Hold(cells[i]);
      }
    }
  }

  void Flush() override {
    if (!has_started_) {
      // Which columns to show depends on the rows, so the headings wait for some.
      const auto depends_on_rows = [](const Column& column) { return column.heading.hide_if_unknown; };
      if (held_.size() == columns_.size() && std::ranges::any_of(columns_, depends_on_rows)) return;
      HideColumns();
      has_started_ = true;
    }
    const std::vector<size_t> widths = FittedWidths();
    std::string line;
    const char* text = held_text_.data();
    for (auto cell = held_.begin(); cell != held_.end() && held_.end() - cell >= std::ssize(columns_);) {
      line.clear();
      for (size_t index = 0; index < columns_.size(); ++index, ++cell) {
        if (!columns_[index].is_hidden)
          AppendFitted(columns_[index], {text, cell->bytes}, cell->width, widths[index], line);
        text += cell->bytes;
      }
      absl::StripTrailingAsciiWhitespace(&line);
      take_(line);
    }
    held_.clear();
    held_text_.clear();
  }

 private:
  using Cut = Heading::Cut;
  struct Column {
    Heading heading;
    size_t width;  // Of its widest cell so far.
    bool says_something = false;
    bool is_hidden = false;
  };

  struct Cell {
    uint32_t bytes;
    uint32_t width;
  };

  static constexpr size_t kGapWidth = 2;
  // By Cut: how much of a value usually tells it from others. Spare columns are left out to make this much room.
  static constexpr size_t kUsefulWidths[] = {20, 28, 48, ~size_t{0}};
  // Columns are cut to the first width if that is enough, and to the second at most. Beyond that, lines wrap.
  static constexpr size_t kReadableWidth = 12, kLeastWidth = 7;
  // In a table with no limit, one longer name does not widen its column for all rows.
  static constexpr size_t kWidestPadding = 60;

  void Hold(absl::string_view text) {
    const size_t own = DisplayWidth(text);
    size_t& width = columns_[held_.size() % columns_.size()].width;
    if (width_ || own <= kWidestPadding) width = std::max(width, own);
    held_.push_back({static_cast<uint32_t>(text.size()), static_cast<uint32_t>(own)});
    held_text_.append(text.data(), text.size());
  }

  // With the gap after it.
  void AppendFitted(const Column& column, absl::string_view text, size_t text_width, size_t width,
                    std::string& line) const {
    const size_t start = line.size();
    if (width_ && text_width > width) {
      line += column.heading.cut == Cut::kFunction ? FitKeepingEnd(text, width)
                                                   : Fit(text, width, column.heading.is_number);
      line.append(kGapWidth, ' ');
      return;
    }
    const size_t padding = width - std::min(width, text_width);
    line.append(text.size() + padding + kGapWidth, ' ');
    text.copy(&line[start + (column.heading.is_number ? padding : 0)], text.size());
  }

  size_t LineWidth(const auto& width_of) const {
    size_t total = 0;
    for (const Column& column : columns_) total += column.is_hidden ? 0 : width_of(column) + kGapWidth;
    return total - std::min(total, kGapWidth);
  }

  void HideColumns() {
    for (Column& column : columns_) column.is_hidden = column.heading.hide_if_unknown && !column.says_something;
    const auto useful_width = [](const Column& column) {
      return std::min(column.width, kUsefulWidths[static_cast<size_t>(column.heading.cut)]);
    };
    const auto spare_of = [](const Column& column) { return column.is_hidden ? 0 : column.heading.spare; };
    while (width_ && LineWidth(useful_width) > *width_) {
      Column& least_needed = *std::ranges::max_element(columns_, {}, spare_of);
      if (spare_of(least_needed) == 0) return;
      least_needed.is_hidden = true;
      on_cut_();
    }
  }

  // The widest columns give way first.
  std::vector<size_t> FittedWidths() const {
    std::vector<size_t> widths;
    for (const Column& column : columns_) widths.push_back(column.width);
    size_t total = LineWidth([](const Column& column) { return column.width; });
    if (!width_ || total <= *width_) return widths;
    on_cut_();
    constexpr std::pair<Cut, size_t> kSteps[] = {
        {Cut::kFunction, kReadableWidth}, {Cut::kLast, kReadableWidth}, {Cut::kLast, kLeastWidth}};
    for (const auto& [last_cut, least_width] : kSteps) {
      const auto cuttable_width = [&, last_cut = last_cut](const size_t& width) {
        const Column& column = columns_[&width - widths.data()];
        return column.is_hidden || column.heading.cut > last_cut ? 0 : width;
      };
      for (; total > *width_; --total) {
        size_t& widest = *std::ranges::max_element(widths, {}, cuttable_width);
        if (cuttable_width(widest) <= least_width) break;
        --widest;
      }
    }
    return widths;
  }

  const std::optional<size_t> width_;
  const std::function<void(const std::string&)> take_;
  const std::function<void()> on_cut_;
  std::vector<Column> columns_;
  bool has_started_ = false;
  std::deque<Cell> held_;  // Row after row.
  std::string held_text_;  // Cell after cell.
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

std::string Shortened(const Heading& heading, absl::string_view cell) {
  return heading.cut == Heading::Cut::kFunction ? ShortFrames(cell) : std::string(cell);
}

std::unique_ptr<RowWriter> NewTextTable(std::vector<Heading> headings, Console& console) {
  return NewTextTable(
      std::move(headings), console.table_width(),
      [&console](const std::string& line) {
        console.Write(line);
        console.Write("\n");
      },
      [&console] { console.SetHasCut(); });
}

std::unique_ptr<RowWriter> NewTextTable(std::vector<Heading> headings, std::optional<size_t> width,
                                        std::function<void(const std::string&)> take, std::function<void()> on_cut) {
  return std::make_unique<TextTable>(std::move(headings), width, std::move(take), std::move(on_cut));
}

std::unique_ptr<RowWriter> NewCsvWriter(const std::vector<Heading>& headings, Console& console) {
  return std::make_unique<CsvWriter>(headings, console);
}

std::unique_ptr<RowWriter> NewRowWriter(Format format, const std::vector<Heading>& headings, Console& console) {
  return format == Format::kCsv ? NewCsvWriter(headings, console) : NewTextTable(headings, console);
}

}  // namespace memd

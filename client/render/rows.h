// Writes rows of cells as an aligned table or as CSV.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/render/console.h"
#include "client/render/format.h"

namespace memd {

struct Heading {
  // How a column of text gives way in a table that is too wide.
  enum class Cut : uint8_t {
    kEnd,       // Its longest values lose their ends.
    kFunction,  // It holds functions, or stacks of them. They are always shortened, and lose their fronts.
    kLast,      // It loses its ends only when the other columns cannot be cut further.
    kNever,
  };

  std::string name;
  // A number is right-aligned and never cut. An empty one is unknown.
  bool is_number = false;
  size_t least_width = 0;  // Leaves room for rows that are yet to come.
  // In a table that is too wide, the columns with the highest number are left out before names are cut short.
  int spare = 0;
  Cut cut = Cut::kEnd;
  // Leaves the column out of a table if it is unknown in all the rows of the first Flush().
  bool hide_if_unknown = false;
};

// A value of such a column as a table shows it, before it is cut to fit.
std::string Shortened(const Heading& heading, absl::string_view cell);

class RowWriter {
 public:
  virtual ~RowWriter() = default;

  // The cells are printable.
  virtual void Add(std::span<const absl::string_view> cells) = 0;
  void Add(const std::vector<std::string>& cells) { Add(std::vector<absl::string_view>(cells.begin(), cells.end())); }

  // Writes all that is held back. A table's columns fit the rows so far, and later only widen.
  virtual void Flush() = 0;
};

std::unique_ptr<RowWriter> NewTextTable(std::vector<Heading> headings, Console& console);
// `take` gets each line, without its end. Without a `width`, nothing is shortened. `on_cut` is called if a name is cut
// or a column is left out for lack of room.
std::unique_ptr<RowWriter> NewTextTable(
    std::vector<Heading> headings, std::optional<size_t> width, std::function<void(const std::string&)> take,
    std::function<void()> on_cut = [] {});
std::unique_ptr<RowWriter> NewCsvWriter(const std::vector<Heading>& headings, Console& console);
// A table or CSV, whichever `format` is.
std::unique_ptr<RowWriter> NewRowWriter(Format format, const std::vector<Heading>& headings, Console& console);

}  // namespace memd

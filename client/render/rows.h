// Writes rows of cells as an aligned table or as CSV.

#pragma once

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
  std::string name;
  // A number is right-aligned and never cut. An empty one is unknown.
  bool is_number = false;
  size_t least_width = 0;  // Leaves room for rows that are yet to come.
  // In a table that is too wide for its terminal, columns with the highest number go before names are cut short.
  int spare = 0;
};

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
// `take` gets each line, without its end.
std::unique_ptr<RowWriter> NewTextTable(std::vector<Heading> headings, std::optional<size_t> width,
                                        std::function<void(const std::string&)> take);
std::unique_ptr<RowWriter> NewCsvWriter(const std::vector<Heading>& headings, Console& console);
// A table or CSV, whichever `format` is.
std::unique_ptr<RowWriter> NewRowWriter(Format format, const std::vector<Heading>& headings, Console& console);

}  // namespace memd

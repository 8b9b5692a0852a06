// What `top` shows, as lines of text. It knows nothing of terminals.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "profile/mix.h"
#include "proto/memd.pb.h"

namespace memd {

class TopView {
 public:
  enum class Style : uint8_t { kPlain, kTitle, kHeading, kSelected, kWarning, kHelp };
  struct Line {
    std::string text;
    Style style = Style::kPlain;
  };

  // The keys of the answers that Show() takes.
  static std::string QueryKeys();

  void Show(const v1::Answer& answer);
  // Shown with the last answer, until the next.
  void ShowError(std::string message) { error_ = std::move(message); }

  // Moves among the workloads; the functions are those of the selected one.
  void MoveSelection(int steps);
  void MoveSort(int steps);
  // By a heading, in any case. Returns false if there is none such.
  bool SortBy(absl::string_view heading);
  void ToggleFrozen() { frozen_ = !frozen_; }
  bool frozen() const { return frozen_; }

  // At most `height` lines of exactly `width` columns. With `interactive` it fills the height and lists its keys.
  std::vector<Line> Render(size_t width, size_t height, bool interactive) const;

 private:
  struct Entry {
    std::string name;
    Mix mix;
  };
  struct Workload {
    Mix mix;
    std::map<std::string, Mix> functions;
  };

  std::optional<double> Value(const Mix& mix, size_t column) const;
  std::string Heading(size_t column) const;
  // Those that the source can fill and `width` has room for.
  std::vector<size_t> Columns(size_t width) const;
  size_t SortColumn() const;
  std::vector<Entry> Sorted(std::vector<Entry> entries) const;
  std::vector<Entry> Workloads() const;
  ptrdiff_t SelectedIndex(const std::vector<Entry>& workloads) const;
  std::vector<Entry> Functions() const;
  void RenderPane(const std::string& title, const std::vector<Entry>& entries, std::optional<size_t> selected,
                  size_t width, size_t rows, std::vector<Line>& lines) const;
  std::string Notice() const;

  v1::Summary summary_;
  Workload all_;
  std::map<std::string, Workload> workloads_;
  std::optional<std::string> selected_;
  size_t sort_column_ = 0;
  bool frozen_ = false;
  std::string error_;
};

}  // namespace memd

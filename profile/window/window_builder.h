// Makes a window's tables: from what the pipeline has counted, or from shorter windows.

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "profile/table/packed_table.h"
#include "profile/table/table_builder.h"
#include "profile/table/table_packer.h"
#include "profile/window/roles.h"
#include "profile/window/window.h"

namespace memd {

// While the detail fits, it answers all that the totals cannot. Once it has to be thinned, the builder first sums it by
// the keys of each other role, so that those lose less.
class WindowBuilder {
 public:
  // `max_bytes` is before compression. Keys that the source cannot tell are left out.
  explicit WindowBuilder(size_t max_bytes, const v1::Abilities& abilities = {});

  // `role` is one of totals or that of stacks, and `rows` has its keys and perhaps more. Each role must be given the
  // same samples.
  void AddTotals(const Role& role, const Table& rows);
  // It may change the codes of `rows`. If it `continues`, it is the last table, with other rows and perhaps more
  // strings.
  void AddDetail(Table& rows, bool continues = false);
  // After an error, the builder is of no use.
  absl::Status AddWindow(const Window& window, TableParser& parser);

  // Thins each table to its room now, where it would otherwise grow beyond that until Finish().
  void Shrink();
  size_t bytes() const;
  // Replaces the tables of `window`.
  void Finish(Window& window) &&;

 private:
  TableBuilder& SumOf(const Role& role) { return sums_[&role - Roles().data()]; }
  void Add(const Role& role, const Table& rows);
  // Thins the role's sum to `kept_rooms` times its room, if it takes over `max_rooms` times that.
  void Limit(const Role& role, size_t max_rooms, size_t kept_rooms);
  // Adds to each role that is made from the detail, but for those that `window` has a table of its own for.
  void Summarize(Table& detail, const Window* window = nullptr);
  void StartSummaries();
  void SumDetail(Table& rows);
  void SumListedDetail();

  size_t max_bytes_;
  bool has_stacks_;
  std::vector<TableBuilder> sums_;  // By role.
  // Counted rows of detail are nearly all distinct, so they are not added up as long as they fit. Either this or the
  // sum of the detail is empty.
  TablePacker listed_detail_{{}};
  bool has_summaries_ = false;
};

// Adds up windows of one timeline that lie within the same bounds of `length_seconds`. Given one, it thins it out.
// `unreadable` gets any that failed, and the result is then of no use.
Window MergeWindows(std::span<const WindowPtr> windows, int64_t length_seconds, size_t max_bytes,
                    std::vector<WindowPtr>& unreadable);

}  // namespace memd

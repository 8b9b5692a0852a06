// The columns in which rows of an answer are shown.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/render/format.h"
#include "client/render/rows.h"
#include "profile/analysis/cpu_time.h"
#include "proto/memd.pb.h"

namespace memd {

// Those of `keys` that the source can tell. Both lists are separated by commas.
std::string TellableKeys(absl::string_view keys, const v1::Abilities& abilities);

// The column of a key in a table for people.
Heading HeadingOfKey(const Key& key);
// A value of the key `time` for people, to `decimals` places of a second: "03:10:05.044121", or a recording's
// "100.044121s".
std::string TimeCell(absl::string_view seconds, int decimals);

// Whether the answer is about watchpoints' hits, whose `accesses` are writes and not CPU time.
bool CountsWrites(const v1::Summary& summary);

// For the timer: all CPU time of the workloads, processes or threads that rows belong to.
class OwnCpuTime {
 public:
  // `summary` is that of the answer to `query`.
  static absl::StatusOr<OwnCpuTime> Ask(Backend& backend, const v1::QueryRequest& query, const v1::Summary& summary);

  // Of the tasks that a row of that answer names by its keys. If it names none, of all that the filters allow.
  Measures Of(std::span<const std::string> values) const;
  Measures Total() const;
  // Whose CPU time it is, as in "the row's workload".
  const std::string& whose() const { return whose_; }

 private:
  std::vector<size_t> columns_;  // Of the keys that name tasks.
  CpuTimes times_;
  std::string whose_;
};

// For programs: the keys, `samples`, `weight`, and more. For people: what a row costs, and then the keys that the
// source can tell.
class AnswerColumns {
 public:
  struct Options {
    Format format = Format::kTable;
    const OwnCpuTime* own_time = nullptr;  // If not null, it must outlive the columns.
    std::vector<Heading> lead = {};        // Columns to put before the others.
    // The user did not choose the keys. A table then shows `symbol`, or where that is unknown `dso`, in one column, and
    // likewise the data's variable or mapping. It leaves out the keys that are unknown in all its rows.
    bool has_default_keys = false;
    bool shows_rates = false;  // A table gives faults and CPU time for each second, and adds a PMU's accesses.
  };

  AnswerColumns(const google::protobuf::RepeatedPtrField<std::string>& keys, const v1::Summary& summary,
                Options options);

  // For the rows of a later answer to the same query.
  void SetAnswer(const v1::Summary& summary);

  const std::vector<Heading>& headings() const { return headings_; }

  // Valid until the next call, and as long as the arguments are.
  std::span<const absl::string_view> Cells(const v1::Row& row, std::span<const absl::string_view> lead = {});

  // What the columns mean, where that is not plain, and how far the rows so far can be trusted.
  std::vector<std::string> Notes() const;

 private:
  void AddNumberHeadings();
  void MergeNames();
  void SetNumbers(const v1::Row& row);

  const std::vector<std::string> keys_;
  const bool for_people_;
  const v1::Abilities::Cost cost_;
  const bool counts_writes_;
  const OwnCpuTime* const own_time_;
  const bool shows_rates_;
  Measures total_;
  double seconds_ = 1;  // What counts are divided by.
  int time_decimals_ = 0;
  struct ShownKey {
    int index;
    int fallback = -1;  // The key to show where this one is unknown, if any.
  };
  std::vector<ShownKey> shown_keys_;
  std::vector<Heading> headings_;
  bool has_bounds_ = false;
  bool has_unknown_ops_ = false;
  std::vector<std::string> numbers_;
  std::string time_;
  std::vector<absl::string_view> cells_;
};

}  // namespace memd

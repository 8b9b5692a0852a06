// What the cost of some samples consists of, in the parts that their source can tell: levels for a PMU, footprints for
// the timer, and kinds of memory for page faults. `top`, `watch` and the page show these.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/string_view.h"
#include "profile/analysis/mix.h"
#include "proto/memd.pb.h"

namespace memd {

struct Partition {
  struct Part {
    absl::string_view heading;
    absl::string_view name;  // For --sort, and in CSV.
    char letter;             // In a bar without colours; 0 for a part that overlaps with others, and so is in no bar.
    uint8_t color;           // From green for the cheapest to red, as top and the page number them.
    int priority;            // On a narrow screen, the parts with the lowest go first.
  };

  static const Partition& Of(const v1::Source& source);
  static std::span<const Partition> All();

  // Those that a bar is made of. They come first.
  size_t bar_parts() const;

  v1::Abilities::Cost cost;
  absl::string_view keys;        // That rows must have, separated by commas.
  absl::string_view cost_name;   // As in "a share of all latency".
  absl::string_view divided_by;  // What the parts are, as in "by memory level".
  absl::string_view bar_heading;
  absl::string_view rest_name;  // For the cost that is in no part of a bar.
  absl::string_view legend;     // What the parts mean, in sentences.
  std::span<const Part> parts;
};

class Breakdown {
 public:
  // All rows must come with the same partition, and have its keys.
  void Add(const Partition& partition, const TypedRow& row);
  Breakdown& operator+=(const Breakdown& other);

  const Measures& total() const { return mix_.total(); }
  // In percent: of the accesses for a level, and else of the cost. Nothing if the source cannot tell.
  std::optional<Estimate> Share(size_t part, const v1::Source& source) const;
  // The cost of each part of a bar, and then of the rest. It is in cycles if `whole` has any.
  std::vector<double> Costs(const Partition& partition, const Measures& whole) const;

 private:
  Mix mix_;
  std::vector<Measures> parts_;  // Empty for levels, which the mix has.
};

}  // namespace memd

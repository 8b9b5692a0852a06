// Proposes an order for a struct's members: the hot ones together, and the contended ones apart.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "profile/analysis/type_profile.h"

namespace memd {

// Lines are counted as if the struct began at the start of one.
struct MemberOrder {
  struct Place {
    size_t member = 0;  // An index into the profile's members.
    uint64_t offset = 0;
    bool starts_line = false;  // It needs `alignas` to lie there.
  };

  // Indexes into the profile's members, in their present order.
  std::vector<size_t> hot = {};
  std::vector<size_t> contended = {};

  // The present order, unless another is better.
  std::vector<Place> places = {};
  uint64_t bytes = 0;

  // The lines that hot members lie on, leaving out the contended members.
  uint32_t hot_lines_before = 0;
  uint32_t hot_lines_after = 0;
  // The lines on which a contended member lies beside something that other threads use.
  uint32_t shared_lines_before = 0;
  uint32_t shared_lines_after = 0;

  // Whole sentences, such as "Put price and quantity together: they lie on 2 cache lines, and would fit in 1."
  std::string advice = {};

  bool is_better() const { return hot_lines_after < hot_lines_before || shared_lines_after < shared_lines_before; }
};

MemberOrder ProposeOrder(const TypeProfile& type, uint32_t line_bytes);

}  // namespace memd

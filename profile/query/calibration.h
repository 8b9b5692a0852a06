// Scales a thinned table's rows so that they add up to the exact total.

#pragma once

#include <cstdint>

#include "profile/schema/measures.h"

namespace memd {

// Rows that lost no sample to thinning stay as they are, and the others share what is left of the total.
class Calibration {
 public:
  explicit Calibration(const Measures& total) : total_(total) {}

  // First every row is noted, and then every row is adjusted.
  void Note(const Measures& row) { (row.dropped_samples == 0 ? exact_ : estimated_) += row; }
  void Adjust(Measures& row);

  // What no row can take, because thinning has left none that stands for others.
  Measures Unassigned() const { return estimated_.samples == 0 ? total_.Less(exact_) : Measures(); }

 private:
  const Measures total_;
  Measures exact_;
  Measures estimated_;
  // Of the rows adjusted so far, before and after. Carrying them over leaves no remainder from rounding.
  uint64_t dropped_before_ = 0;
  uint64_t dropped_after_ = 0;
};

}  // namespace memd

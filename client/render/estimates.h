// Estimates as text. For people, each is rounded to the place of its margin's first digit, so 25.94 ± 0.4 is 25.9 and
// 176 ± 30 is 180.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "profile/schema/measures.h"

namespace memd {

// Whether a small share cannot be told from zero. It is then printed as an upper bound, and has no rank.
bool IsOnlyBound(Estimate percent);
inline constexpr absl::string_view kBoundNote = "Rows marked < have too few samples to be ranked.";

// "25.9%", or "<0.3%" if that is all that is known. Empty for nothing.
std::string ShareText(std::optional<Estimate> percent, int max_decimals = 2);
// The same without its sign, and with one decimal at most, for narrow columns. "?" if it could be almost anything.
std::string PercentNumber(std::optional<Estimate> percent);
// "±0.4", rounded up, to stand beside ShareText(). Blank where that gives a bound, or there is no error.
std::string MarginText(Estimate percent, int max_decimals = 2);
// "±", or "+-" if the locale lacks that.
std::string PlusMinus();

// These mark with "~" a value that may be off by more than half.
std::string MeanText(std::optional<Estimate> mean, int max_decimals = 1);  // 15.2, 180
std::string CountText(Estimate count);                                     // 1.2M
std::string CpuTimeText(Estimate nanoseconds);                             // 340ms

// "1,200", or "~1,000" if that is scaled up from the samples that were kept.
std::string SamplesText(const Measures& measures);

// For programs: two cells, the value and its margin. Both are empty for nothing.
void AppendEstimate(std::optional<Estimate> estimate, std::vector<std::string>& cells);

}  // namespace memd

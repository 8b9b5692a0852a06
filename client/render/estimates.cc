#include "client/render/estimates.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/render/numbers.h"
#include "client/render/page.h"

namespace memd {
namespace {

// Up to this many percent a bound says more than a value with a margin would. Above it, "~50% ±40" says more.
constexpr double kLargestBound = 25;
// In percentage points: from this margin on a share is marked as rough, and from the next on it says nothing by itself.
constexpr double kRoughMargin = 10, kUselessMargin = 35;

// The power of ten of a number's first digit. For 0 it is below any that is printed.
int PlaceOf(double number) {
  constexpr double kTiny = 1e-9, kHuge = 1e30;
  return static_cast<int>(std::floor(std::log10(std::clamp(std::isnan(number) ? 0 : number, kTiny, kHuge))));
}

double Unit(int place) { return std::pow(10.0, place); }
std::string Fixed(double value, int place) {
  std::array<char, 2 * std::numeric_limits<double>::max_exponent10> text;
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed, std::max(-place, 0)).ptr};
}
std::string RoundedAt(double value, int place) {
  const double unit = Unit(place);
  return Fixed(std::round(value / unit) * unit, place);
}
std::string RoundedUpAt(double value, int place) {
  constexpr double kSlack = 1e-6;  // So that 0.3, which is a little over three tenths in binary, stays 0.3.
  const double unit = Unit(place);
  return Fixed(std::ceil(value / unit - kSlack) * unit, place);
}

// The place of the last digit that is worth printing. The first digit always is.
int LastPlace(Estimate estimate) { return std::min(PlaceOf(estimate.margin), PlaceOf(estimate.value)); }
const char* RoughMark(Estimate estimate) { return 2 * estimate.margin > estimate.value ? "~" : ""; }

// In the largest of `units` that it fills, each a thousand times the one before, and with three digits at most.
std::string Scaled(Estimate estimate, std::initializer_list<const char*> units) {
  if (estimate.value <= 0) return "0";
  const int place = std::max(LastPlace(estimate), PlaceOf(estimate.value) - 2);
  const double value = std::round(estimate.value / Unit(place)) * Unit(place);
  const int thousands = std::clamp(PlaceOf(value) / 3, 0, static_cast<int>(units.size()) - 1);
  return absl::StrCat(RoughMark(estimate), Fixed(value / Unit(3 * thousands), std::max(place - 3 * thousands, -2)),
                      units.begin()[thousands]);
}

}  // namespace

bool IsOnlyBound(Estimate percent) {
  return percent.margin > 0 && percent.margin >= percent.value && percent.high() <= kLargestBound;
}

std::string ShareText(std::optional<Estimate> percent, int max_decimals) {
  if (!percent) return "";
  if (IsOnlyBound(*percent))
    return absl::StrCat("<", RoundedUpAt(percent->high(), percent->high() <= 0.9 ? -1 : 0), "%");
  const bool is_all_or_none = percent->margin == 0 && (percent->value == 0 || percent->value == 100);
  const int place = is_all_or_none ? 0 : std::clamp(PlaceOf(percent->margin), -max_decimals, 0);
  return absl::StrCat(percent->margin >= kRoughMargin ? "~" : "", RoundedAt(percent->value, place), "%");
}

std::string PercentNumber(std::optional<Estimate> percent) {
  if (percent && percent->margin >= kUselessMargin) return "?";
  return std::string(absl::StripSuffix(ShareText(percent, /*max_decimals=*/1), "%"));
}

std::string PlusMinus() { return HasUnicode() ? "±" : "+-"; }

std::string MarginText(Estimate percent, int max_decimals) {
  if (IsOnlyBound(percent) || percent.margin == 0) return " ";
  return PlusMinus() + RoundedUpAt(percent.margin, std::clamp(PlaceOf(percent.margin), -max_decimals, 0));
}

std::string MeanText(std::optional<Estimate> mean, int max_decimals) {
  return mean ? RoughMark(*mean) + RoundedAt(mean->value, std::max(LastPlace(*mean), -max_decimals)) : "";
}

std::string CountText(Estimate count) { return Scaled(count, {"", "k", "M", "G", "T", "P"}); }

std::string CpuTimeText(Estimate nanoseconds) { return Scaled(nanoseconds, {"ns", "us", "ms", "s"}); }

std::string SamplesText(const Measures& measures) {
  if (measures.dropped_samples == 0) return WithCommas(measures.samples);
  const Estimate accesses = measures.Accesses();
  const auto samples = static_cast<double>(measures.samples);
  const double unit =
      Unit(std::max(LastPlace({samples, samples * accesses.margin / std::max(accesses.value, 1.0)}), 0));
  constexpr double kMostSamples = 1.8e19;  // A count that is rounded up could pass 64 bits.
  return "~" + WithCommas(static_cast<uint64_t>(std::min(std::round(samples / unit) * unit, kMostSamples)));
}

void AppendEstimate(std::optional<Estimate> estimate, std::vector<std::string>& cells) {
  cells.push_back(estimate ? absl::StrCat(estimate->value) : "");
  cells.push_back(estimate ? absl::StrCat(estimate->margin) : "");
}

}  // namespace memd

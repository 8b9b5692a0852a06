// What the pages' cells have in common. An empty cell is unknown.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/render/estimates.h"
#include "client/render/numbers.h"
#include "client/render/text.h"

namespace memd {

using Cells = std::vector<std::string>;

// A space, unlike an empty cell, is not printed as unknown.
inline constexpr const char* kBlank = " ";

// Takes a value of the key `binary`, which is PATH@BUILD-ID.
inline std::string WithoutBuildId(const std::string& binary) { return binary.substr(0, binary.rfind('@')); }

// A field of a report, with its error.
inline std::optional<Estimate> IfKnown(bool is_known, double value, double margin) {
  return is_known ? std::optional(Estimate{value, margin}) : std::nullopt;
}

inline std::string ShareCell(double percent, double margin, bool is_known = true) {
  return ShareText(IfKnown(is_known, percent, margin), /*max_decimals=*/1);
}

// For a sentence: "25.9% ±0.4".
inline std::string ShareWithMargin(double percent, double margin) {
  const std::string error = MarginText({percent, margin}, /*max_decimals=*/1);
  return absl::StrCat(ShareCell(percent, margin), error == " " ? "" : " " + error);
}

// For a report's sum that comes with only its number of samples, which are then taken to be alike.
inline Measures EqualSamples(uint64_t samples, uint64_t accesses) {
  Measures measures;
  measures.samples = samples;
  measures.accesses = accesses;
  measures.AssumeEqualSamples();
  return measures;
}

inline std::string Whole(double number, bool is_known = true) {
  return is_known ? absl::StrFormat("%.0f", number) : "";
}

inline std::string OnHost(const std::string& what, const std::string& host) {
  return host.empty() ? what : absl::StrCat(what, " on ", host);
}

}  // namespace memd

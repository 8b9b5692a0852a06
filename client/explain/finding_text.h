// The parts of a report of findings in words, for the terminal, the page and markdown alike.

#pragma once

#include <string>
#include <vector>

#include "proto/analysis.pb.h"

namespace memd {

// "FALSE SHARING in checkout: up to 71% ±1 of its latency, 26% of the host's"
std::string TitleOf(const v1::ExplainReport::Finding& finding, const v1::Summary& summary);

struct Detail {
  std::string label;
  std::string text;
  bool is_names = false;  // The text is names from a program, and not prose.
};
// What follows the title, except for the command. Those that are unknown are left out.
std::vector<Detail> DetailsOf(const v1::ExplainReport::Finding& finding);

// One sentence: when the change began, if that is known, then the workload and what it did.
std::string ChangeText(const v1::ExplainReport::Change& change);

// The one line that stands for a report without findings.
std::string NothingFoundText(const v1::ExplainReport& report);
// Whether there were enough samples for "nothing found" to mean something.
bool HasEnoughSamples(const v1::ExplainReport& report);

// The lines under the findings: their notes, what a share means, and what the answer covers.
std::vector<std::string> ClosingLines(const v1::ExplainReport& report);

// One line for the top of a screen: the costliest finding, and how many follow. Empty if there are none.
std::string Headline(const v1::ExplainReport& report);

}  // namespace memd

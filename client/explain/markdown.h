// A report of findings as GitHub's markdown, to paste into a review.

#pragma once

#include <string>

#include "proto/analysis.pb.h"

namespace memd {

// Names come from untrusted programs, and never become markup, links or mentions.
std::string MarkdownOf(const v1::ExplainReport& report);

}  // namespace memd

// Chooses the windows that answer for a range of time.

#pragma once

#include <span>
#include <vector>

#include "absl/time/time.h"
#include "profile/window/window.h"

namespace memd {

// Of windows of any lengths, which may contain or contradict each other, those that overlap the range and count each
// sample once, in the order of their sequence numbers. A long one stands in for its parts only if some are missing.
std::vector<WindowPtr> ChooseWindows(std::span<const WindowPtr> windows, absl::Time since = absl::InfinitePast(),
                                     absl::Time until = absl::InfiniteFuture());

// The same for all of time, in no order, and with the windows too that a later timeline hides.
std::vector<WindowPtr> WithoutRepeats(std::vector<WindowPtr> windows);

// Lets a few of `longer` stand in for many of the windows of a cover, where they have just the same samples and are
// short beside the whole. They have less detail, but take far less time to read.
std::vector<WindowPtr> Coarsen(std::span<const WindowPtr> cover, std::span<const WindowPtr> longer);

// The seconds that any of them covers.
Coverage CoverageOf(std::span<const WindowPtr> windows);

}  // namespace memd

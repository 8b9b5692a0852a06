// The kinds of finding, as scripts and metrics spell them.

#pragma once

#include "absl/strings/string_view.h"

namespace memd::kind {

inline constexpr absl::string_view kFalseSharing = "false-sharing";
inline constexpr absl::string_view kTrueSharing = "true-sharing";
// Other cores serve many loads, but no line has enough samples for a verdict.
inline constexpr absl::string_view kContention = "contention";
inline constexpr absl::string_view kCacheMisses = "cache-misses";
inline constexpr absl::string_view kHugePages = "huge-pages";
inline constexpr absl::string_view kLayout = "layout";
inline constexpr absl::string_view kRemoteMemory = "remote-memory";
inline constexpr absl::string_view kHazard = "hazard";
inline constexpr absl::string_view kPageFaults = "page-faults";
inline constexpr absl::string_view kRegression = "regression";
inline constexpr absl::string_view kSlowHost = "slow-host";

inline constexpr absl::string_view kAll[] = {kFalseSharing, kTrueSharing, kContention,   kCacheMisses,
                                             kHugePages,    kLayout,      kRemoteMemory, kHazard,
                                             kPageFaults,   kRegression,  kSlowHost};

}  // namespace memd::kind

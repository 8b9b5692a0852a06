// Finds the stretch of a time series in which it stands clearly above what came before.

#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace memd {

// The points from `begin` up to `end`. It is compared with all points before `begin`.
struct Episode {
  size_t begin = 0;
  size_t end = 0;
};

struct EpisodeRules {
  // The episode must reach this point or a later one.
  size_t first_wanted = 0;
  // The fewest points with a value that must come before it.
  size_t least_before = 1;
};

// The episode whose rise is clearest, if that rise is well beyond how the points scatter on each side. A point
// without a value counts for neither side.
std::optional<Episode> FindEpisode(std::span<const std::optional<double>> points, EpisodeRules rules);

}  // namespace memd

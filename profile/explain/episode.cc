#include "profile/explain/episode.h"

#include <cmath>

namespace memd {
namespace {

// In standard errors. It is this high because the best of several hundred episodes is tested.
constexpr double kLeastRise = 5;

struct Moments {
  void Add(double value) {
    ++count;
    sum += value;
    squares += value * value;
  }
  double mean() const { return sum / count; }
  double scatter() const { return std::max(squares - sum * mean(), 0.0); }

  double count = 0;
  double sum = 0;
  double squares = 0;
};

}  // namespace

std::optional<Episode> FindEpisode(std::span<const std::optional<double>> points, EpisodeRules rules) {
  std::optional<Episode> best;
  double best_score = 0;
  double best_deviation = 0;
  Moments before;
  for (size_t begin = 0; begin < points.size(); ++begin) {
    const std::optional<double>& first = points[begin];
    if (!first) continue;
    Moments during;
    for (size_t last = begin; last < points.size() && before.count >= static_cast<double>(rules.least_before); ++last) {
      const std::optional<double>& point = points[last];
      if (!point) continue;
      during.Add(*point);
      const double score = (during.mean() - before.mean()) / std::sqrt(1 / before.count + 1 / during.count);
      if (last < rules.first_wanted || score <= best_score) continue;
      best = Episode{begin, last + 1};
      best_score = score;
      best_deviation =
          std::sqrt((before.scatter() + during.scatter()) / std::max(before.count + during.count - 2, 1.0));
    }
    before.Add(*first);
  }
  return best_score > kLeastRise * best_deviation ? best : std::nullopt;
}

}  // namespace memd

#include "base/nearest_names.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"

namespace memd {
namespace {

// Only this much of what was typed is compared, which bounds the time for each character of a name.
constexpr size_t kLongestTyped = 64;

// The fewest edits that make `typed` a part of `name`. An edit inserts, deletes or replaces a character, or swaps two.
size_t EditsToAppearIn(absl::string_view typed, absl::string_view name) {
  // Entry i is for the first i characters of `typed`, ending at one position of `name`.
  std::vector<size_t> current(typed.size() + 1);
  std::iota(current.begin(), current.end(), 0);
  std::vector<size_t> previous = current;
  std::vector<size_t> before_previous = current;
  size_t fewest = typed.size();
  for (size_t at = 0; at < name.size(); ++at) {
    std::swap(before_previous, previous);
    std::swap(previous, current);
    for (size_t i = 1; i <= typed.size(); ++i) {
      current[i] =
          std::min({previous[i - 1] + (typed[i - 1] == name[at] ? 0 : 1), previous[i] + 1, current[i - 1] + 1});
      if (i > 1 && at > 0 && typed[i - 1] == name[at - 1] && typed[i - 2] == name[at])
        current[i] = std::min(current[i], before_previous[i - 2] + 1);
    }
    fewest = std::min(fewest, current.back());
  }
  return fewest;
}

}  // namespace

std::vector<std::string> NearestNames(absl::string_view typed, std::span<const std::string> names, size_t limit) {
  const std::string wanted = absl::AsciiStrToLower(typed.substr(0, kLongestTyped));
  std::vector<std::tuple<size_t, bool, size_t>> near;  // Edits, whether the name has much else, and its index.
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t edits = EditsToAppearIn(wanted, absl::AsciiStrToLower(names[i]));
    if (3 * edits <= wanted.size()) near.emplace_back(edits, names[i].size() > wanted.size() + edits, i);
  }
  std::ranges::sort(near);
  std::vector<std::string> nearest;
  for (const auto& [edits, is_longer, index] : near) {
    if (nearest.size() == limit || edits > std::get<0>(near.front())) break;
    if (std::ranges::count(nearest, names[index]) == 0) nearest.push_back(names[index]);
  }
  return nearest;
}

}  // namespace memd

#include "profile/query/ranking.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <span>
#include <tuple>
#include <utility>

#include "base/bits.h"

namespace memd {
namespace {

struct Rank {
  std::tuple<bool, uint64_t, uint64_t, uint64_t> cost;
  uint32_t row;
  uint32_t index = 0;  // Among the rows that may make it.
  // Its first values, as many as fit. They settle most ties without a cache miss.
  uint64_t first_values = 0;
};

// Replaces the codes of names by their places in alphabetical order.
void NumberAlphabetically(const TableBuilder& table, std::span<uint64_t> codes) {
  std::vector<uint32_t> places;  // By code, counted from the lowest. 1 at first, for those that are in use.
  std::vector<std::pair<absl::string_view, uint64_t>> names;
  for (uint64_t& code : codes) {
    const absl::string_view name = table.NameOf(static_cast<Code>(code));
    code -= kFoldedCode;
    if (code >= places.size()) places.resize(2 * code + 1);
    if (std::exchange(places[code], 1) == 0) names.emplace_back(name, code);
  }
  std::ranges::sort(names, {}, [](const auto& each) { return each.first; });
  for (uint32_t place = 0; place < names.size(); ++place) places[names[place].second] = place;
  for (uint64_t& code : codes) code = places[code];
}

// For each key and each rank, a number that sorts as its value does. Fills in the ranks' own parts of that.
std::vector<std::vector<uint64_t>> SortableValues(const TableBuilder& table, std::span<Rank> ranks) {
  std::vector<std::vector<uint64_t>> columns;
  int used_bits = 0;
  for (size_t k = 0; k < table.keys().size(); ++k) {
    std::vector<uint64_t>& values = columns.emplace_back(ranks.size());
    for (uint32_t i = 0; i < ranks.size(); ++i) values[ranks[i].index = i] = table.code(ranks[i].row, k);
    if (table.keys()[k]->is_name()) NumberAlphabetically(table, values);
    // The reserved codes are the highest numbers, and stay so when they are cut to one bit more than the others have.
    uint64_t all_bits = 1;
    for (const uint64_t value : values) all_bits |= static_cast<Code>(value) < 0 ? ~value : value;
    const int bits = static_cast<int>(std::bit_width(all_bits)) + 1;
    used_bits += bits;
    if (used_bits >= 64) continue;
    for (Rank& rank : ranks) rank.first_values = rank.first_values << bits | (values[rank.index] & LowBits(bits));
  }
  return columns;
}

}  // namespace

bool IsFolded(const TableBuilder& table, size_t row) {
  for (size_t k = 0; k < table.keys().size(); ++k) {
    if (table.code(row, k) == kFoldedCode && table.keys()[k]->kind != Key::Kind::kAddress) return true;
  }
  return false;
}

std::vector<uint32_t> Ranked(const TableBuilder& table, size_t limit) {
  std::vector<Rank> ranks(table.size());
  for (uint32_t row = 0; row < ranks.size(); ++row)
    ranks[row] = {std::tuple_cat(std::tuple(!IsFolded(table, row)), table.measures(row).rank()), row};
  if (limit != 0 && limit < ranks.size()) {
    const auto last = ranks.begin() + static_cast<ptrdiff_t>(limit - 1);
    std::ranges::nth_element(ranks, last, std::greater(), &Rank::cost);
    std::erase_if(ranks, [least = last->cost](const Rank& rank) { return rank.cost < least; });
  }
  const std::vector<std::vector<uint64_t>> columns = SortableValues(table, ranks);
  std::ranges::sort(ranks, [&](const Rank& a, const Rank& b) {
    if (const auto order = a.cost <=> b.cost; order != 0) return order > 0;
    if (a.first_values != b.first_values) return a.first_values < b.first_values;
    const auto differing =
        std::ranges::find_if(columns, [&](const auto& values) { return values[a.index] != values[b.index]; });
    return differing != columns.end() && (*differing)[a.index] < (*differing)[b.index];
  });
  std::vector<uint32_t> rows(limit == 0 ? ranks.size() : std::min(limit, ranks.size()));
  std::ranges::transform(std::span(ranks).first(rows.size()), rows.begin(), &Rank::row);
  return rows;
}

}  // namespace memd

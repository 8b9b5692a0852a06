#include "daemon/pipeline/thinning.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "decoders/access.h"

namespace memd {
namespace {

constexpr double kMaxStride = 1 << 16;

// Hands out a whole in proportion to parts whose sum is known, without a remainder.
struct Apportioner {
  uint64_t Take(uint64_t part) {
    __extension__ using Wide = unsigned __int128;
    seen += part;
    const auto due = parts == 0 ? 0 : static_cast<uint64_t>(Wide{whole} * seen / parts);
    return due - std::exchange(given, due);
  }

  uint64_t whole = 0;
  uint64_t parts = 0;
  uint64_t seen = 0;
  uint64_t given = 0;
};

Measures Less(const Measures& whole, const Measures& part) {
  auto words = std::bit_cast<std::array<uint64_t, 8>>(whole);
  std::ranges::transform(words, std::bit_cast<std::array<uint64_t, 8>>(part), words.begin(), std::minus());
  return std::bit_cast<Measures>(words);
}

}  // namespace

std::span<const uint16_t> Thinner::Choose(size_t count) {
  chosen_.clear();
  // Gaps vary, so that they cannot keep step with a loop.
  for (; gap_ < count; gap_ += 1 + (random_ >> 32) % (2 * stride_ - 1)) {
    chosen_.push_back(gap_);
    random_ = random_ * 6364136223846793005 + 1442695040888963407;
  }
  gap_ -= count;
  return chosen_;
}

void Thinner::Note(int64_t second, size_t rows, double boost) {
  if (rate_ == 0) return;
  const double rate = rate_ * boost;
  rows_ += static_cast<double>(rows);
  demand_ += static_cast<double>(rows * stride_);
  auto stride = static_cast<double>(stride_);
  if (second_ == 0 || second + static_cast<int64_t>(kCreditSeconds) < second_) second_ = second;  // A new clock.
  if (second > second_) {
    const auto elapsed = static_cast<double>(second - std::exchange(second_, second));
    credit_ = std::clamp(credit_ + rate * elapsed - std::exchange(rows_, 0), 0.0, kCreditSeconds * rate_);
    const double demand = std::exchange(demand_, 0) / elapsed;
    const double affordable = std::clamp(credit_, rate, std::max(kBurst * rate_, rate));
    stride = demand <= affordable ? 1 : std::ceil(demand / rate);
    limit_ = stride == 1 ? std::max(affordable, 2 * rate) : 2 * rate;
  } else if (rows_ > limit_) {
    stride *= 4;
    limit_ += rate;
  }
  stride_ = static_cast<uint64_t>(std::min(stride, kMaxStride));
  gap_ = std::min(gap_, 2 * stride_);
}

RowTable ScaleToTotals(RowTable& detail, const KeyPacker& detail_packer, const RowTable& totals,
                       const KeyPacker& totals_packer) {
  struct Class {
    Apportioner accesses;
    Apportioner cycles;
  };
  const Key* const op = KeyNamed("op");
  const Key* const workload = KeyNamed("workload");
  const uint64_t access_mask = totals_packer.PartOf(op).mask;
  // With its events, a class would too often have no detail to stand for it.
  const uint64_t class_mask = ~Access::kEvents.mask();
  const auto place_of = [&](const KeyPacker& packer) {
    return [access_mask, access = packer.PartOf(op), owner = packer.PartOf(workload)](const uint64_t* key) {
      return std::pair(access.Unpack(key) & access_mask, owner.Unpack(key));
    };
  };
  const auto in_detail = place_of(detail_packer);
  const auto in_totals = place_of(totals_packer);

  absl::flat_hash_map<uint64_t, Class> classes;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Measures> detailed;
  for (size_t row = 0; row < detail.size(); ++row) {
    const auto place = in_detail(detail.key(row));
    detailed[place] += detail.measures(row);
    Class& own = classes[place.first & class_mask];
    own.accesses.parts += detail.measures(row).accesses;
    own.cycles.parts += detail.measures(row).scaled_weight;
  }
  RowTable rest(totals_packer.words());
  for (size_t row = 0; row < totals.size(); ++row) {
    const auto place = in_totals(totals.key(row));
    const Measures& all = totals.measures(row);
    Class& own = classes[place.first & class_mask];
    own.accesses.whole += all.accesses;
    own.cycles.whole += all.scaled_weight;
    Measures left = Less(all, detailed[place]);
    left.accesses = own.accesses.parts == 0 ? all.accesses : 0;
    left.scaled_weight = own.cycles.parts == 0 ? all.scaled_weight : 0;
    if (left.samples > 0) rest.Add({totals.key(row), totals_packer.words()}, {&left, 1});
  }
  for (size_t row = 0; row < detail.size(); ++row) {
    Class& own = classes[in_detail(detail.key(row)).first & class_mask];
    Measures& measures = detail.measures(row);
    measures.accesses = own.accesses.Take(measures.accesses);
    measures.scaled_weight = own.cycles.Take(measures.scaled_weight);
  }
  return rest;
}

}  // namespace memd

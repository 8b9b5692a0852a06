#include "daemon/pipeline/footprints.h"

#include <algorithm>
#include <bit>
#include <span>

namespace memd {
namespace {

// 300 KiB. An instruction that is too rare to stay here is too rare to matter.
constexpr int kSetBits = 8;
constexpr size_t kWays = 4;
// With this many matches the count of places is good to a factor of two, and footprints are a factor of eight apart.
constexpr float kLeastMatches = 3;
// A change of phase shows within a few hundred samples.
constexpr float kFading = 1 - 1.0F / 256;

}  // namespace

Footprint Footprints::Instruction::Add(uint64_t address) {
  const size_t known = std::min<size_t>(samples, recent.size());
  pairs = pairs * kFading + static_cast<float>(known);
  for (size_t size = 0; size < matches.size(); ++size) {
    const auto is_near = [&](uint64_t other) { return (other ^ address) >> kPlaceBits[size] == 0; };
    matches[size] =
        matches[size] * kFading + static_cast<float>(std::count_if(recent.begin(), recent.begin() + known, is_near));
  }
  recent[samples++ % recent.size()] = address;

  for (size_t size = 0; size < matches.size(); ++size) {
    if (matches[size] < kLeastMatches) continue;
    const float places = pairs / matches[size];
    // All samples may lie in one large place only because they are too few to repeat a small one.
    constexpr float kLeastPlaces = 2, kEnoughPairs = 256;
    if (size > 0 && places < kLeastPlaces && pairs < kEnoughPairs) return 0;
    // The estimate for data of just 4 KiB is as often over that as under, so some slack keeps it in one class.
    constexpr float kSlack = 1.5;
    const auto bytes = static_cast<uint64_t>(places * static_cast<float>(Bit(kPlaceBits[size])) / kSlack);
    Footprint footprint = 1;
    while (footprint < kLargestFootprint && FootprintBytes(footprint) < bytes) ++footprint;
    return footprint;
  }
  return samples < recent.size() ? 0 : kLargestFootprint;
}

Footprints::Instruction& Footprints::Find(uint64_t id) {
  if (instructions_.empty()) instructions_.resize(kWays << kSetBits);
  const std::span set = std::span(instructions_).subspan(kWays * (id >> (64 - kSetBits)), kWays);
  if (const auto found = std::ranges::find(set, id, &Instruction::id); found != set.end()) return *found;
  // The one with least to tell makes way. The others fade, so that none stays for ever.
  for (Instruction& each : set) {
    each.pairs *= kFading;
    for (float& matches : each.matches) matches *= kFading;
  }
  return *std::ranges::min_element(set, {}, &Instruction::pairs) = {.id = id};
}

void Footprints::Fill(SampleBatch& batch) {
  for (size_t i = 0; i < batch.size(); ++i) {
    uint64_t& access = batch[Column::kAccess][i];
    const uint64_t address = batch[Column::kAddress][i];
    if (address == kUnknown || !IsMemory(static_cast<Op>(Access::kOp.Get(access)))) continue;
    // By thread, since each core has caches of its own.
    const uint64_t id = (std::rotl(batch[Column::kTid][i], 44) ^ batch[Column::kIp][i]) * kHashMultiplier;
    access |= Access::kFootprint.Put(Find(id).Add(address));
  }
}

}  // namespace memd

#include "daemon/host/address_space.h"

#include <algorithm>
#include <atomic>
#include <tuple>
#include <utility>

namespace memd {
namespace {

// Replaced mappings are searched linearly, so their number is limited.
constexpr size_t kMaxReplaced = 16384;
// The kernel puts moved memory into the highest gap that has room, so it ends where another mapping begins, or where
// earlier moved memory began. Nothing that grows by mremap is larger than this.
constexpr uint64_t kMostMovedBytes = Bit(40);

bool Continues(const Mapping& below, const Mapping& above) {
  return below.object == above.object && below.since_ns == above.since_ns &&
         below.offset + (below.addresses.end - below.addresses.begin) == above.offset;
}

}  // namespace

Mapping Mapping::Within(Interval range) const {
  Mapping part = *this;
  part.addresses.Narrow(range);
  if (offset != kUnknown) part.offset += part.addresses.begin - addresses.begin;
  return part;
}

AddressSpace AddressSpace::Inherit(size_t& copied) {
  if (!own_.empty()) {
    Layer top{std::exchange(own_, {}), std::move(shared_), is_halved_};
    // As a binary counter carries: a server that maps something between each two forks copies each mapping only a few
    // times.
    while (top.below != nullptr && top.below->mappings.size() <= 2 * top.mappings.size()) {
      const bool is_shared = top.below.use_count() > 1;
      Layer merged = is_shared ? *top.below : std::move(*top.below);
      if (is_shared) copied += merged.mappings.size();
      for (const auto& [end, mapping] : top.mappings) Overlay(mapping, merged.below == nullptr, merged.mappings);
      merged.is_halved |= top.is_halved;
      top = std::move(merged);
    }
    shared_ = std::make_shared<Layer>(std::move(top));
    if (shared_->mappings.size() > kMaxMappings) Halve(shared_.get());
  }
  AddressSpace child;
  child.shared_ = shared_;
  child.presumed_ = presumed_;
  return child;
}

void AddressSpace::Reset(const AddressSpace& other) {
  const uint64_t version = version_ + 1;
  *this = other;
  version_ = version;
}

// In the lowest layer a gap hides nothing, and needs no entry.
void AddressSpace::Overlay(const Mapping& mapping, bool is_lowest, Mappings& mappings) {
  const Interval added = mapping.addresses;
  for (auto overlap = mappings.upper_bound(added.begin);
       overlap != mappings.end() && overlap->second.addresses.begin < added.end;
       overlap = mappings.upper_bound(added.begin)) {
    const Mapping old = overlap->second;
    mappings.erase(overlap);
    if (old.addresses.begin < added.begin) mappings[added.begin] = old.Within({.end = added.begin});
    if (old.addresses.end > added.end) mappings[old.addresses.end] = old.Within({.begin = added.end});
  }
  if (mapping.object == kNoObject && is_lowest) return;
  // A library's segments, seen all at once in /proc, become one mapping.
  Mapping joined = mapping;
  if (const auto below = mappings.find(added.begin); below != mappings.end() && Continues(below->second, mapping)) {
    joined = below->second;
    joined.addresses.end = added.end;
    joined.executable |= mapping.executable;
    joined.writable |= mapping.writable;
    mappings.erase(below);
  }
  mappings[added.end] = joined;
}

void AddressSpace::Map(const Mapping& mapping) {
  ++version_;
  const uint64_t until_ns = std::max(mapping.since_ns, replaced_.empty() ? 0 : replaced_.back().until_ns);
  ForEachIn(mapping.addresses, [&](const Mapping& old) {
    if (old.object != kNoObject && old.since_ns < mapping.since_ns) replaced_.push_back({old, until_ns});
  });
  // A gap that has just opened needs an entry, which sends questions about earlier times on to `replaced_`.
  Overlay(mapping, shared_ == nullptr && mapping.since_ns == 0, own_);
  if (own_.size() > kMaxMappings) {
    Halve(own_, shared_.get());
    is_halved_ = true;
  }
  if (replaced_.size() > kMaxReplaced) HalveReplaced();
}

void AddressSpace::Halve() {
  ++version_;
  is_halved_ = true;
  Halve(shared_.get());
  Halve(own_, shared_.get());
  HalveReplaced();
}

void AddressSpace::Halve(Layer* layer) {
  if (layer == nullptr) return;
  Halve(layer->below.get());
  Halve(layer->mappings, layer->below.get());
  layer->is_halved = true;
}

void AddressSpace::Halve(Mappings& mappings, const Layer* below) {
  // There is little code, and its names matter most. A large mapping is likely a heap, however old.
  const auto worth = [](const Mapping& mapping) {
    return std::tuple(mapping.executable, mapping.addresses.end - mapping.addresses.begin >= Bit(24), mapping.since_ns);
  };
  std::vector<Mapping> all;
  for (const auto& [end, mapping] : mappings) all.push_back(mapping);
  const auto middle = all.begin() + static_cast<ptrdiff_t>(all.size() / 2);
  std::ranges::nth_element(all, middle, {}, worth);
  std::for_each(all.begin(), middle, [&](const Mapping& mapping) {
    // One that hides another has to stay, or the other would come back.
    const Mapping hidden = Search({}, below, mapping.addresses.begin);
    if (hidden.object == kNoObject && hidden.addresses.end >= mapping.addresses.end)
      mappings.erase(mapping.addresses.end);
  });
}

void AddressSpace::HalveReplaced() {
  replaced_ = std::vector(replaced_.begin() + std::ssize(replaced_) / 2, replaced_.end());
}

void AddressSpace::Forget(uint64_t before_ns) {
  const auto kept = std::ranges::upper_bound(replaced_, before_ns, {}, &Replaced::until_ns);
  if (kept - replaced_.begin() > replaced_.end() - kept) replaced_ = std::vector(kept, replaced_.end());
}

Mapping AddressSpace::Search(const Mappings& top, const Layer* below, uint64_t address) {
  Interval uncovered;  // By the layers so far.
  for (const Mappings* mappings = &top;; mappings = &below->mappings, below = below->below.get()) {
    const auto above = mappings->upper_bound(address);
    if (above != mappings->end()) {
      if (above->second.addresses.begin <= address) return above->second.Within(uncovered);
      uncovered.end = std::min(uncovered.end, above->second.addresses.begin);
    }
    if (above != mappings->begin()) uncovered.begin = std::max(uncovered.begin, std::prev(above)->first);
    if (below == nullptr) return {.addresses = uncovered};
  }
}

Mapping AddressSpace::Current(uint64_t address) const { return Search(own_, shared_.get(), address); }

void AddressSpace::ForEachIn(Interval range, absl::FunctionRef<void(const Mapping&)> visit) const {
  while (range.begin < range.end) {
    const Mapping part = Current(range.begin).Within(range);
    range.begin = part.addresses.end;
    visit(part);
  }
}

AddressSpace::Found AddressSpace::Find(uint64_t address, uint64_t time_ns) const {
  const Mapping current = Current(address);
  if (current.since_ns <= time_ns) return {current, {.begin = current.since_ns}};

  // Of all that were replaced since, the first that held this address is the only one that can have held it then.
  const auto later = std::ranges::upper_bound(replaced_, time_ns, {}, &Replaced::until_ns);
  const auto held = std::find_if(later, replaced_.end(),
                                 [&](const Replaced& each) { return each.mapping.addresses.Contains(address); });
  if (held != replaced_.end() && held->mapping.since_ns <= time_ns) {
    return {held->mapping, {held->mapping.since_ns, held->until_ns}};
  }
  return {{.addresses = {address, address + 1}}, {time_ns, time_ns + 1}};
}

AddressSpace::Found AddressSpace::FindData(uint64_t address, uint64_t time_ns) const {
  Found found = Find(address, time_ns);
  Interval& gap = found.mapping.addresses;
  // The upper half is the kernel's, and a gap that reaches either end is not among the mappings.
  if (found.mapping.object != kNoObject || gap.begin == 0 || gap.end >= Bit(63)) return found;
  std::atomic_ref(has_gap_access_).store(true, std::memory_order_relaxed);
  if (presumed_ == kNoObject || gap.end - address > kMostMovedBytes || HasLostMappings()) return found;
  gap.begin = std::max(gap.begin, gap.end - std::min(gap.end, kMostMovedBytes));
  found.mapping = {.addresses = gap, .object = presumed_, .offset = kUnknown};
  return found;
}

bool AddressSpace::HasLostMappings() const {
  const Layer* layer = shared_.get();
  while (layer != nullptr && !layer->is_halved) layer = layer->below.get();
  return is_halved_ || layer != nullptr;
}

void AddressSpace::PresumeInGaps(ObjectId object) {
  if (std::exchange(presumed_, object) != object) ++version_;
}

std::vector<uint64_t> AddressSpace::AddressesOf(ObjectId object, uint64_t offset) const {
  constexpr size_t kMaxSearched = 8192;  // Mappings and gaps.
  std::vector<uint64_t> addresses;
  uint64_t address = 0;
  for (size_t searched = 0; searched < kMaxSearched && address != kUnknown; ++searched) {
    const Mapping mapping = Current(address).Within({.begin = address});
    if (mapping.shared && mapping.object == object && offset - mapping.offset < mapping.addresses.end - address)
      addresses.push_back(address + offset - mapping.offset);
    address = mapping.addresses.end;
  }
  return addresses;
}

void AddressSpace::ForEachObject(absl::flat_hash_set<const void*>& seen,
                                 absl::FunctionRef<void(ObjectId)> visit) const {
  for (const auto& [end, mapping] : own_) visit(mapping.object);
  for (const Layer* layer = shared_.get(); layer != nullptr && seen.insert(layer).second; layer = layer->below.get()) {
    for (const auto& [end, mapping] : layer->mappings) visit(mapping.object);
  }
  for (const Replaced& each : replaced_) visit(each.mapping.object);
}

}  // namespace memd

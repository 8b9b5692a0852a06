#include "daemon/host/address_space.h"

#include <algorithm>
#include <tuple>

namespace memd {
namespace {

// They are searched one by one.
constexpr size_t kMaxReplaced = 16384;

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

AddressSpace AddressSpace::Inherit() const {
  AddressSpace child;
  child.current_ = current_;
  return child;
}

size_t AddressSpace::Map(const Mapping& mapping) {
  ++version_;
  const bool is_shared = current_.use_count() > 1;
  if (is_shared) current_ = std::make_shared<Mappings>(*current_);
  Mappings& current = *current_;
  const Interval added = mapping.addresses;
  const uint64_t until_ns = std::max(mapping.since_ns, replaced_.empty() ? 0 : replaced_.back().until_ns);
  for (auto overlap = current.upper_bound(added.begin);
       overlap != current.end() && overlap->second.addresses.begin < added.end;
       overlap = current.upper_bound(added.begin)) {
    const Mapping old = overlap->second;
    current.erase(overlap);
    if (old.since_ns < mapping.since_ns) replaced_.push_back({old.Within(added), until_ns});
    if (old.addresses.begin < added.begin) current[added.begin] = old.Within({.end = added.begin});
    if (old.addresses.end > added.end) current[old.addresses.end] = old.Within({.begin = added.end});
  }
  // A library's segments, seen all at once in /proc, become one mapping.
  Mapping joined = mapping;
  if (const auto below = current.find(added.begin); below != current.end() && Continues(below->second, mapping)) {
    joined = below->second;
    joined.addresses.end = added.end;
    joined.executable |= mapping.executable;
    current.erase(below);
  }
  current[added.end] = joined;
  if (current.size() > kMaxMappings) HalveCurrent();
  if (replaced_.size() > kMaxReplaced) HalveReplaced();
  return is_shared ? current.size() : 1;
}

void AddressSpace::Halve() {
  HalveCurrent();
  HalveReplaced();
}

void AddressSpace::HalveReplaced() {
  replaced_ = std::vector(replaced_.begin() + std::ssize(replaced_) / 2, replaced_.end());
}

void AddressSpace::HalveCurrent() {
  // There is little code, and its names matter most. A large mapping is likely a heap, however old.
  const auto worth = [](const Mapping& mapping) {
    return std::tuple(mapping.executable, mapping.addresses.end - mapping.addresses.begin >= Bit(24), mapping.since_ns);
  };
  std::vector<Mapping> all;
  for (const auto& [end, mapping] : *current_) all.push_back(mapping);
  const auto middle = all.begin() + static_cast<ptrdiff_t>(all.size() / 2);
  std::ranges::nth_element(all, middle, {}, worth);
  std::for_each(all.begin(), middle, [&](const Mapping& mapping) { current_->erase(mapping.addresses.end); });
}

void AddressSpace::Forget(uint64_t before_ns) {
  const auto kept = std::ranges::upper_bound(replaced_, before_ns, {}, &Replaced::until_ns);
  if (kept - replaced_.begin() > replaced_.end() - kept) replaced_ = std::vector(kept, replaced_.end());
}

AddressSpace::Found AddressSpace::Find(uint64_t address, uint64_t time_ns) const {
  const auto above = current_->upper_bound(address);
  if (above == current_->end() || above->second.addresses.begin > address) {
    Interval gap;
    if (above != current_->begin()) gap.begin = std::prev(above)->first;
    if (above != current_->end()) gap.end = above->second.addresses.begin;
    return {{.addresses = gap}, {}};
  }
  if (above->second.since_ns <= time_ns) return {above->second, {.begin = above->second.since_ns}};

  // Of all that were replaced since, the first that held this address is the only one that can have held it then.
  const auto later = std::ranges::upper_bound(replaced_, time_ns, {}, &Replaced::until_ns);
  const auto held = std::find_if(later, replaced_.end(),
                                 [&](const Replaced& each) { return each.mapping.addresses.Contains(address); });
  if (held != replaced_.end() && held->mapping.since_ns <= time_ns) {
    return {held->mapping, {held->mapping.since_ns, held->until_ns}};
  }
  return {{.addresses = {address, address + 1}}, {time_ns, time_ns + 1}};
}

std::vector<uint64_t> AddressSpace::AddressesOf(ObjectId object, uint64_t offset) const {
  constexpr size_t kMaxSearched = 4096;
  std::vector<uint64_t> addresses;
  size_t searched = 0;
  for (const auto& [end, mapping] : *current_) {
    if (searched++ == kMaxSearched) break;
    if (mapping.shared && mapping.object == object && offset - mapping.offset < end - mapping.addresses.begin)
      addresses.push_back(mapping.addresses.begin + offset - mapping.offset);
  }
  return addresses;
}

void AddressSpace::ForEachObject(absl::flat_hash_set<const void*>& seen,
                                 absl::FunctionRef<void(ObjectId)> visit) const {
  if (seen.insert(current_.get()).second) {
    for (const auto& [end, mapping] : *current_) visit(mapping.object);
  }
  for (const Replaced& each : replaced_) visit(each.mapping.object);
}

}  // namespace memd

#include "decoders/spe/layout.h"

#include <algorithm>
#include <bitset>

#include "base/bits.h"

namespace memd::spe {

std::optional<Layout> Layout::Of(Bytes record) {
  if (record.size() > kMaxSize) return std::nullopt;
  Layout layout;
  layout.size_ = record.size();
  for (size_t offset = 0; offset < record.size();) {
    const Packet packet = ReadPacket(record.subspan(offset), /*position=*/0);
    if (packet.kind == Packet::Kind::kAlignment || packet.kind == Packet::Kind::kIncomplete) return std::nullopt;
    if (packet.EndsRecord() && offset + packet.size < record.size()) return std::nullopt;
    std::copy_n(&record[offset], packet.header_size, &layout.headers_[offset]);
    std::fill_n(&layout.header_mask_[offset], packet.header_size, 0xFF);
    if (packet.kind == Packet::Kind::kField) {
      layout.slots_[static_cast<size_t>(packet.field)] = {
          .mask = LowBits(8 * packet.value_size), .fill = 0, .offset = offset + packet.value_offset};
      layout.fields_ |= Bit(static_cast<int>(packet.field));
    }
    offset += packet.size;
  }
  return layout;
}

Layout Layout::OfParsedRecord() {
  static_assert(std::endian::native == std::endian::little, "Get() reads a Record's words as little-endian");
  Layout layout;
  for (size_t field = 0; field < kFieldCount; ++field) {
    layout.slots_[field] = {.mask = LowBits(64), .fill = 0, .offset = 8 * field};
  }
  return layout;
}

void LayoutSet::Learn(Bytes record) {
  if (count_ == kCapacity) {
    ++misses_while_full_;
    return;
  }
  const std::optional<Layout> layout = Layout::Of(record);
  if (!layout) return;
  common_size_ = count_ == 0 || common_size_ == layout->size() ? layout->size() : 0;
  layouts_[count_++] = *layout;
  for (size_t field = 0; field < kFieldCount; ++field) {
    if ((layout->fields() >> field & 1) == 0) continue;
    if (common_slots_[field] == Layout::Slot()) common_slots_[field] = layout->slot(field);
    if (common_slots_[field] != layout->slot(field)) scattered_fields_ |= Bit(static_cast<int>(field));
  }
  ChooseProbes();
}

void LayoutSet::ForgetIfStale() {
  // Enough misses to outweigh the cost of learning a full set again.
  constexpr size_t kPatience = 50'000;
  if (misses_while_full_ < kPatience) return;
  count_ = common_size_ = misses_while_full_ = 0;
  allowed_ = {};
  common_slots_.fill({});
  scattered_fields_ = 0;
}

// Greedily takes the offsets that separate the most pairs of layouts not yet separated.
void LayoutSet::ChooseProbes() {
  using Pairs = std::bitset<kCapacity * kCapacity>;
  std::array<Pairs, Layout::kMaxSize> separates;
  for (size_t a = 0; a < count_; ++a) {
    for (size_t b = 0; b < a; ++b) {
      for (size_t offset = 0; offset < layouts_[a].size(); ++offset) {
        separates[offset][a * kCapacity + b] = layouts_[a].DiffersAt(offset, layouts_[b]);
      }
    }
  }
  for (size_t probe = 0; probe < kProbes; ++probe) {
    const size_t offset = std::ranges::max_element(separates, {}, &Pairs::count) - separates.begin();
    if (probe == kProbes / 2) needs_all_probes_ = separates[offset].any();
    const Pairs remaining = ~separates[offset];
    for (Pairs& pairs : separates) pairs &= remaining;

    probe_offsets_[probe] = offset;
    for (size_t byte = 0; byte < 256; ++byte) {
      uint32_t allowed = 0;
      for (size_t i = 0; i < count_; ++i) allowed |= uint32_t{layouts_[i].Allows(offset, byte)} << i;
      allowed_[probe][byte] = allowed;
    }
  }
}

}  // namespace memd::spe

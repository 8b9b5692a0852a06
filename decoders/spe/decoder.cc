#include "decoders/spe/decoder.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/bits.h"
#include "base/hot.h"

namespace memd::spe {
namespace {

// An address packet has 56 bits of address, and a top byte that means something else.
constexpr int kTopByteShift = 56;
constexpr uint64_t kAddressBits = LowBits(kTopByteShift);

// A ring's bytes are in no cache, and a CPU's piece of them is too short for the hardware's prefetcher to get ahead.
constexpr size_t kPrefetchBytes = 1024;

// All ones or all zeros. Kernel and user samples alternate at random, which would defeat a branch.
constexpr uint64_t MaskIf(bool condition) { return -uint64_t{condition}; }

// The top byte says where the code ran. Linux's own addresses are those of non-secure EL1 and EL2.
uint64_t CodeAddress(uint64_t payload) {
  constexpr BitField kStateAndLevel{61, 3};
  constexpr uint64_t kNonSecureEl1 = 0b101, kNonSecureEl2 = 0b110;
  const bool kernel = kStateAndLevel.Get(payload) - kNonSecureEl1 <= kNonSecureEl2 - kNonSecureEl1;
  return (payload & kAddressBits) | (MaskIf(kernel) << kTopByteShift) | MaskIf(payload == kUnknown);
}

// The top byte is a tag.
uint64_t DataAddress(uint64_t payload) {
  constexpr BitField kKernelBits{52, 4};  // All set in a kernel address.
  return (payload & kAddressBits) | (MaskIf(kKernelBits.Get(payload) == LowBits(kKernelBits.bits)) << kTopByteShift);
}

uint64_t PhysicalAddress(uint64_t payload) { return (payload & kAddressBits) | MaskIf(payload == kUnknown); }

size_t LeadingPadding(Bytes bytes) {
  size_t size = 0;
  for (; size + sizeof(uint64_t) <= bytes.size(); size += sizeof(uint64_t)) {
    const auto word = Load<uint64_t>(&bytes[size], std::endian::little);
    if (word != 0) return size + std::countr_zero(word) / 8;
  }
  return size;
}

}  // namespace

MEMD_HOT void Decoder::Decode(const Format& format, Parser& stream, Bytes& bytes, SampleBatch& batch) {
  layouts_.ForgetIfStale();
  count_ = 0;
  has_parsed_ = false;
  std::ranges::copy_backward(bytes.last(std::min(bytes.size(), Layout::kReach)), tail_.begin() + Layout::kReach);
  while (count_ < found_.size() && !bytes.empty()) {
    if (path_ == Path::kTuned && stream.between_records()) {
      const size_t size_before = bytes.size();
      const size_t count_before = count_;
      layouts_.common_size() != 0 ? Recognize<true>(bytes) : Recognize<false>(bytes);
      if (bytes.size() < Layout::kReach) RecognizeTail(bytes);
      stream.Skip(size_before - bytes.size(), count_ > count_before);
    }
    if (count_ < found_.size()) Parse(stream, bytes);
  }
  Fill(format, batch);
}

// With a common size, the next record's address does not wait for this one's layout, and records overlap in the CPU.
template <bool kCommonSize>
void Decoder::Recognize(Bytes& bytes) {
  const size_t common_size = layouts_.common_size();
  Found* __restrict const found = found_.data();
  Bytes rest = bytes;
  size_t count = count_;
  while (count < found_.size() && rest.size() >= Layout::kReach) {
    if (rest[0] == 0) {
      rest = rest.subspan(LeadingPadding(rest));
      continue;
    }
    const Layout* layout = layouts_.Find(rest.data());
    if (layout == nullptr) break;
    __builtin_prefetch(rest.data() + kPrefetchBytes);
    fields_[count] = layout->fields();
    found[count++] = {rest.data(), layout};
    rest = rest.subspan(kCommonSize ? common_size : layout->size());
  }
  bytes = rest;
  count_ = count;
}

void Decoder::RecognizeTail(Bytes& bytes) {
  while (count_ < found_.size() && !bytes.empty()) {
    size_t size = 1;
    if (bytes[0] != 0) {
      const uint8_t* const copy = &tail_[Layout::kReach - bytes.size()];
      const Layout* layout = layouts_.Find(copy);
      if (layout == nullptr || layout->size() > bytes.size()) return;
      fields_[count_] = layout->fields();
      found_[count_++] = {copy, layout};
      size = layout->size();
    }
    bytes = bytes.subspan(size);
  }
}

void Decoder::Parse(Parser& stream, Bytes& bytes) {
  const bool is_new = path_ == Path::kTuned && stream.between_records();
  const Bytes before = bytes;
  Record& record = parsed_[count_];
  if (!stream.Next(bytes, record)) return;
  found_[count_++] = {reinterpret_cast<const uint8_t*>(&record), &parsed_layout_};
  has_parsed_ = true;
  ++parsed_records_;
  if (is_new) layouts_.Learn(before.first(before.size() - bytes.size()));
}

// Values are fetched one by one, and then converted and taken a vector at a time.
template <typename Take>
void Decoder::ForEachValue(Field field, Take take) const {
  const size_t count = count_;
  std::array<uint64_t, SampleBatch::kCapacity> values;
  const Layout::Slot* const common = has_parsed_ ? nullptr : layouts_.CommonSlot(field);
  if (common == nullptr) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) values[i] = found_[i][field];
    for (size_t i = 0; i < count; ++i) take(i, values[i]);
    return;
  }
  const Layout::Slot slot = *common;
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) values[i] = Load<uint64_t>(found_[i].bytes + slot.offset, std::endian::little);
  const uint64_t* __restrict const fields = fields_.data();
  for (size_t i = 0; i < count; ++i)
    take(i, (values[i] & slot.mask) | ((fields[i] >> static_cast<int>(field) & 1) - 1));
}

MEMD_HOT void Decoder::Fill(const Format& format, SampleBatch& batch) {
  batch.set_size(count_);
  // The key of a class has the events in its low half, and then the operation and the source in 16 bits each.
  // An operation's header has bits to spare for the core, and the top one keeps the key from being all ones.
  const Core core = format.core;
  const uint64_t core_key = (0x80 | static_cast<uint64_t>(core.table) << 3 | uint64_t{core.reports_snoops} << 2) << 32;
  uint64_t* __restrict const keys = batch[Column::kAccess];
  ForEachValue(Field::kEvents, [keys](size_t i, uint64_t events) { keys[i] = static_cast<uint32_t>(events); });
  ForEachValue(Field::kOperation, [keys](size_t i, uint64_t operation) { keys[i] |= (operation & 0xFFFF) << 32; });
  ForEachValue(Field::kSource, [keys](size_t i, uint64_t source) { keys[i] |= source << 48; });
  for (uint64_t& key : std::span(keys, count_)) {
    key = accesses_.Get(key ^ core_key, [&] { return Classify(core, std::bit_cast<Facts>(key)).Pack(); });
  }
  std::fill_n(batch[Column::kPeriod], count_, format.period);
  const auto fill = [&](Column column, Field field, auto convert) {
    ForEachValue(field, [values = batch[column], convert](size_t i, uint64_t value) { values[i] = convert(value); });
  };
  const auto fill_if_wanted = [&](Column column, Field field, auto convert) {
    if (batch.Wants(column)) fill(column, field, convert);
  };
  fill(Column::kLatency, Field::kTotalLatency, std::identity());
  const auto time_of = [clock = format.clock.value_or(TimeConversion())](uint64_t ticks) {
    return clock.Nanoseconds(ticks) | MaskIf(ticks == kUnknown);
  };
  if (!format.clock) {
    std::fill_n(batch[Column::kTime], count_, kUnknown);
  } else if (batch.Wants(Column::kTime)) {
    fill(Column::kTime, Field::kTimestamp, time_of);
  } else if (count_ > 0) {
    std::fill_n(batch[Column::kTime], count_, time_of(found_[count_ - 1][Field::kTimestamp]));
    batch[Column::kTime][0] = time_of(found_[0][Field::kTimestamp]);
  }
  fill_if_wanted(Column::kIp, Field::kPc, [](uint64_t value) { return CodeAddress(value); });
  fill_if_wanted(Column::kTarget, Field::kTarget, [](uint64_t value) { return CodeAddress(value); });
  fill_if_wanted(Column::kAddress, Field::kAddress, [](uint64_t value) { return DataAddress(value); });
  fill_if_wanted(Column::kPhysical, Field::kPhysical, [](uint64_t value) { return PhysicalAddress(value); });
  fill_if_wanted(Column::kTid, Field::kContext,
                 [hidden = MaskIf(!format.trusts_context)](uint64_t tid) { return tid | hidden; });
  fill_if_wanted(Column::kIssueLatency, Field::kIssueLatency, std::identity());
  fill_if_wanted(Column::kTranslationLatency, Field::kTranslationLatency, std::identity());
  fill_if_wanted(Column::kRawSource, Field::kSource, std::identity());
  for (const Column column : {Column::kCpu, Column::kPid, Column::kPageSize, Column::kRetireLatency, Column::kHazard}) {
    if (batch.Wants(column)) std::fill_n(batch[column], count_, column == Column::kHazard ? 0 : kUnknown);
  }
}

}  // namespace memd::spe

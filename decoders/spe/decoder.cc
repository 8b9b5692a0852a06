#include "decoders/spe/decoder.h"

#include <algorithm>
#include <bit>

#include "decoders/bits.h"

namespace memd::spe {
namespace {

constexpr uint64_t kAddressBits = LowBits(56);

// All ones or all zeros. Kernel and user samples alternate at random, which would defeat a branch.
constexpr uint64_t MaskIf(bool condition) { return -uint64_t{condition}; }

// The top byte says where the code ran. Linux's own addresses are those of non-secure EL1 and EL2.
uint64_t CodeAddress(uint64_t payload) {
  constexpr uint64_t kNonSecureEl1 = 0b101;
  const bool kernel = (payload >> 61) - kNonSecureEl1 < 2;
  return (payload & kAddressBits) | (MaskIf(kernel) << 56) | MaskIf(payload == kUnknown);
}

// The top byte is a tag.
uint64_t DataAddress(uint64_t payload) {
  constexpr BitField kKernelBits{52, 4};
  return (payload & kAddressBits) | (MaskIf(kKernelBits.Get(payload) == 0xF) << 56);
}

uint64_t PhysicalAddress(uint64_t payload) { return (payload & kAddressBits) | MaskIf(payload == kUnknown); }

size_t LeadingPadding(Bytes bytes) {
  size_t size = 0;
  for (; size + 8 <= bytes.size(); size += 8) {
    const auto word = Load<uint64_t>(&bytes[size], std::endian::little);
    if (word != 0) return size + std::countr_zero(word) / 8;
  }
  return size;
}

}  // namespace

void Decoder::Decode(const Format& format, Parser& stream, Bytes& bytes, SampleBatch& batch) {
  layouts_.ForgetIfStale();
  count_ = 0;
  while (count_ < found_.size() && !bytes.empty()) {
    if (path_ == Path::kTuned && stream.between_records()) {
      const size_t size_before = bytes.size();
      const size_t count_before = count_;
      layouts_.common_size() != 0 ? Recognize<true>(bytes) : Recognize<false>(bytes);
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
  Bytes rest = bytes;
  size_t count = count_;
  while (count < found_.size() && rest.size() >= Layout::kReach) {
    if (rest[0] == 0) {
      rest = rest.subspan(LeadingPadding(rest));
      continue;
    }
    const Layout* layout = layouts_.Find(rest.data());
    if (layout == nullptr) break;
    found_[count++] = {rest.data(), layout};
    rest = rest.subspan(kCommonSize ? common_size : layout->size());
  }
  bytes = rest;
  count_ = count;
}

void Decoder::Parse(Parser& stream, Bytes& bytes) {
  // Near the end of the bytes, Recognize() has not looked, so the layout may be a known one.
  const bool is_new = path_ == Path::kTuned && stream.between_records() && bytes.size() >= Layout::kReach;
  const Bytes before = bytes;
  Record& record = parsed_[count_];
  if (!stream.Next(bytes, record)) return;
  found_[count_++] = {reinterpret_cast<const uint8_t*>(&record), &parsed_layout_};
  ++parsed_records_;
  if (is_new) layouts_.Learn(before.first(before.size() - bytes.size()));
}

template <typename Value>
void Decoder::FillColumn(uint64_t* column, Value value) const {
  const size_t count = count_;
  for (size_t i = 0; i < count; ++i) column[i] = value(found_[i]);
}

void Decoder::Fill(const Format& format, SampleBatch& batch) {
  batch.set_size(count_);
  // An operation's header has bits to spare for the core, and the top one keeps the key from being all ones.
  const Core core = format.core;
  const uint64_t core_key = (0x80 | static_cast<uint64_t>(core.table) << 3 | uint64_t{core.reports_snoops} << 2) << 32;
  FillColumn(batch[Column::kAccess], [&, core_key](Found record) {
    const Facts facts{static_cast<uint32_t>(record[Field::kEvents]), static_cast<uint16_t>(record[Field::kOperation]),
                      static_cast<uint16_t>(record[Field::kSource])};
    return accesses_.Get(std::bit_cast<uint64_t>(facts) ^ core_key, [&] { return Classify(core, facts).Pack(); });
  });
  FillColumn(batch[Column::kLatency], [](Found record) { return record[Field::kTotalLatency]; });
  std::fill_n(batch[Column::kPeriod], count_, format.period);
  const auto time_of = [clock = format.clock.value_or(TimeConversion())](Found record) {
    const uint64_t ticks = record[Field::kTimestamp];
    return ticks == kUnknown ? kUnknown : clock.Nanoseconds(ticks);
  };
  if (!format.clock) {
    std::fill_n(batch[Column::kTime], count_, kUnknown);
  } else if (batch.Wants(Column::kTime)) {
    FillColumn(batch[Column::kTime], time_of);
  } else if (count_ > 0) {
    std::fill_n(batch[Column::kTime], count_, time_of(found_[count_ - 1]));
    batch[Column::kTime][0] = time_of(found_[0]);
  }

  const auto fill_if_wanted = [&](Column column, auto value) {
    if (batch.Wants(column)) FillColumn(batch[column], value);
  };
  fill_if_wanted(Column::kTid,
                 [hidden = MaskIf(!format.trusts_context)](Found record) { return record[Field::kContext] | hidden; });
  fill_if_wanted(Column::kIp, [](Found record) { return CodeAddress(record[Field::kPc]); });
  fill_if_wanted(Column::kTarget, [](Found record) { return CodeAddress(record[Field::kTarget]); });
  fill_if_wanted(Column::kAddress, [](Found record) { return DataAddress(record[Field::kAddress]); });
  fill_if_wanted(Column::kPhysical, [](Found record) { return PhysicalAddress(record[Field::kPhysical]); });
  fill_if_wanted(Column::kIssueLatency, [](Found record) { return record[Field::kIssueLatency]; });
  fill_if_wanted(Column::kTranslationLatency, [](Found record) { return record[Field::kTranslationLatency]; });
  fill_if_wanted(Column::kRawSource, [](Found record) { return record[Field::kSource]; });
  for (const Column column : {Column::kCpu, Column::kPid, Column::kPageSize, Column::kRetireLatency, Column::kHazard}) {
    if (batch.Wants(column)) std::fill_n(batch[column], count_, column == Column::kHazard ? 0 : kUnknown);
  }
}

}  // namespace memd::spe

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

// Every bit that Classify() reads. One more bit than a field can have tells whether it is absent.
uint64_t AccessKey(uint64_t core, uint64_t operation, uint64_t events, uint64_t source) {
  constexpr BitField kEvents{0, 26}, kNoEvents{26, 1}, kOperation{27, 9}, kSource{36, 17}, kCore{53, 8};
  return kEvents.Put(events) | kNoEvents.Put(events >> 63) | kOperation.Put(operation) | kSource.Put(source) |
         kCore.Put(core);
}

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
  const Core core = format.core;
  const uint64_t core_key = static_cast<uint64_t>(core.table) << 1 | uint64_t{core.reports_snoops};
  FillColumn(batch[Column::kAccess], [&](Found record) {
    const uint64_t operation = record[Field::kOperation];
    const uint64_t events = record[Field::kEvents];
    const uint64_t source = record[Field::kSource];
    return accesses_.Get(AccessKey(core_key, operation, events, source),
                         [&] { return Classify(core, operation, events, source).Pack(); });
  });
  FillColumn(batch[Column::kLatency], [](Found record) { return record[Field::kTotalLatency]; });
  std::fill_n(batch[Column::kPeriod], count_, format.period);
  if (format.clock) {
    FillColumn(batch[Column::kTime], [clock = *format.clock](Found record) {
      const uint64_t ticks = record[Field::kTimestamp];
      return ticks == kUnknown ? kUnknown : clock.Nanoseconds(ticks);
    });
  } else {
    std::fill_n(batch[Column::kTime], count_, kUnknown);
  }

  const auto fill_if_wanted = [&](Column column, auto value) {
    if (batch.Wants(column)) FillColumn(batch[column], value);
  };
  fill_if_wanted(Column::kTid, [](Found record) { return record[Field::kContext]; });
  fill_if_wanted(Column::kIp, [](Found record) { return CodeAddress(record[Field::kPc]); });
  fill_if_wanted(Column::kTarget, [](Found record) { return CodeAddress(record[Field::kTarget]); });
  fill_if_wanted(Column::kAddress, [](Found record) { return DataAddress(record[Field::kAddress]); });
  fill_if_wanted(Column::kPhysical, [](Found record) { return PhysicalAddress(record[Field::kPhysical]); });
  fill_if_wanted(Column::kIssueLatency, [](Found record) { return record[Field::kIssueLatency]; });
  fill_if_wanted(Column::kTranslationLatency, [](Found record) { return record[Field::kTranslationLatency]; });
  fill_if_wanted(Column::kRawSource, [](Found record) { return record[Field::kSource]; });
  for (const Column column : {Column::kCpu, Column::kPid, Column::kPageSize}) {
    if (batch.Wants(column)) std::fill_n(batch[column], count_, kUnknown);
  }
}

}  // namespace memd::spe

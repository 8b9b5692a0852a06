#include "decoders/perf/event_set.h"

#include "base/bits.h"

namespace memd::perf {
namespace {

std::optional<Op> OpOfEvent(const Attr& attr, Vendor vendor) {
  if (attr.type == kSoftwarePmu) {
    const bool fault = attr.config == software::kPageFaults || attr.config == software::kMinorFaults ||
                       attr.config == software::kMajorFaults;
    return fault ? Op::kFault : Op::kOther;
  }
  // Some kernels label the stores of Intel's E-cores as loads. Event and unit mask are the same on every model.
  if (vendor != Vendor::kIntel || !attr.Samples(sample::kDataSrc | sample::kAddr)) return std::nullopt;
  switch (attr.config & LowBits(16)) {
    case 0x01CD:
    case 0x05D0:
      return Op::kLoad;
    case 0x02CD:
    case 0x06D0:
    case 0x82D0:
      return Op::kStore;
    default:
      return std::nullopt;
  }
}

}  // namespace

void EventSet::Add(const Attr& attr, std::span<const uint64_t> ids, std::optional<Op> op) {
  const Event& event =
      events_.emplace_back(Event{attr, SampleLayout(attr), op ? op : OpOfEvent(attr, processor_.vendor)});
  constexpr size_t kLowIds = 4096;
  if (!ids.empty()) by_low_bits_.resize(kLowIds);
  for (const uint64_t id : ids) by_low_bits_[id % kLowIds] = {id, by_id_[id] = &event};
  if (events_.size() > 1) id_offset_ = events_.front().layout.id_offset();
}

void EventSet::SetProcessor(const Processor& processor) {
  processor_ = processor;
  for (Event& event : events_) {
    if (!event.op) event.op = OpOfEvent(event.attr, processor.vendor);
  }
}

std::optional<Trailer> EventSet::ReadTrailer(Bytes body) const {
  if (events_.empty() || !events_.front().attr.Has(flag::kSampleIdAll)) return Trailer{};
  // Events can differ in their trailers only if each ends in the event's id.
  const Event* event = nullptr;
  if (events_.front().attr.Samples(sample::kIdentifier) && body.size() >= 8) {
    event = WithId(Load<uint64_t>(body.last(8).data(), order_));
  }
  const Attr& attr = (event == nullptr ? events_.front() : *event).attr;

  constexpr uint64_t kFields =
      sample::kTid | sample::kTime | sample::kId | sample::kStreamId | sample::kCpu | sample::kIdentifier;
  Trailer trailer{.size = size_t{8} * std::popcount(attr.sample_type & kFields)};
  if (trailer.size > body.size()) return std::nullopt;
  ByteReader in(body.last(trailer.size), order_);
  if (attr.Samples(sample::kTid)) {
    trailer.pid = in.U32();
    trailer.tid = in.U32();
  }
  if (attr.Samples(sample::kTime)) trailer.time_ns = in.U64();
  in.Take(std::popcount(attr.sample_type & (sample::kId | sample::kStreamId)), 8);
  if (attr.Samples(sample::kCpu)) trailer.cpu = in.U32();
  return trailer;
}

uint64_t EventSet::TimeOfSample(Bytes body) const {
  const Event* event = OfSample(body);
  SampleFields fields{};
  return event != nullptr && event->layout.Read(body, order_, fields) ? fields.time_ns : kUnknown;
}

}  // namespace memd::perf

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
  constexpr BitField kEventAndUnitMask{0, 16};
  constexpr uint64_t kLoadLatency = 0x01CD, kStoreSample = 0x02CD, kAllStores = 0x82D0;
  constexpr uint64_t kECoreLoadLatency = 0x05D0, kECoreStoreLatency = 0x06D0;
  switch (kEventAndUnitMask.Get(attr.config)) {
    case kLoadLatency:
    case kECoreLoadLatency:
      return Op::kLoad;
    case kStoreSample:
    case kECoreStoreLatency:
    case kAllStores:
      return Op::kStore;
    default:
      return std::nullopt;
  }
}

// Whether `wide` samples every fault that `narrow` does. Two events of one kind may be for different cgroups, which a
// recording does not tell, and so both count.
bool CoversFaults(const Attr& wide, const Attr& narrow) {
  constexpr uint64_t kExcludedModes = Bit(4) | Bit(5);  // exclude_user and exclude_kernel.
  return wide.config == software::kPageFaults && narrow.config != wide.config &&
         (wide.flags & kExcludedModes & ~narrow.flags) == 0;
}

// One fault must not count twice, as it would with both page-faults and minor-faults. `added` is among `events`.
void KeepOneEventPerFault(Event& added, std::deque<Event>& events) {
  for (Event& other : events) {
    if (&other == &added || added.op != Op::kFault || other.op != Op::kFault) continue;
    if (CoversFaults(other.attr, added.attr)) {
      added.op = Op::kOther;
    } else if (CoversFaults(added.attr, other.attr)) {
      other.op = Op::kOther;
    }
  }
}

}  // namespace

void EventSet::Add(const Attr& attr, std::span<const uint64_t> ids, std::optional<Op> op) {
  Event& event = events_.emplace_back(Event{attr, SampleLayout(attr), op ? op : OpOfEvent(attr, processor_.vendor)});
  KeepOneEventPerFault(event, events_);
  constexpr size_t kLowIds = 4096;  // Enough for 16 events on each of 256 CPUs.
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
  if (events_.front().attr.Samples(sample::kIdentifier) && body.size() >= sizeof(uint64_t)) {
    event = WithId(Load<uint64_t>(body.last(sizeof(uint64_t)).data(), order_));
  }
  const Attr& attr = (event == nullptr ? events_.front() : *event).attr;

  constexpr uint64_t kFields =
      sample::kTid | sample::kTime | sample::kId | sample::kStreamId | sample::kCpu | sample::kIdentifier;
  Trailer trailer{.size = sizeof(uint64_t) * std::popcount(attr.sample_type & kFields)};
  if (trailer.size > body.size()) return std::nullopt;
  ByteReader in(body.last(trailer.size), order_);
  if (attr.Samples(sample::kTid)) {
    trailer.pid = in.U32();
    trailer.tid = in.U32();
  }
  if (attr.Samples(sample::kTime)) trailer.time_ns = in.U64();
  in.Take(std::popcount(attr.sample_type & (sample::kId | sample::kStreamId)), sizeof(uint64_t));
  if (attr.Samples(sample::kCpu)) trailer.cpu = in.U32();
  return trailer;
}

uint64_t EventSet::TimeOfSample(Bytes body) const {
  const Event* event = OfSample(body);
  SampleFields fields{};
  return event != nullptr && event->layout.Read(body, order_, fields) ? fields.time_ns : kUnknown;
}

}  // namespace memd::perf

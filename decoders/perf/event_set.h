// The events that write into a set of rings or a recording, and which of them wrote a given record.

#pragma once

#include <bit>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "decoders/access.h"
#include "decoders/perf/attr.h"
#include "decoders/perf/processor.h"
#include "decoders/perf/record.h"
#include "decoders/perf/sample_layout.h"

namespace memd::perf {

struct Event {
  Attr attr;
  SampleLayout layout;
  // What all its samples are, where the event itself says so. This overrules data_src.
  std::optional<Op> op;
};

// The fields that sample_id_all adds to records other than samples; kUnknown where the event has none.
struct Trailer {
  uint64_t pid = kUnknown;
  uint64_t tid = kUnknown;
  uint64_t time_ns = kUnknown;
  uint64_t cpu = kUnknown;
  size_t size = 0;
};

class EventSet {
 public:
  explicit EventSet(std::endian order = std::endian::native) : order_(order) {}

  // Without `op`, the event's encoding may say what it is.
  void Add(const Attr& attr, std::span<const uint64_t> ids, std::optional<Op> op = std::nullopt);
  void SetProcessor(const Processor& processor);
  void SetIbsPmu(uint32_t type) { ibs_pmu_ = type; }
  bool IsIbs(const Event& event) const { return event.attr.type == ibs_pmu_; }

  // Null if the sample names no event of the set.
  const Event* OfSample(Bytes body) const {
    if (!id_offset_) return events_.empty() ? nullptr : &events_.front();
    return *id_offset_ + sizeof(uint64_t) <= body.size() ? WithId(Load<uint64_t>(&body[*id_offset_], order_)) : nullptr;
  }

  // The trailer of a kernel record other than a sample, unless the record is too short for it.
  std::optional<Trailer> ReadTrailer(Bytes body) const;

  // A sample's time, or kUnknown.
  uint64_t TimeOfSample(Bytes body) const;

  const std::deque<Event>& events() const { return events_; }
  const Processor& processor() const { return processor_; }
  std::endian order() const { return order_; }

 private:
  // The records that perf makes up at the start of a recording have id 0, and the first event's layout.
  const Event* WithId(uint64_t id) const {
    if (const auto& [own_id, event] = by_low_bits_[id & (by_low_bits_.size() - 1)]; own_id == id && event != nullptr)
      return event;
    const auto found = by_id_.find(id);
    if (found != by_id_.end()) return found->second;
    return id == 0 ? &events_.front() : nullptr;
  }

  std::endian order_;
  Processor processor_;
  std::optional<uint32_t> ibs_pmu_;
  std::deque<Event> events_;
  absl::flat_hash_map<uint64_t, const Event*> by_id_;
  // The kernel counts ids up, so this has nearly all of them, without a hash.
  std::vector<std::pair<uint64_t, const Event*>> by_low_bits_{1};
  std::optional<size_t> id_offset_;  // If there are several events. perf requires it to be the same for all.
};

}  // namespace memd::perf

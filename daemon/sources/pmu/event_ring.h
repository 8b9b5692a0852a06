// One open event on one CPU, with its rings mapped.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "daemon/kernel/event_io.h"
#include "daemon/kernel/opener.h"
#include "daemon/sources/pmu/negotiate.h"
#include "decoders/perf/record.h"
#include "decoders/perf/ring.h"

namespace memd {

// The real kernel, or a fake.
struct Kernel {
  Opener& opener;
  EventIo& io;
};

class EventRing {
 public:
  static constexpr size_t kLeastBytes = 16 << 10;  // The record of a mapping with a long path must fit.

  // The event starts disabled. With `is_trace`, `bytes` is the size of its AUX ring, and its ring of records is a page.
  // If there is too little locked memory, it makes do with less.
  static absl::StatusOr<std::unique_ptr<EventRing>> Open(Kernel kernel, EventPlan plan, uint32_t cpu, size_t bytes,
                                                         bool is_trace);

  // For an event that is open already.
  static absl::StatusOr<std::unique_ptr<EventRing>> Map(EventIo& io, OpenEvent fds, size_t record_bytes);

  const OpenEvent& fds() const { return fds_; }
  perf::ControlPage& control() const { return *reinterpret_cast<perf::ControlPage*>(memory_.bytes().data()); }
  perf::Ring& records() { return records_; }
  // Gives `take` the records that have been written since the last call. They stay in the ring until it is released.
  template <typename Take>
  void ForEachRecord(Take take) {
    for (Bytes bytes : records_.TakeRecords()) {
      while (std::optional<perf::Record> record = perf::TakeRecord(bytes, std::endian::native)) {
        // memd never asks for build ids. If another profiler does, Linux 5.12 to 6.12 set the flag in memd's records
        // too.
        if (record->type == perf::RecordType::kMmap2) record->misc &= ~perf::misc::kMmapBuildId;
        take(*record);
      }
    }
  }
  // Null unless it is a trace.
  perf::Ring* trace() { return trace_ ? &*trace_ : nullptr; }

 private:
  EventRing(OpenEvent fds, Mapped memory, size_t page_bytes);

  static absl::StatusOr<std::unique_ptr<EventRing>> OpenExactly(Kernel kernel, EventPlan& plan, uint32_t cpu,
                                                                size_t bytes, bool is_trace);

  // An exclusive PMU is free only when the descriptors and both mappings are gone.
  OpenEvent fds_;
  Mapped memory_;
  std::optional<Mapped> trace_memory_;
  perf::Ring records_;
  std::optional<perf::Ring> trace_;
};

}  // namespace memd

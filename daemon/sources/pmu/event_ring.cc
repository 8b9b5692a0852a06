#include "daemon/sources/pmu/event_ring.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/match.h"
#include "base/status_macros.h"

namespace memd {

EventRing::EventRing(OpenEvent fds, Mapped memory, size_t page_bytes)
    : fds_(std::move(fds)),
      memory_(std::move(memory)),
      records_(control().data_head, control().data_tail, memory_.bytes().subspan(page_bytes)) {}

absl::StatusOr<std::unique_ptr<EventRing>> EventRing::Open(Kernel kernel, EventPlan plan, uint32_t cpu, size_t bytes,
                                                           bool is_trace) {
  const size_t least_bytes = std::max(kernel.io.page_bytes() * (is_trace ? 2 : 1), kLeastBytes);
  for (bytes = std::max(bytes, least_bytes);; bytes /= 2) {
    absl::StatusOr<std::unique_ptr<EventRing>> ring = OpenExactly(kernel, plan, cpu, bytes, is_trace);
    const int error = ErrnoOf(ring.status());
    const bool too_large =
        (error == EPERM || error == ENOMEM) && absl::StartsWith(ring.status().message(), kMappingRing);
    if (!too_large || bytes == least_bytes) return ring;
  }
}

absl::StatusOr<std::unique_ptr<EventRing>> EventRing::Map(EventIo& io, OpenEvent fds, size_t record_bytes) {
  ASSIGN_OR_RETURN(Mapped memory, io.Map(fds.event, 0, io.page_bytes() + record_bytes));
  return std::unique_ptr<EventRing>(new EventRing(std::move(fds), std::move(memory), io.page_bytes()));
}

absl::StatusOr<std::unique_ptr<EventRing>> EventRing::OpenExactly(Kernel kernel, EventPlan& plan, uint32_t cpu,
                                                                  size_t bytes, bool is_trace) {
  const size_t page_bytes = kernel.io.page_bytes();
  const size_t record_bytes = is_trace ? page_bytes : bytes;
  // The reader is woken when the ring is a third full, so it has twice as long again to come.
  plan.attr.flags |= perf::flag::kWatermark;
  if (plan.attr.wakeup_bytes == 0) plan.attr.wakeup_bytes = static_cast<uint32_t>(record_bytes / 3);
  plan.attr.aux_wakeup_bytes = is_trace ? static_cast<uint32_t>(bytes / 2) : 0;

  ASSIGN_OR_RETURN(OpenEvent fds, memd::Open(kernel.opener, plan, cpu));
  ASSIGN_OR_RETURN(std::unique_ptr<EventRing> ring, Map(kernel.io, std::move(fds), record_bytes));
  if (!is_trace) return ring;

  perf::ControlPage& control = ring->control();
  control.aux_offset = page_bytes + record_bytes;
  control.aux_size = bytes;
  ASSIGN_OR_RETURN(Mapped trace, kernel.io.Map(ring->fds_.event, control.aux_offset, bytes));
  ring->trace_.emplace(control.aux_head, control.aux_tail, ring->trace_memory_.emplace(std::move(trace)).bytes());
  return ring;
}

}  // namespace memd

#include "daemon/sources/live/listener.h"

#include <cerrno>
#include <utility>

#include "base/status_macros.h"

namespace memd {

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(Kernel kernel, const EventPlan& plan, uint32_t cpu,
                                                         size_t ring_bytes) {
  ASSIGN_OR_RETURN(std::unique_ptr<EventRing> ring, EventRing::Open(kernel, plan, cpu, ring_bytes, /*is_trace=*/false));
  RETURN_IF_ERROR(kernel.io.SetEnabled(ring->fds().event, true));
  std::unique_ptr<Listener> listener(new Listener(kernel, cpu, std::move(ring)));
  listener->events_.Add(plan.attr, {});
  return listener;
}

absl::Status Listener::HearSwitches(bool on) {
  if (!on) switches_ = {};
  if (!on || switches_.valid()) return absl::OkStatus();
  ASSIGN_OR_RETURN(Fd event, kernel_.opener.OpenEvent(SwitchEvent(), cpu_, nullptr));
  switches_ = std::move(event);
  return kernel_.io.SetOutput(switches_, ring_->fds().event);
}

// An event that died after the last check has still been enabled for a while since. A second read shows whether that
// goes on, unless records have shown that the CPU is awake, in which case the next check settles it.
absl::Status Listener::CheckAlive() {
  for (int reads = std::exchange(has_drained_, false) ? 1 : 2; reads > 0; --reads) {
    ASSIGN_OR_RETURN(const EventCounts counts, kernel_.io.Read(ring_->fds().event));
    const EventCounts before = std::exchange(counts_, counts);
    losses_.AddFromCounter(counts_.lost - before.lost);
    if (counts_.enabled_ns == before.enabled_ns) return ErrnoStatus(ENODEV, "the CPU was offline");
  }
  return absl::OkStatus();
}

uint64_t Listener::Drain(absl::FunctionRef<void(perf::SideBand)> take) {
  return Drain([](const perf::Record&, const perf::EventSet&) { return false; }, take);
}

uint64_t Listener::Drain(Interceptor intercept, absl::FunctionRef<void(perf::SideBand)> take) {
  v1::Ledger unused;
  uint64_t malformed = 0;
  ring_->ForEachRecord([&](const perf::Record& record) {
    has_drained_ = true;
    if (intercept(record, events_)) return;
    std::optional<perf::SideBand> parsed = perf::ParseSideBand(record, events_);
    if (!parsed) {
      ++malformed;
    } else if (const auto* loss = std::get_if<perf::Loss>(&parsed->what)) {
      losses_.Add(*loss, unused);
    } else if (!std::holds_alternative<std::monostate>(parsed->what)) {
      take(*std::move(parsed));
    }
  });
  ring_->records().Release();
  return losses_.Take() + malformed;
}

}  // namespace memd

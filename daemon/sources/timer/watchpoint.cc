#include "daemon/sources/timer/watchpoint.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/status_macros.h"

namespace memd {
namespace {

constexpr size_t kMostSlots = 16;           // arm64's limit. x86 has 4, and POWER 1 or 2.
constexpr uint64_t kUsualHitNs = 12'000;    // In a guest, for when it cannot be measured.
constexpr uint64_t kResolutionPerHit = 20;  // The cost of a hit varies by about one part in this many.
// Arming, disarming and the first hit run with cold caches, and together take about as long as this many later hits.
constexpr uint64_t kFixedCostInHits = 12;

uint64_t Minus(uint64_t a, uint64_t b) { return a - std::min(a, b); }

// The median time between the hits of a loop that does nothing but write.
uint64_t MeasureHit(Inspector& inspector, EventIo& io) {
  volatile uint64_t word = 0;
  absl::StatusOr<Watchpoint> watchpoint = Watchpoint::Open(inspector, io, gettid(), reinterpret_cast<uintptr_t>(&word));
  if (!watchpoint.ok()) return kUsualHitNs;
  for (uint32_t i = 0; i < kMaxHits; ++i) word = i;
  const std::vector<RegisterSample> hits = watchpoint->Disarm().value_or(Burst()).hits;
  if (hits.size() < kMaxHits) return kUsualHitNs;
  std::vector<uint64_t> gaps;
  for (size_t i = 1; i < hits.size(); ++i) gaps.push_back(hits[i].sample.time_ns - hits[i - 1].sample.time_ns);
  std::ranges::sort(gaps);
  return std::max(gaps[gaps.size() / 2], kResolutionPerHit);
}

}  // namespace

double WriteRate(const Burst& burst, std::span<const Burst> others, uint64_t hit_ns) {
  const auto hits_until = [&](uint64_t time_ns) {
    uint64_t count = 0;
    for (const Burst& each : others)
      count += std::ranges::count_if(each.hits, [&](const auto& hit) { return hit.sample.time_ns <= time_ns; });
    return count;
  };
  const uint64_t hits = burst.hits.size();
  if (hits < kMaxHits) {
    const uint64_t own_ns = Minus(burst.running_ns, hits_until(kUnknown) * hit_ns);
    return static_cast<double>(hits) / static_cast<double>(std::max(own_ns, hit_ns));
  }
  // A hot word reaches the cap in less time than the fixed costs vary by. So those are left out generously, and the
  // time from the second hit to the last is measured on its own.
  const uint64_t from_ns = burst.hits[1].sample.time_ns, to_ns = burst.hits.back().sample.time_ns;
  const uint64_t span_ns = std::min(Minus(to_ns, from_ns), burst.running_ns);
  const uint64_t hits_before = hits_until(from_ns), hits_within = Minus(hits_until(to_ns), hits_before);
  const uint64_t lead_ns = Minus(burst.running_ns - span_ns, (kFixedCostInHits + hits_before) * hit_ns);
  const uint64_t own_ns = std::max(Minus(span_ns, hits_within * hit_ns), (hits - 2) * hit_ns / kResolutionPerHit);
  // The burst ends on a hit, so counting that hit too would overstate the rate.
  return static_cast<double>(hits - 1) / static_cast<double>(lead_ns + own_ns);
}

absl::StatusOr<Watchpoint> Watchpoint::Open(Inspector& inspector, EventIo& io, uint32_t tid, uint64_t address) {
  OpenEvent open;
  ASSIGN_OR_RETURN(open.event, inspector.OpenWatchpoint(WatchpointEvent(address), tid));
  ASSIGN_OR_RETURN(std::unique_ptr<EventRing> ring, EventRing::Map(io, std::move(open), io.page_bytes()));
  RETURN_IF_ERROR(io.EnableFor(ring->fds().event, kMaxHits));
  return Watchpoint(io, std::move(ring));
}

absl::StatusOr<Burst> Watchpoint::Disarm() {
  RETURN_IF_ERROR(io_->SetEnabled(ring_->fds().event, false));
  ASSIGN_OR_RETURN(const EventCounts counts, io_->Read(ring_->fds().event));
  Burst burst{.running_ns = counts.running_ns - std::exchange(counts_, counts).running_ns, .hits = {}};
  ring_->ForEachRecord([&](const perf::Record& record) {
    if (record.type != perf::RecordType::kSample) return;
    if (const auto hit = RegisterSample::Parse(record, WatchpointEvent(0))) burst.hits.push_back(*hit);
  });
  return burst;
}

absl::Status Watchpoint::Rearm(uint64_t address) {
  if (counts_.value != 0) return absl::FailedPreconditionError("the watchpoint has been hit");
  perf::Attr attr = WatchpointEvent(address);
  attr.flags &= ~perf::flag::kDisabled;
  return io_->MoveWatchpoint(ring_->fds().event, attr);
}

WatchpointSupport WatchpointSupport::Probe(Inspector& inspector, EventIo& io) {
  const uint64_t word = 0;
  std::vector<Fd> taken;
  while (taken.size() < kMostSlots) {
    absl::StatusOr<Fd> event = inspector.OpenWatchpoint(WatchpointEvent(reinterpret_cast<uintptr_t>(&word)), gettid());
    if (!event.ok()) break;
    taken.push_back(*std::move(event));
  }
  const auto slots = static_cast<uint32_t>(taken.size() / 2);
  taken.clear();
  return {slots, slots == 0 ? kUsualHitNs : MeasureHit(inspector, io)};
}

}  // namespace memd

// Where samples come from: rings, a recording or its replay. The pipeline cannot tell which.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/byte_reader.h"
#include "base/input.h"
#include "daemon/sources/feedback.h"
#include "decoders/perf/event_set.h"
#include "decoders/perf/side_band.h"
#include "decoders/resolved_sample.h"
#include "decoders/spe/decoder.h"
#include "decoders/topology.h"
#include "proto/memd.pb.h"

namespace memd {

// Bytes that hold samples.
struct Chunk {
  // Chunks of one stream are decoded in order, by one thread.
  uint32_t stream = 0;
  // Whole perf records, any piece of an SPE trace, or an array of ResolvedSample.
  std::variant<const perf::EventSet*, spe::Format, ResolvedSamples> format;

  // The bytes are in memory or, if `file` is set, are read from it when their turn comes.
  const uint8_t* memory = nullptr;
  Input* file = nullptr;
  uint64_t file_offset = 0;
  size_t size = 0;

  // For SPE: where in the trace this lies, and whether the hardware stopped in the middle of its last record.
  uint64_t position = 0;
  bool cut_off = false;

  // For samples that do not say. `tid` applies only where there is no CPU to follow.
  uint64_t cpu = kUnknown;
  uint64_t tid = kUnknown;
  uint64_t time_ns = 0;
  // Unless 0, what each sample stands for, whatever it says itself.
  uint64_t period = 0;
};

// From a source's clock to the wall clock. By default a source's time is taken for the time since 1970.
struct WallClock {
  uint64_t source_ns = 0;
  int64_t wall_ns = 0;
  double speed = 1;

  int64_t WallNanos(uint64_t time_ns) const {
    constexpr double kCenturyNs = 3.2e18;  // Keeps a damaged timestamp from overflowing.
    const auto elapsed = static_cast<int64_t>(time_ns - source_ns);
    const double scaled = static_cast<double>(elapsed) / speed;
    if (speed == 1 && std::abs(scaled) < kCenturyNs) return wall_ns + elapsed;
    return wall_ns + static_cast<int64_t>(std::clamp(scaled, -kCenturyNs, kCenturyNs));
  }
  absl::Time Wall(uint64_t time_ns) const { return absl::FromUnixNanos(WallNanos(time_ns)); }
};

// The fork or mmap that explains a sample is often in another CPU's ring. So a source works in rounds, and holds each
// chunk back until a round whose side band, with that of earlier rounds, explains it.
struct Round {
  struct TimedSwitch {
    uint64_t time_ns;
    perf::Switch change;
  };
  // The tasks that were alive at one time, from a source that may have missed exits.
  struct Census {
    uint64_t time_ns;
    absl::flat_hash_set<uint32_t> tids;
  };
  // A task was running when a slow timer fired. It stands for `cpu_ns` of the task's time.
  struct CpuTick {
    uint64_t time_ns;
    perf::TaskId task;
    uint64_t cpu_ns;
  };

  // Earlier rounds' tasks are gone, and the source's clock starts over.
  bool restart = false;
  std::vector<perf::SideBand> side_band;  // In time order.
  std::vector<TimedSwitch> switches;
  std::optional<Census> census;
  std::vector<Chunk> chunks;
  std::vector<CpuTick> cpu_ticks;
  // What the source knows to be missing or damaged, and about when.
  v1::Ledger ledger;
  uint64_t ledger_ns = 0;

  WallClock clock;
  // It has been set, or the host has slept, since the last round.
  bool clock_jumped = false;
  const Topology* topology = nullptr;
  // Later rounds should have no sample from before this. One that comes anyway is counted, late.
  absl::Time settled = absl::InfinitePast();
  // Later rounds will have no sample from before this, by the source's clock.
  uint64_t forget_before_ns = 0;
  // How many times the usual CPU it may cost.
  double boost = 1;
  bool last = false;
};

// Belongs to the pipeline's thread, except for Wake().
class Source {
 public:
  virtual ~Source() = default;

  // May wait, up to a second. What the round points to stays valid until the next call.
  virtual absl::StatusOr<Round> NextRound() = 0;

  // What the pipeline has learned from the last round. It comes before each NextRound() but the first.
  virtual void TakeFeedback(const Feedback& /*feedback*/) {}
  // Makes a waiting NextRound() return soon. Any thread may call it.
  virtual void Wake() {}

  virtual v1::Source Describe() const = 0;
};

}  // namespace memd

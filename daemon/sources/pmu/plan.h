// How to sample a machine: pure descriptions, made from sysfs and the operator's options. To add a PMU, write one
// function that returns a plan, and list it in plan.cc.

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/kernel/machine.h"
#include "daemon/sources/pmu/pmu.h"
#include "decoders/access.h"
#include "decoders/perf/attr.h"
#include "decoders/spe/classify.h"

namespace memd {

struct SamplingOptions {
  bool loads = true;
  bool stores = true;
  bool branches = false;
  bool all_operations = false;
  uint32_t min_latency_cycles = 0;
  bool physical_addresses = true;
  // For SPE. Samples must have all the events of the first mask, and none of the second.
  uint64_t required_events = 0;
  uint64_t excluded_events = 0;
  bool jitter = true;
  std::optional<spe::SourceTable> spe_table = {};
  // Sorted. If it is empty, all CPUs but the isolated and nohz_full ones.
  std::vector<uint32_t> cpus = {};
  std::optional<bool> stacks = {};  // By default only the timer and page faults have them.

  // Whether a busy CPU might rightly give no samples.
  bool is_selective() const { return min_latency_cycles != 0 || required_events != 0 || excluded_events != 0; }
};

// Something to do without, if the kernel refuses an event that has it.
struct Fallback {
  std::string loss;  // For the user; empty if answers stay the same.
  std::function<void(perf::Attr&)> apply;
};

struct EventPlan {
  std::string name;
  // Without its period, watermark and `disabled`, which depend on the moment.
  perf::Attr attr;
  std::optional<Op> op = {};
  // An event that only has to be there, at the head of its group.
  std::optional<perf::Attr> leader = {};
  std::vector<Fallback> fallbacks = {};
  // For an event that sees only a random part of the loads: one in its group that counts them all.
  std::optional<perf::Attr> all_loads = {};
};

// The periods that a PMU takes.
struct PeriodRange {
  uint64_t least = 1;
  uint64_t most = uint64_t{1} << 30;
  uint64_t step = 1;
  // For steering: where to start, and how low to go. An idle host must not drift to a period that floods the rings
  // when it wakes.
  uint64_t initial = 1;
  uint64_t least_steered = 1;
  // A period of nanoseconds follows from the rate, with no steering.
  bool is_time = false;
  double default_samples_per_second = 1000;  // On a busy CPU.

  uint64_t Nearest(uint64_t period) const;
};

struct SamplingPlan {
  // What one PMU samples. A hybrid machine has several.
  struct Unit {
    std::vector<uint32_t> cpus;
    std::vector<EventPlan> events;
  };

  enum class Method : uint8_t {
    kPmu,
    kTimer,  // The units' events serve only to try it. The resolver opens its own, which have registers.
    kFaults,
  };

  std::string kind;
  Method method = Method::kPmu;
  std::vector<Unit> units;
  PeriodRange period;
  // The hardware keeps samples to itself until a buffer fills or the event is stopped.
  bool buffers = false;
  // A unit's events take turns on one counter.
  bool time_shared = false;
  bool has_stacks = false;
  uint32_t min_latency_cycles = 0;
  std::map<uint32_t, spe::Core> spe_cores;  // By CPU.
  std::vector<std::string> warnings;
  // SamplingOptions::cpus.
  std::vector<uint32_t> wanted_cpus;
  // The clock of the samples, if it is not perf's own.
  std::optional<int32_t> clock_id;

  // Puts an event on the clock of the samples, so that their times compare.
  void ShareClock(perf::Attr& attr) const;
  // Whether every event that needs a count of all loads has one.
  bool CountsAllLoads() const;
};

// Each gives NOT_FOUND if the machine has no such PMU, and another error for options that it cannot follow.
using Planner = absl::StatusOr<SamplingPlan>(const Machine&, const SamplingOptions&);
Planner PlanSpe, PlanPebs, PlanIbs, PlanPower, PlanTimer, PlanFaults;

struct SourceKind {
  absl::string_view name;
  Planner* plan;
};

// Best first.
std::span<const SourceKind> SourceKinds();

// The event that reports forks, execs, exits and mappings, and the one that reports context switches into its ring.
EventPlan SideBandEvent(const SamplingPlan& plan = {});
// The same without mappings of data, and waking its reader for each record.
EventPlan ExecEvent(const SamplingPlan& plan = {});
perf::Attr SwitchEvent();

// What the planners share.

// An event of `pmu` that samples the instruction, task, time and data address, and `more_fields`.
absl::StatusOr<EventPlan> SampledEvent(const Pmu& pmu, const std::string& terms, uint64_t more_fields);
// Asks for the data source, the latencies and, if the options do, the physical address.
void AddMemoryFields(const SamplingOptions& options, EventPlan& event);
// Asks for the size of the data's page.
void AddPageSize(EventPlan& event);
// Asks for call chains in all events of `plan`, if the options do.
void AddStacks(const SamplingOptions& options, SamplingPlan& plan);
// Makes the event's times and losses readable.
void AddCounts(EventPlan& event);
// Fails, naming the option, if `given`.
absl::Status Refuse(bool given, absl::string_view option, absl::string_view kind);
absl::Status RefuseSpeOptions(const SamplingOptions& options, absl::string_view kind);

// A sample takes up to 16 µs in a guest, so a shorter period would leave programs little time of their own.
inline constexpr uint64_t kLeastTimerPeriodNs = 50'000;
inline constexpr uint64_t kMostTimerPeriodNs = uint64_t{1} << 32;  // The most that --period takes.

inline constexpr const char* kNoPhysicalAddresses = "physical addresses are not allowed, so data_node is unknown";

}  // namespace memd

#include "daemon/sources/pmu/plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/kernel/perf_abi.h"

namespace memd {
namespace {

using perf::Attr;
namespace flag = perf::flag;
namespace sample = perf::sample;

constexpr SourceKind kSourceKinds[] = {{"spe", PlanSpe},     {"pebs", PlanPebs},   {"ibs", PlanIbs},
                                       {"power", PlanPower}, {"timer", PlanTimer}, {"faults", PlanFaults}};

// The ring says which CPU. With the period in the sample, a software event would sample every occurrence.
constexpr uint64_t kCommonFields = sample::kIp | sample::kTid | sample::kTime | sample::kAddr;

// It must never ask for build ids. From Linux 5.12 until fixes in late 6.1 and 6.12 releases, the flag that marks a
// build id leaks into the mmap records of other profilers, which then misread them. Files are told apart by inode.
EventPlan ProgramsEvent(const SamplingPlan& plan) {
  EventPlan event{"side band", SwitchEvent()};
  event.attr.flags = flag::kSampleIdAll | flag::kTask | flag::kComm | flag::kCommExec | flag::kMmap | flag::kMmap2;
  plan.ShareClock(event.attr);
  AddCounts(event);
  return event;
}

// For a source with no PMU, which can follow no option that selects operations.
absl::StatusOr<SamplingPlan> SoftwarePlan(absl::string_view kind, SamplingPlan::Method method, EventPlan event,
                                          const Machine& machine, const SamplingOptions& options) {
  RETURN_IF_ERROR(RefuseSpeOptions(options, kind));
  RETURN_IF_ERROR(Refuse(options.min_latency_cycles != 0, "--min-latency", kind));
  RETURN_IF_ERROR(
      Refuse(!options.loads || !options.stores || options.branches || options.all_operations, "--ops", kind));
  event.attr.type = perf::kSoftwarePmu;
  event.attr.sample_type = kCommonFields;
  AddCounts(event);
  SamplingPlan plan;
  plan.kind = std::string(kind);
  plan.method = method;
  plan.has_stacks = options.stacks.value_or(true);
  plan.units = {{machine.OnlineCpus(), {event}}};
  return plan;
}

}  // namespace

uint64_t PeriodRange::Nearest(uint64_t period) const {
  return std::clamp((std::min(period, most) + step / 2) / step * step, least, most);
}

void SamplingPlan::ShareClock(Attr& attr) const {
  if (!clock_id) return;
  attr.flags |= flag::kUseClockId;
  attr.clock_id = *clock_id;
}

bool SamplingPlan::CountsAllLoads() const {
  size_t counted = 0;
  for (const Unit& unit : units) {
    counted += std::ranges::any_of(unit.events, [](const EventPlan& event) { return event.all_loads.has_value(); });
  }
  return counted > 0 && counted == units.size();
}

std::span<const SourceKind> SourceKinds() { return kSourceKinds; }

perf::Attr SwitchEvent() {
  return {.type = perf::kSoftwarePmu,
          .config = perf::software::kDummy,
          .sample_type = sample::kTid | sample::kTime | sample::kCpu,
          .flags = flag::kSampleIdAll | flag::kContextSwitch};
}

EventPlan SideBandEvent(const SamplingPlan& plan) {
  EventPlan event = ProgramsEvent(plan);
  event.attr.flags |= flag::kMmapData | flag::kKernelSymbols;
  // Before Linux 5.1. BPF programs that are loaded later then have no names.
  event.fallbacks.push_back({"", [](Attr& attr) { attr.flags &= ~flag::kKernelSymbols; }});
  return event;
}

EventPlan ExecEvent(const SamplingPlan& plan) {
  EventPlan event = ProgramsEvent(plan);
  event.attr.wakeup_bytes = 1;
  return event;
}

absl::StatusOr<SamplingPlan> PlanTimer(const Machine& machine, const SamplingOptions& options) {
  // A sample costs a program up to 16 µs in a guest. This rate makes that 0.4%, and leaves 0.1% for watchpoints.
  constexpr uint64_t kSamplesPerSecond = 250;
  constexpr uint64_t kDensestUsualPeriodNs = 250'000;  // For a short while; it costs up to 6%.
  ASSIGN_OR_RETURN(SamplingPlan plan,
                   SoftwarePlan("timer", SamplingPlan::Method::kTimer,
                                {"cpu-clock", {.config = perf::software::kCpuClock}}, machine, options));
  plan.period = {.least = kLeastTimerPeriodNs,
                 .most = kMostTimerPeriodNs,
                 .initial = absl::ToInt64Nanoseconds(absl::Seconds(1)) / kSamplesPerSecond,
                 .least_steered = kDensestUsualPeriodNs,
                 .is_time = true,
                 .default_samples_per_second = kSamplesPerSecond};
  return plan;
}

absl::StatusOr<SamplingPlan> PlanFaults(const Machine& machine, const SamplingOptions& options) {
  return SoftwarePlan("faults", SamplingPlan::Method::kFaults, {"page-faults", {.config = perf::software::kPageFaults}},
                      machine, options);
}

absl::StatusOr<EventPlan> SampledEvent(const Pmu& pmu, const std::string& terms, uint64_t more_fields) {
  ASSIGN_OR_RETURN(const Attr attr, pmu.Encode(terms));
  EventPlan event{absl::StrCat(pmu.name(), "/", terms, "/"), attr};
  event.attr.sample_type = kCommonFields | more_fields;
  AddCounts(event);
  return event;
}

void AddMemoryFields(const SamplingOptions& options, EventPlan& event) {
  event.attr.sample_type |= sample::kDataSrc | sample::kWeightStruct;
  event.fallbacks.push_back({"this kernel gives only one latency for each sample",
                             [](Attr& attr) { attr.sample_type ^= sample::kWeightStruct | sample::kWeight; }});
  if (!options.physical_addresses) return;
  event.attr.sample_type |= sample::kPhysAddr;
  // IBS has the physical address in a register, and for other PMUs the kernel looks the page up. Before Linux 5.16 and
  // its backports, a lookup that fails may release the page all the same, which is then freed while in use. Nothing
  // shows that fix, but the count of lost records came later to every series of kernels. So this fallback stays in
  // force where that count is refused. It must come before the next, or it would take the blame for that one's refusal.
  if (!event.attr.Samples(sample::kRaw)) {
    event.fallbacks.push_back(
        {"sampling physical addresses may corrupt memory on a kernel this old, so data_node is unknown",
         [](Attr& attr) {
           attr.sample_type &= ~sample::kPhysAddr;
           attr.read_format &= ~perf::read_format::kLost;
         }});
  }
  event.fallbacks.push_back({kNoPhysicalAddresses, [](Attr& attr) { attr.sample_type &= ~sample::kPhysAddr; }});
}

void AddPageSize(EventPlan& event) {
  event.attr.sample_type |= sample::kDataPageSize;
  event.fallbacks.push_back({"kernels before Linux 5.11 give no page sizes, so data_page_size is unknown",
                             [](Attr& attr) { attr.sample_type &= ~sample::kDataPageSize; }});
}

void AddStacks(const SamplingOptions& options, SamplingPlan& plan) {
  plan.has_stacks = options.stacks.value_or(false);
  if (!plan.has_stacks) return;
  for (SamplingPlan::Unit& unit : plan.units) {
    for (EventPlan& event : unit.events) event.attr.sample_type |= sample::kCallchain;
  }
  plan.warnings.emplace_back("stacks follow frame pointers here, so code built without them loses callers");
}

void AddCounts(EventPlan& event) {
  event.attr.read_format = perf::read_format::kTimeEnabled | perf::read_format::kTimeRunning | perf::read_format::kLost;
  // Before Linux 6.0 and its backports. Losses then show when the ring next has room.
  event.fallbacks.push_back({"", [](Attr& attr) { attr.read_format &= ~perf::read_format::kLost; }});
}

absl::Status Refuse(bool given, absl::string_view option, absl::string_view kind) {
  if (!given) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the ", kind, " source cannot follow ", option, "; leave it out"));
}

absl::Status RefuseSpeOptions(const SamplingOptions& options, absl::string_view kind) {
  return Refuse(options.required_events != 0 || options.excluded_events != 0, "a filter on events", kind);
}

}  // namespace memd

// POWER's marked instructions.

#include "decoders/perf/power.h"

#include "base/status_macros.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {
namespace {

// "Marked instruction completed", of whatever type. It is the same on every generation, and sysfs has no name for it.
constexpr const char* kAnyMarkedInstruction = "event=0x401e0";

std::vector<std::string> EventNames(const Pmu& pmu, const SamplingOptions& options) {
  if (options.all_operations || options.branches) return {kAnyMarkedInstruction};
  if (!pmu.HasEvent("mem-loads")) return {"mem_access"};  // POWER8's one event for loads and stores.
  std::vector<std::string> names;
  if (options.loads) names.emplace_back("mem-loads");
  if (options.stores) names.emplace_back("mem-stores");
  return names;
}

}  // namespace

absl::StatusOr<SamplingPlan> PlanPower(const Machine& machine, const SamplingOptions& options) {
  const std::vector<Pmu> pmus = Pmu::List(machine, "cpu");
  if (pmus.empty() || !pmus.front().HasFormat("mark") ||
      (!pmus.front().HasEvent("mem-loads") && !pmus.front().HasEvent("mem_access"))) {
    return absl::NotFoundError("no POWER marked events");
  }
  const Pmu& pmu = pmus.front();
  absl::Status status = RefuseSpeOptions(options, "power");
  status.Update(Refuse(options.min_latency_cycles != 0, "--min-latency", "power"));
  const bool wants_one_kind = options.loads != options.stores && !options.branches && !options.all_operations;
  status.Update(
      Refuse(wants_one_kind && !pmu.HasEvent("mem-loads"), "--ops without load and store on POWER8", "power"));
  RETURN_IF_ERROR(status);

  SamplingPlan plan;
  plan.kind = "power";
  // The period counts the instructions that the core has marked, which are already few. Primes keep step with no loop.
  plan.period = {.least = 1, .initial = 10'007, .least_steered = 101};
  SamplingPlan::Unit& unit = plan.units.emplace_back(pmu.Cpus());
  for (const std::string& name : EventNames(pmu, options)) {
    ASSIGN_OR_RETURN(EventPlan event, SampledEvent(pmu, name, perf::sample::kRegsIntr));
    event.attr.regs_intr = Bit(perf::power::kSierRegister) | Bit(perf::power::kMmcraRegister);
    AddMemoryFields(options, event);
    AddPageSize(event);
    event.fallbacks.push_back(
        {"the kernel refuses to sample registers (is it locked down?), so hazards are unknown", [](perf::Attr& attr) {
           attr.sample_type &= ~perf::sample::kRegsIntr;
           attr.regs_intr = 0;
         }});
    unit.events.push_back(std::move(event));
  }
  // Loads and stores need the same counter, in different modes.
  plan.time_shared = unit.events.size() > 1;
  AddStacks(options, plan);
  return plan;
}

}  // namespace memd

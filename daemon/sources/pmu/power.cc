// POWER's marked instructions.

#include "decoders/perf/power.h"

#include "base/status_macros.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {
namespace {

// "Marked instruction completed", of whatever type. It is the same on every generation, and sysfs has no name for it.
constexpr const char* kAnyMarkedInstruction = "event=0x401e0";
// POWER8's one event for loads and stores.
constexpr const char* kPower8Accesses = "mem_access";

// The events for loads and for stores, if the processor tells them apart.
std::optional<std::pair<std::string, std::string>> LoadsAndStores(const Pmu& pmu, const perf::Processor& processor) {
  if (pmu.HasEvent("mem-loads")) return {{"mem-loads", "mem-stores"}};
  // Linux 4.18 samples these on POWER9, but has no names for them. In POWER8's compatibility mode they do not exist.
  if (processor.family == 9 && !pmu.HasEvent(kPower8Accesses)) return {{"event=0x34340401e0", "event=0x343c0401e0"}};
  return std::nullopt;
}

}  // namespace

absl::StatusOr<SamplingPlan> PlanPower(const Machine& machine, const SamplingOptions& options) {
  const std::vector<Pmu> pmus = Pmu::List(machine, "cpu");
  if (pmus.empty() || !pmus.front().HasFormat("mark")) return absl::NotFoundError("no POWER marked events");
  const Pmu& pmu = pmus.front();
  const auto separate = LoadsAndStores(pmu, machine.processor());
  if (!separate && !pmu.HasEvent(kPower8Accesses)) return absl::NotFoundError("no POWER events for memory accesses");
  absl::Status status = RefuseSpeOptions(options, "power");
  status.Update(Refuse(options.min_latency_cycles != 0, "--min-latency", "power"));
  std::vector<std::string> names;
  if (options.all_operations || options.branches) {
    names = {kAnyMarkedInstruction};
  } else if (separate) {
    if (options.loads) names.push_back(separate->first);
    if (options.stores) names.push_back(separate->second);
  } else {
    names = {kPower8Accesses};
    status.Update(Refuse(options.loads != options.stores, "--ops without load and store on POWER8", "power"));
  }
  RETURN_IF_ERROR(status);

  SamplingPlan plan;
  plan.kind = "power";
  // The period counts the instructions that the core has marked, which are already few. Primes keep step with no loop.
  plan.period = {.least = 1, .initial = 10'007, .least_steered = 101};
  SamplingPlan::Unit& unit = plan.units.emplace_back(pmu.Cpus());
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(EventPlan event, SampledEvent(pmu, name, perf::sample::kRegsIntr));
    event.attr.regs_intr = Bit(perf::power::kSierRegister) | Bit(perf::power::kMmcraRegister);
    AddMemoryFields(options, event);
    AddPageSize(event);
    event.fallbacks.push_back(
        {"the kernel is locked down or older than Linux 5.0 and samples no SIER register, so hazards are unknown",
         [](perf::Attr& attr) {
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

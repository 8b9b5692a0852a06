#include "daemon/sources/live/cpu_set.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace memd {
namespace {

// Samples from a CPU that had seemed idle can be this many seconds late.
constexpr int kMostTicksBetweenVisits = 4;

size_t MostEvents(const SamplingPlan& plan) {
  size_t most = 1;
  for (const SamplingPlan::Unit& unit : plan.units) most = std::max(most, unit.events.size());
  return most;
}

}  // namespace

CpuSet::CpuSet(Kernel kernel, const Machine& machine, SamplingPlan plan, Options options)
    : kernel_(kernel),
      machine_(machine),
      timer_(options.timer),
      for_command_(options.for_command),
      trusts_context_(machine.InInitialPidNamespace()),
      plan_(std::move(plan)),
      sizes_(RingSizes::Within(options.ring_budget_bytes, machine.OnlineCpus().size(), MostEvents(plan_),
                               kernel.io.page_bytes())),
      period_(options.period) {}

bool CpuSet::WantsSwitches() const { return !plan_.spe_cores.empty() && (has_context_ != true || !trusts_context_); }

bool CpuSet::OpenMissing(const std::vector<uint32_t>& online, bool sample) {
  for (auto& [id, cpu] : cpus_) {
    cpu.online = std::ranges::binary_search(online, id);
    if (!cpu.online) Fail(cpu, ErrnoStatus(ENODEV, "the CPU is offline"), /*listener_too=*/true);
  }
  bool gained_listener = false;
  for (const uint32_t id : online) {
    Cpu& cpu = cpus_[id];
    if (cpu.closing_listener || cpu.closing_samplers) continue;
    if (cpu.listener == nullptr) {
      cpu.error = OpenListener(id, cpu);
      if (!cpu.error.ok()) continue;
      gained_listener = true;
    }
    if (sample && timer_ == nullptr && cpu.samplers.empty()) cpu.error = OpenSamplers(id, cpu);
    Fail(cpu, cpu.listener->HearSwitches(!cpu.samplers.empty() && WantsSwitches()), /*listener_too=*/true);
  }
  if (sample && timer_ != nullptr) timer_->Open(online, period_, sizes_.sample_bytes);
  return gained_listener;
}

absl::Status CpuSet::OpenListener(uint32_t id, Cpu& cpu) {
  if (!side_band_.fallbacks.empty()) {
    RETURN_IF_ERROR(Negotiate(kernel_.opener, id, side_band_, losses_));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Listener> listener, Listener::Open(kernel_, side_band_, id, sizes_.side_band_bytes));
  cpu.listener = std::move(listener);
  return absl::OkStatus();
}

absl::Status CpuSet::OpenSamplers(uint32_t id, Cpu& cpu) {
  const auto unit =
      std::ranges::find_if(plan_.units, [&](const auto& each) { return std::ranges::binary_search(each.cpus, id); });
  if (unit == plan_.units.end()) return absl::NotFoundError(absl::StrCat("CPU ", id, " has no ", plan_.kind, " unit"));
  Sampler::Setup setup{.event = {},
                       .cpu = id,
                       .ring_bytes = sizes_.sample_bytes,
                       .processor = machine_.processor(),
                       .is_ibs = plan_.kind == "ibs",
                       .trace = {},
                       .running_share = plan_.time_shared ? 1.0 / static_cast<double>(unit->events.size()) : 1,
                       .follows_tasks = for_command_};
  if (const auto core = plan_.spe_cores.find(id); core != plan_.spe_cores.end()) {
    setup.trace = {.core = core->second, .clock = {}, .trusts_context = trusts_context_};
    // Before the trace starts, so that no switch is missed.
    RETURN_IF_ERROR(cpu.listener->HearSwitches(WantsSwitches()));
  }

  // All or none, since loads without stores would pass for the whole.
  std::vector<std::unique_ptr<Sampler>> samplers;
  for (EventPlan& event : unit->events) {
    event.attr.period = period_;
    if (!event.fallbacks.empty()) {
      RETURN_IF_ERROR(Negotiate(kernel_.opener, id, event, losses_));
    }
    setup.event = event;
    ASSIGN_OR_RETURN(std::unique_ptr<Sampler> sampler, Sampler::Open(kernel_, setup));
    samplers.push_back(std::move(sampler));
  }
  cpu.samplers = std::move(samplers);
  cpu.active = true;
  return absl::OkStatus();
}

void CpuSet::Fail(Cpu& cpu, const absl::Status& status, bool listener_too) {
  if (status.ok()) return;
  cpu.error = status;
  cpu.closing_samplers = true;
  cpu.closing_listener |= listener_too;
}

bool CpuSet::IsDueForVisit(Cpu& cpu) {
  if (!cpu.active && --cpu.ticks_until_visit > 0) return false;
  cpu.ticks_between_visits = cpu.active ? 1 : std::min(2 * cpu.ticks_between_visits, kMostTicksBetweenVisits);
  cpu.ticks_until_visit = cpu.ticks_between_visits;
  cpu.active = false;
  return true;
}

uint64_t CpuSet::Collect(const Collection& collection, Round& round, SideBandQueue& side_band) {
  uint64_t busiest = 0;
  for (auto& [id, cpu] : cpus_) {
    CollectCpu(collection, cpu, round, side_band);
    busiest = std::max(busiest, cpu.samples);
  }
  if (timer_ != nullptr) timer_->Collect(collection.is_last ? 0 : collection.next_period, collection.now_ns, round);
  period_ = collection.next_period;
  return busiest;
}

void CpuSet::CollectCpu(const Collection& collection, Cpu& cpu, Round& round, SideBandQueue& side_band) {
  const bool visit = collection.is_tick && IsDueForVisit(cpu);
  if (visit && cpu.listener != nullptr && !for_command_) Fail(cpu, cpu.listener->CheckAlive(), /*listener_too=*/true);
  cpu.closing_samplers |= collection.is_last;
  // A new period starts from a stop, so that each sample is collected under the period that it was taken at.
  const bool stop = cpu.closing_samplers || collection.next_period != period_ || (visit && plan_.buffers);
  for (const std::unique_ptr<Sampler>& sampler : cpu.samplers) {
    absl::Status status;
    if (stop) status.Update(sampler->Stop());
    if (visit || cpu.closing_samplers) status.Update(sampler->ReadCounts());
    const uint64_t samples = sampler->Collect(collection.now_ns, round, side_band);
    if (!cpu.closing_samplers) status.Update(sampler->Start(collection.next_period));
    Fail(cpu, status, /*listener_too=*/false);

    cpu.samples += samples;
    cpu.active |= samples > 0;
    if (!has_context_) has_context_ = sampler->has_context();
  }
}

void CpuSet::ResetSampleCounts() {
  for (auto& [id, cpu] : cpus_) cpu.samples = 0;
}

uint64_t CpuSet::DrainSideBand(absl::FunctionRef<void(perf::SideBand)> take) {
  uint64_t lost = 0;
  for (auto& [id, each] : cpus_) {
    Cpu& cpu = each;
    if (cpu.listener == nullptr) continue;
    lost += cpu.listener->Drain([&](perf::SideBand record) {
      cpu.active = true;
      take(std::move(record));
    });
  }
  return lost;
}

void CpuSet::Release() {
  for (auto& [id, cpu] : cpus_) {
    if (std::exchange(cpu.closing_samplers, false)) cpu.samplers.clear();
    if (std::exchange(cpu.closing_listener, false)) cpu.listener.reset();
    for (const std::unique_ptr<Sampler>& sampler : cpu.samplers) Fail(cpu, sampler->Release(), /*listener_too=*/false);
  }
  std::erase_if(cpus_, [](const auto& entry) { return !entry.second.online; });
}

void CpuSet::Wait(absl::Duration timeout) {
  std::vector<int> fds;
  std::vector<Cpu*> owners;
  for (auto& [id, cpu] : cpus_) {
    if (cpu.listener != nullptr) fds.push_back(cpu.listener->fd());
    for (const std::unique_ptr<Sampler>& sampler : cpu.samplers) fds.push_back(sampler->fd());
    owners.resize(fds.size(), &cpu);
  }
  for (const int failed : kernel_.io.Wait(fds, timeout)) {
    Fail(*owners[std::ranges::find(fds, failed) - fds.begin()], ErrnoStatus(ENODEV, "the kernel ended the event"),
         /*listener_too=*/true);
  }
}

CpuSet::Coverage CpuSet::coverage() const {
  Coverage coverage;
  for (const auto& [id, cpu] : cpus_) {
    if (!cpu.online) continue;
    ++coverage.online;
    if (cpu.samplers.empty() || cpu.closing_samplers) {
      coverage.error.Update(cpu.error);
    } else {
      ++(std::ranges::all_of(cpu.samplers, &Sampler::is_starved) ? coverage.starved : coverage.sampled);
    }
  }
  if (timer_ != nullptr) {
    coverage.sampled = std::min(timer_->sampled_cpus(), coverage.online);
    if (coverage.sampled < coverage.online) coverage.error.Update(timer_->error());
  }
  return coverage;
}

bool CpuSet::has_samplers() const {
  if (timer_ != nullptr) return timer_->sampled_cpus() > 0;
  return std::ranges::any_of(cpus_, [](const auto& entry) { return !entry.second.samplers.empty(); });
}

std::vector<std::string> CpuSet::Warnings() const {
  std::vector<std::string> warnings = timer_ == nullptr ? losses_ : timer_->Warnings();
  if (!trusts_context_ && !for_command_) {
    warnings.emplace_back("memd runs in a pid namespace, so tasks outside it all appear as swapper; share the host's");
  } else if (has_context_ == false) {
    warnings.emplace_back(
        "SPE's records name no thread (the kernel lacks CONFIG_PID_IN_CONTEXTIDR), so threads come from context "
        "switches and are approximate near one");
  }
  return warnings;
}

}  // namespace memd

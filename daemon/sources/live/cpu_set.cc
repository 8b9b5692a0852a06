#include "daemon/sources/live/cpu_set.h"

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace memd {
namespace {

// Samplers that have failed are collected from once more, and only then closed and opened anew.
constexpr absl::Duration kLongestBeforeDraining = absl::Milliseconds(10);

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
      fault_stacks_(options.fault_stacks),
      for_command_(options.for_command),
      trusts_context_(machine.InInitialPidNamespace()),
      plan_(std::move(plan)),
      side_band_(SideBandEvent(plan_)),
      sizes_(RingSizes::Within(options.ring_budget_bytes, machine.OnlineCpus().size(),
                               MostEvents(plan_) + (fault_stacks_ == nullptr ? 0 : 1), kernel.io.page_bytes())),
      period_(options.period) {}

void CpuSet::Replan(SamplingPlan plan) {
  plan.wanted_cpus = std::move(plan_.wanted_cpus);
  plan_ = std::move(plan);
}

// Before Linux 6.0 and its backports, SPE writes context packets only if a privileged task was running when the event
// last started, so they may cease at any tick. Every kernel that counts lost records has the fix.
bool CpuSet::WantsSwitches() const {
  const bool keeps_context = (side_band_.attr.read_format & perf::read_format::kLost) != 0;
  return !plan_.spe_cores.empty() && !(has_context_ == true && trusts_context_ && keeps_context);
}

bool CpuSet::OpenMissing(const std::vector<uint32_t>& online, bool sample) {
  // A command's events disturb a CPU only while the command runs there.
  selection_ = CpuSelection::Of(machine_, online, for_command_ ? online : plan_.wanted_cpus);
  online_count_ = online.size();
  for (const uint32_t id : selection_.heard) cpus_.try_emplace(id);
  bool gained_listener = false;
  for (auto& [id, cpu] : cpus_) {
    cpu.is_heard = std::ranges::binary_search(selection_.heard, id);
    cpu.is_wanted = std::ranges::binary_search(selection_.sampled, id);
    cpu.is_tickless = std::ranges::binary_search(selection_.tickless, id);
    cpu.closing_listener |= !cpu.is_heard;
    cpu.closing_samplers |= !cpu.is_heard || (!cpu.is_wanted && !cpu.samplers.empty());
    if (cpu.closing_listener) continue;
    if (cpu.listener == nullptr) {
      cpu.error = OpenListener(id, cpu);
      if (!cpu.error.ok()) continue;
      gained_listener = true;
    }
    if (cpu.closing_samplers) continue;
    if (sample && cpu.is_wanted && timer_ == nullptr && cpu.samplers.empty()) cpu.error = OpenSamplers(id, cpu);
    Fail(cpu, cpu.listener->HearSwitches(!cpu.samplers.empty() && WantsSwitches()), /*listener_too=*/true);
  }
  HoldSchedulerHooks(sample && timer_ != nullptr && (has_unheard_cpus() || !selection_.tickless.empty()));
  for (TimerFeed* feed : {timer_, fault_stacks_}) {
    if (sample && feed != nullptr) feed->Open(selection_.sampled, period_, sizes_.sample_bytes);
  }
  if (sample && plan_.method == SamplingPlan::Method::kPmu && !for_command_) OpenClocks();
  return gained_listener;
}

// The kernel patches perf's hooks into the scheduler when the first watchpoint opens, and out again after the last has
// closed. Each patch interrupts every CPU. An event for context switches keeps the hooks in, even while it is disabled.
void CpuSet::HoldSchedulerHooks(bool hold) {
  if (!hold) scheduler_hooks_ = {};
  if (!hold || scheduler_hooks_.valid() || selection_.sampled.empty()) return;
  absl::StatusOr<OpenEvent> open = Open(kernel_.opener, {"switches", SwitchEvent()}, selection_.sampled.front());
  if (open.ok()) scheduler_hooks_ = std::move(open->event);
}

// The clocks are opened after every CPU's samplers, which matter more if locked memory runs out.
void CpuSet::OpenClocks() {
  for (auto& [id, cpu] : cpus_) {
    if (!std::exchange(cpu.wants_clock, false)) continue;
    if (sizes_.has_room_for_clock) cpu.clock = CpuClock::Open(kernel_, plan_, id).value_or(nullptr);
  }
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
  cpu.wants_clock = true;
  cpu.activity.Wake();
  return absl::OkStatus();
}

void CpuSet::Fail(Cpu& cpu, const absl::Status& status, bool listener_too) {
  if (status.ok()) return;
  cpu.error = status;
  cpu.closing_samplers = true;
  cpu.closing_listener |= listener_too;
}

void CpuSet::ReviewActivity() {
  const bool any_is_quiet =
      std::ranges::any_of(cpus_, [](const auto& entry) { return entry.second.activity.is_quiet(); });
  const auto times = any_is_quiet && !for_command_ ? machine_.BusyTimes() : std::map<uint32_t, absl::Duration>();
  for (auto& [id, cpu] : cpus_) {
    const auto time = times.find(id);
    cpu.activity.Review(time == times.end() ? std::nullopt : std::optional(time->second));
  }
}

uint64_t CpuSet::Collect(const Collection& collection, Round& round, SideBandQueue& side_band) {
  // No event was checked during the pause, and a CPU may have been offline meanwhile.
  if (std::exchange(was_paused_, collection.is_last) && !collection.is_last) {
    for (auto& [id, cpu] : cpus_) cpu.activity.Wake();
  }
  if (collection.is_tick && !collection.is_last && ticks_++ % CpuActivity::kTicksPerReview == 0) ReviewActivity();
  uint64_t busiest = 0;
  for (auto& [id, cpu] : cpus_) {
    CollectCpu(collection, id, cpu, round, side_band);
    busiest = std::max(busiest, cpu.samples);
  }
  if (timer_ != nullptr) timer_->Collect(collection.is_last ? 0 : collection.next_period, collection.now_ns, round);
  if (fault_stacks_ != nullptr && (collection.is_tick || collection.is_last))
    fault_stacks_->Collect(collection.is_last ? 0 : period_, collection.now_ns, round);
  period_ = collection.next_period;
  return busiest;
}

Sampler::Turn CpuSet::TurnOf(uint32_t id, const Cpu& cpu, size_t sampler) const {
  if (!plan_.time_shared || !cpu.activity.is_idle() || for_command_) return Sampler::Turn::kShared;
  return sampler == id % cpu.samplers.size() ? Sampler::Turn::kKept : Sampler::Turn::kYielded;
}

void CpuSet::CollectCpu(const Collection& collection, uint32_t id, Cpu& cpu, Round& round, SideBandQueue& side_band) {
  const CpuActivity::Visit visit =
      collection.is_tick && !collection.is_last ? cpu.activity.Tick() : CpuActivity::Visit();
  // A tickless CPU is never interrupted, at the price of not noticing if it goes offline for less than a second.
  if (visit.listener && cpu.listener != nullptr && !for_command_ && (cpu.is_wanted || !cpu.is_tickless))
    Fail(cpu, cpu.listener->CheckAlive(), /*listener_too=*/true);
  cpu.closing_samplers |= collection.is_last;
  // Set before the loop: samplers that fail in it need one more collection before they close.
  cpu.is_drained = cpu.closing_samplers;
  uint64_t samples = 0;
  for (size_t i = 0; i < cpu.samplers.size(); ++i) {
    Sampler& sampler = *cpu.samplers[i];
    const Sampler::Turn turn = TurnOf(id, cpu, i);
    const bool turn_changes = turn != sampler.turn();
    // A new period starts from a stop, so that each sample is collected under the period that it was taken at. An idle
    // CPU keeps its old one until it is visited anyway.
    const bool period_changes =
        sampler.ChangesPeriod(collection.next_period) && (visit.samplers || !cpu.activity.is_idle());
    absl::Status status;
    if (cpu.closing_samplers || turn_changes || period_changes || (visit.samplers && plan_.buffers))
      status.Update(sampler.Stop());
    if (cpu.closing_samplers || turn_changes || visit.samplers || sampler.NeedsCounts())
      status.Update(sampler.ReadCounts());
    samples += sampler.Collect(collection.now_ns, round, side_band);
    if (turn_changes) sampler.SetTurn(turn);
    if (!cpu.closing_samplers && turn != Sampler::Turn::kYielded) status.Update(sampler.Start(collection.next_period));
    Fail(cpu, status, /*listener_too=*/false);
    if (!has_context_) has_context_ = sampler.has_context();
  }
  cpu.samples += samples;
  cpu.activity.NoteSamples(samples);
  if (cpu.clock != nullptr) cpu.clock->Drain(round.cpu_ticks);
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
      cpu.activity.NoteSideBand();
      take(std::move(record));
    });
  }
  return lost;
}

void CpuSet::ForEachListener(absl::FunctionRef<bool(Listener&)> drain) {
  for (auto& [id, cpu] : cpus_) {
    if (cpu.listener != nullptr && drain(*cpu.listener)) cpu.activity.NoteSideBand();
  }
}

void CpuSet::Release() {
  for (auto& [id, cpu] : cpus_) {
    if (std::exchange(cpu.is_drained, false) || cpu.samplers.empty()) {
      cpu.closing_samplers = false;
      cpu.samplers.clear();
      cpu.clock.reset();
    }
    if (std::exchange(cpu.closing_listener, false)) cpu.listener.reset();
    for (const std::unique_ptr<Sampler>& sampler : cpu.samplers) Fail(cpu, sampler->Release(), /*listener_too=*/false);
  }
  std::erase_if(cpus_, [](const auto& entry) { return !entry.second.is_heard && entry.second.samplers.empty(); });
}

void CpuSet::Wait(absl::Duration timeout) {
  std::vector<int> fds;
  std::vector<Cpu*> owners;
  for (auto& [id, cpu] : cpus_) {
    if (cpu.listener != nullptr) fds.push_back(cpu.listener->fd());
    for (size_t i = 0; !cpu.closing_samplers && i < cpu.samplers.size(); ++i) fds.push_back(cpu.samplers[i]->fd());
    owners.resize(fds.size(), &cpu);
    if (cpu.closing_samplers) timeout = std::min(timeout, kLongestBeforeDraining);
  }
  for (const int failed : kernel_.io.Wait(fds, timeout)) {
    Fail(*owners[std::ranges::find(fds, failed) - fds.begin()], ErrnoStatus(ENODEV, "the kernel ended the event"),
         /*listener_too=*/true);
  }
}

CpuSet::Coverage CpuSet::coverage() const {
  Coverage coverage;
  coverage.online = online_count_;
  for (const auto& [id, cpu] : cpus_) {
    if (!cpu.is_wanted) continue;
    ++coverage.wanted;
    coverage.busy_cores += absl::ToDoubleSeconds(cpu.activity.recent_busy_time()) / CpuActivity::kTicksPerReview;
    if (cpu.samplers.empty() || cpu.closing_samplers) {
      coverage.error.Update(cpu.error);
    } else {
      ++(std::ranges::all_of(cpu.samplers, &Sampler::is_starved) ? coverage.starved : coverage.sampled);
    }
  }
  if (timer_ != nullptr) {
    coverage.sampled = std::min(timer_->sampled_cpus(), coverage.wanted);
    if (coverage.sampled < coverage.wanted) coverage.error.Update(timer_->error());
  }
  return coverage;
}

bool CpuSet::has_samplers() const {
  if (timer_ != nullptr) return timer_->sampled_cpus() > 0;
  return std::ranges::any_of(cpus_, [](const auto& entry) { return !entry.second.samplers.empty(); });
}

bool CpuSet::has_drained_samplers() const {
  return std::ranges::any_of(cpus_ | std::views::values,
                             [](const Cpu& cpu) { return cpu.is_drained && !cpu.samplers.empty(); });
}

std::vector<std::string> CpuSet::Warnings() const {
  std::vector<std::string> warnings = timer_ == nullptr ? losses_ : timer_->Warnings();
  if (fault_stacks_ != nullptr) std::ranges::move(fault_stacks_->Warnings(), std::back_inserter(warnings));
  if (!selection_.note.empty()) warnings.push_back(selection_.note);
  const auto any_cpu = [&](auto test) { return std::ranges::any_of(cpus_ | std::views::values, test); };
  if (any_cpu([](const Cpu& cpu) { return std::ranges::any_of(cpu.samplers, &Sampler::has_cramped_trace); })) {
    warnings.emplace_back(
        "SPE's rings have only two pages, so it may stop at high rates; raise --ring-budget and the limit on locked "
        "memory");
  }
  if (plan_.method == SamplingPlan::Method::kPmu && !for_command_ &&
      any_cpu([](const Cpu& cpu) { return !cpu.samplers.empty() && cpu.clock == nullptr; })) {
    warnings.emplace_back("some CPUs have no room for the timer that tells workloads' CPU time; raise --ring-budget");
  }
  if (!trusts_context_ && !for_command_) {
    warnings.emplace_back("memd runs in a pid namespace, so tasks outside it all appear as swapper; share the host's");
  } else if (has_context_ == false) {
    warnings.emplace_back(
        "SPE's records name no thread (the kernel is old, or lacks CONFIG_PID_IN_CONTEXTIDR), so threads come from "
        "context switches and are approximate near one");
  }
  return warnings;
}

}  // namespace memd

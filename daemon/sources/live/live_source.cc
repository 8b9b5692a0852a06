#include "daemon/sources/live/live_source.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "daemon/sources/describe.h"
#include "profile/schema/abilities.h"

namespace memd {
namespace {

// Long enough for the samples taken just before a second's end to have reached their rings.
constexpr absl::Duration kTickDelay = absl::Milliseconds(20);
// At the start, samples wait in their rings this long at most for /proc to be read.
constexpr absl::Duration kLongestHold = absl::Seconds(1);
constexpr absl::Duration kScanPoll = absl::Milliseconds(2);
constexpr absl::Duration kLeastBetweenScans = absl::Seconds(5);
// How long exited tasks are remembered: an idle CPU's samples come a few seconds late.
constexpr absl::Duration kTaskMemory = absl::Seconds(6);
// In a storm of short-lived processes, threads, names or mappings, the past is forgotten sooner.
constexpr size_t kMaxChanges = 2048;
constexpr uint64_t kRecordsPerChange = 32;
constexpr absl::Duration kLeastTaskMemory = absl::Milliseconds(200);

// It depends on the capabilities of the moment.
bool ProcHidesOthers(const Machine& machine) {
  return machine.Read("/proc/1/stat").empty() && absl::StrContains(machine.Read("/proc/self/mounts"), "hidepid=");
}

}  // namespace

absl::StatusOr<std::unique_ptr<LiveSource>> LiveSource::Open(const Options& options, Environment environment) {
  ASSIGN_OR_RETURN(Choice choice,
                   ChooseSource(options.kind, options.sampling, environment.machine, environment.kernel.opener));
  if (options.kind != kAutoSource && !choice.trial.ok() && ErrnoOf(choice.trial) != EBUSY) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot sample ", options.kind, ": ", ExplainRefusal(choice.trial, environment.machine).Text()));
  }
  std::unique_ptr<LiveSource> source(new LiveSource(options, environment, std::move(choice)));
  source->FollowCpus();
  if (environment.finder != nullptr) {
    source->scout_.emplace(Scout::Environment{environment.kernel.opener, environment.machine, environment.clock,
                                              environment.meter, *environment.finder, source->workloads_});
  }
  source->Report();
  return source;
}

LiveSource::LiveSource(const Options& options, Environment environment, Choice choice)
    : options_(options),
      environment_(environment),
      why_not_better_(std::move(choice.why_not_better)),
      host_name_(Printable(environment.machine.Read("/proc/sys/kernel/hostname"))),
      control_(environment.clock, [this] { Wake(); }),
      rate_(options.rate, choice.plan.period),
      cpus_(environment.kernel, environment.machine, std::move(choice.plan), rate_.period(), options.ring_budget_bytes),
      health_monitor_(
          environment.machine,
          cpus_.plan().kind != "faults" && !options.sampling.is_selective() && options.rate.fixed_period == 0,
          environment.clock.Uptime()),
      online_(environment.machine.OnlineCpus()),
      topology_(environment.machine.ReadTopology()),
      steered_at_(environment.clock.Uptime()),
      hold_until_(steered_at_ + kLongestHold),
      workloads_(environment.machine, environment.clock),
      scan_(environment.machine.PathOf("/proc"), environment.kernel.opener, workloads_, environment.finder) {}

absl::StatusOr<Round> LiveSource::NextRound() {
  const Clock& clock = environment_.clock;
  environment_.meter.ChargeThisThread();
  cpus_.Release();
  // A pause is in force only now that its events are closed.
  if (done_version_ != wishes_.version) Report();
  cpus_.Wait(TimeToWait(control_.wishes()));

  const bool was_paused = std::exchange(wishes_, control_.wishes()).paused;
  const absl::Time now = clock.Now();
  const bool is_tick = now >= next_tick_ || next_tick_ - now > absl::Seconds(1);  // The clock may have been set back.
  if (is_tick) next_tick_ = FloorToSecond(now - kTickDelay) + absl::Seconds(1) + kTickDelay;
  if (is_tick || !perf_clock_.is_set()) perf_clock_.Probe(clock, environment_.kernel.io);
  if (is_tick || was_paused != wishes_.paused) FollowCpus();

  // Samples are taken before the side band is read, so that it has all that came before them.
  Round round;
  const bool can_place = perf_clock_.is_set();
  const bool hold =
      !can_place || ((wants_scan_ || scan_.is_running()) && released_ns_ == 0 && clock.Uptime() < hold_until_);
  if (!hold || wishes_.paused) CollectAndSteer(is_tick, now, round);
  ReadSideBand(hold, round);
  is_holding_ = hold && cpus_.has_samplers();
  std::ranges::stable_sort(round.switches, {}, &Round::TimedSwitch::time_ns);

  if (is_tick && (!hold || !cpus_.has_samplers())) settled_ = now - kTickDelay / 2;
  round.settled = settled_;
  round.clock = perf_clock_.wall_clock();
  round.clock_jumped = perf_clock_.TakeJump();
  round.topology = &topology_;
  round.boost = wishes_.boost;
  round.ledger_ns = perf_clock_.PerfNanos(now);
  if (can_place && !hold) round.forget_before_ns = TimeToForget(now);
  health_monitor_.Note(clock.Uptime(), cpus_.has_samplers(), !round.chunks.empty(), round.ledger);
  if (is_tick || was_paused != wishes_.paused) Report();
  return round;
}

uint64_t LiveSource::TimeToForget(absl::Time now) const {
  const auto perf_ns = [&](absl::Time time) {
    return static_cast<uint64_t>(std::max<int64_t>(static_cast<int64_t>(perf_clock_.PerfNanos(time)), 0));
  };
  const uint64_t crowded_ns = changes_ns_.size() < kMaxChanges ? 0 : changes_ns_.front();
  return std::clamp(crowded_ns, perf_ns(now - kTaskMemory), perf_ns(now - kLeastTaskMemory));
}

absl::Duration LiveSource::TimeToWait(const Control::Wishes& wishes) const {
  absl::Duration wait = std::min({next_tick_ - environment_.clock.Now(), wishes.change_in, absl::Seconds(1)});
  if (scan_.is_running()) wait = std::min(wait, kScanPoll);
  const bool period_is_due = rate_.period() != cpus_.period();
  if (wishes.paused != wishes_.paused || wishes.boost != wishes_.boost || period_is_due) {
    return absl::ZeroDuration();
  }
  return wait;
}

void LiveSource::FollowCpus() {
  const Machine& machine = environment_.machine;
  if (std::vector<uint32_t> online = machine.OnlineCpus(); online != online_ && !online.empty()) {
    online_ = std::move(online);
    topology_ = machine.ReadTopology();
    const auto kind = std::ranges::find(SourceKinds(), cpus_.plan().kind, &SourceKind::name);
    absl::StatusOr<SamplingPlan> plan = kind->plan(machine, options_.sampling);
    if (plan.ok()) cpus_.Replan(*std::move(plan));
  }
  wants_scan_ |= cpus_.OpenMissing(online_, /*sample=*/!wishes_.paused);
}

void LiveSource::CollectAndSteer(bool is_tick, absl::Time now, Round& round) {
  rate_.SetBoost(wishes_.boost);
  const bool period_moves = rate_.period() != cpus_.period();
  const uint64_t busiest =
      cpus_.Collect({is_tick, wishes_.paused, rate_.period(), perf_clock_.PerfNanos(now)}, round, side_band_);

  // Only a tick flushes the hardware and so has the whole count, and a short one says little. A count that spans two
  // periods, or a pause, says nothing.
  const absl::Duration length = environment_.clock.Uptime() - steered_at_;
  const bool is_due = rate_.IsFlooded(busiest) || (is_tick && length >= absl::Milliseconds(500));
  const bool is_void = period_moves || !cpus_.has_samplers();
  if (!is_due && !is_void) return;
  const absl::Duration spent = environment_.meter.total();
  if (!is_void) rate_.Update({length, busiest, spent - spent_when_steered_});
  steered_at_ += length;
  spent_when_steered_ = spent;
  cpus_.ResetSampleCounts();
}

void LiveSource::ReadSideBand(bool hold, Round& round) {
  const auto take = [this](perf::SideBand record) {
    perf_clock_.Observe(record);
    newest_ns_ = std::max(newest_ns_, record.time_ns);
    const auto* exit = std::get_if<perf::Exit>(&record.what);
    if ((exit != nullptr && exit->task.pid == exit->task.tid) ||
        (!std::holds_alternative<perf::Switch>(record.what) && ++records_ % kRecordsPerChange == 0)) {
      changes_ns_.push_back(record.time_ns);
      if (changes_ns_.size() > kMaxChanges) changes_ns_.pop_front();
    }
    side_band_.Add(std::move(record));
  };
  // First, so that the records that they follow from are in this round too.
  for (perf::SideBand& finding : scout_ ? scout_->TakeFindings() : std::vector<perf::SideBand>())
    side_band_.Add(std::move(finding));
  uint64_t lost = cpus_.DrainSideBand(take);
  const uint64_t in_order_until_ns = newest_ns_;
  lost += cpus_.DrainSideBand(take);
  round.ledger.set_lost_side_band(lost);
  if (!hold) side_band_.Release(released_ns_ = in_order_until_ns, round);

  wants_scan_ |= lost > 0;
  scan_.Continue(released_ns_, round);
  if (proc_hides_others_) round.census.reset();  // They would all pass for ended.
  const absl::Duration now = environment_.clock.Uptime();
  if (wants_scan_ && !scan_.is_running() && now >= next_scan_) {
    wants_scan_ = false;
    next_scan_ = now + kLeastBetweenScans;
    proc_hides_others_ = ProcHidesOthers(environment_.machine);
    scan_.Start(released_ns_);
  }
}

void LiveSource::Report() {
  Health health{v1::Status::STATE_PAUSED, "", Describe()};
  if (!wishes_.paused)
    std::tie(health.state, health.reason) = health_monitor_.Judge(environment_.clock.Uptime(), cpus_.coverage());
  if (wishes_.paused ? !cpus_.has_samplers() : !is_holding_) done_version_ = wishes_.version;
  control_.Report(std::move(health), done_version_);
}

v1::Source LiveSource::Describe() const {
  const SamplingPlan& plan = cpus_.plan();
  const perf::Processor& processor = environment_.machine.processor();
  const CpuSet::Coverage coverage = cpus_.coverage();
  v1::Source source;
  source.set_kind(plan.kind);
  source.set_host(host_name_);
  source.set_processor(Printable(environment_.machine.processor_name()));
  source.set_cpus(static_cast<uint32_t>(coverage.sampled));
  source.set_cpus_online(static_cast<uint32_t>(coverage.online));
  source.set_period(cpus_.period());
  source.set_boosted(wishes_.boost > 1);
  source.set_latency_kind(LatencyKind(plan.kind, processor));
  source.set_min_latency_cycles(plan.min_latency_cycles);
  const auto core_reports_hitm = [](const auto& entry) { return entry.second.ReportsHitm(); };
  source.set_reports_hitm(plan.kind != "faults" &&
                          (processor.ReportsHitm() || std::ranges::any_of(plan.spe_cores, core_reports_hitm)));
  FillAbilities(source);
  for (const SamplingPlan::Unit& unit : plan.units) {
    for (const EventPlan& event : unit.events) source.add_events(event.name);
  }
  for (const std::vector<std::string>& warnings : {plan.warnings, cpus_.Warnings()}) {
    for (const std::string& warning : warnings) source.add_warnings(warning);
  }
  for (const std::string& node : topology_.NodesWithoutCpus()) source.add_nodes_without_cpus(node);
  if (proc_hides_others_) {
    source.add_warnings(
        "/proc hides other users' processes, so cgroups and older processes have no names; add memd's user to the "
        "group that its gid= option names");
  }
  if (rate_.is_limited()) source.add_warnings("the sample rate is lowered to keep within --cpu-budget");
  return source;
}

}  // namespace memd

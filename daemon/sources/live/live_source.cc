#include "daemon/sources/live/live_source.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/sources/live/describe_live.h"

namespace memd {
namespace {

using Method = SamplingPlan::Method;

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
// A shorter stretch says little about the rate.
constexpr absl::Duration kLeastSteeredOver = absl::Milliseconds(500);
constexpr double kWatchShareOfBudget = 0.25;  // The most that watchpoints may take of --cpu-budget.

// A page's node is worth a system call for each sample only where there are several.
std::unique_ptr<TimerFeed> NewTimerFeed(const LiveSource::Options& options,
                                        const LiveSource::Environment& environment) {
  return std::make_unique<TimerFeed>(*environment.resolver, environment.clock,
                                     TimerFeed::Options{.is_period_fixed = options.rate.fixed_period != 0,
                                                        .physical_addresses = options.sampling.physical_addresses &&
                                                                              environment.machine.HasSeveralNodes()});
}

// It depends on the capabilities of the moment.
bool ProcHidesOthers(const Machine& machine) {
  return machine.Read("/proc/1/stat").empty() && absl::StrContains(machine.Read("/proc/self/mounts"), "hidepid=");
}

}  // namespace

absl::StatusOr<std::unique_ptr<LiveSource>> LiveSource::Open(const Options& options, Environment environment) {
  ASSIGN_OR_RETURN(Choice choice, ChooseSource({options.kind, options.sampling, options.rate.fixed_period},
                                               environment.machine, environment.kernel.opener));
  if (options.kind != kAutoSource && !choice.trial.ok() && ErrnoOf(choice.trial) != EBUSY) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot sample ", options.kind, ": ", ExplainRefusal(choice.trial, environment.machine).Text()));
  }
  std::unique_ptr<ResolverLink> own_resolver;
  if (choice.plan.method == Method::kTimer && environment.resolver == nullptr) {
    ASSIGN_OR_RETURN(own_resolver, ResolverThread::Start(environment.kernel.opener, /*for_command=*/false));
    environment.resolver = own_resolver.get();
  }
  std::unique_ptr<LiveSource> source(new LiveSource(options, environment, std::move(choice), std::move(own_resolver)));
  source->FollowCpus();
  if (environment.finder != nullptr) {
    source->discovery_.emplace(
        DiscoveryThread::Environment{environment.kernel.opener, environment.machine, environment.clock,
                                     environment.meter, *environment.finder, source->workloads_},
        DiscoveryThread::Options());
  }
  source->Report();
  return source;
}

LiveSource::LiveSource(const Options& options, Environment environment, Choice choice,
                       std::unique_ptr<ResolverLink> own_resolver)
    : options_(options),
      environment_(environment),
      why_not_better_(std::move(choice.why_not_better)),
      own_resolver_(std::move(own_resolver)),
      timer_(choice.plan.method == Method::kTimer ? NewTimerFeed(options, environment) : nullptr),
      control_(environment.clock, [this] { Wake(); }),
      rate_(options.rate, choice.plan.period),
      cpus_(environment.kernel, environment.machine, std::move(choice.plan),
            {rate_.period(), options.ring_budget_bytes, timer_.get()}),
      health_monitor_(
          environment.machine,
          cpus_.plan().method != Method::kFaults && !options.sampling.is_selective() && options.rate.fixed_period == 0,
          environment.clock.Uptime()),
      online_(environment.machine.OnlineCpus()),
      topology_(environment.machine.ReadTopology()),
      steered_at_(environment.clock.Uptime()),
      hold_until_(steered_at_ + kLongestHold),
      workloads_(environment.machine, environment.clock, &environment.kernel.opener),
      scan_(environment.machine.PathOf("/proc"), environment.kernel.opener, workloads_, environment.finder) {}

absl::StatusOr<Round> LiveSource::NextRound() {
  const Clock& clock = environment_.clock;
  environment_.meter.ChargeThisThread();
  cpus_.Release();
  // A pause is in force only now that its events are closed.
  if (done_version_ != settings_.version) Report();
  cpus_.Wait(TimeToWait(control_.settings()));

  const bool was_paused = std::exchange(settings_, control_.settings()).paused;
  const absl::Time now = clock.Now();
  const bool is_tick = now >= next_tick_ || next_tick_ - now > absl::Seconds(1);  // The clock may have been set back.
  if (is_tick) next_tick_ = FloorToSecond(now - kTickDelay) + absl::Seconds(1) + kTickDelay;
  if (is_tick || !perf_clock_.is_set()) perf_clock_.Probe(clock, environment_.kernel.io);
  if (is_tick || was_paused != settings_.paused) FollowCpus();

  // Samples are taken before the side band is read, so that it has all that came before them.
  Round round;
  const bool can_place = perf_clock_.is_set();
  const bool hold =
      !can_place || ((wants_scan_ || scan_.is_running()) && released_ns_ == 0 && clock.Uptime() < hold_until_);
  if (!hold || settings_.paused) CollectAndSteer(is_tick, now, round);
  ReadSideBand(hold, round);
  is_holding_ = hold && cpus_.has_samplers();
  std::ranges::stable_sort(round.switches, {}, &Round::TimedSwitch::time_ns);

  const bool is_complete = (!hold || !cpus_.has_samplers()) && (timer_ == nullptr || !timer_->is_behind());
  if (is_tick && is_complete) settled_ = now - kTickDelay / 2;
  round.settled = settled_;
  round.clock = perf_clock_.wall_clock();
  round.clock_jumped = perf_clock_.TakeJump();
  round.topology = &topology_;
  round.boost = settings_.boost;
  round.ledger_ns = perf_clock_.PerfNanos(now);
  if (can_place && !hold) round.forget_before_ns = TimeToForget(now);
  health_monitor_.Note(clock.Uptime(), cpus_.has_samplers(), !round.chunks.empty(), round.ledger);
  if (is_tick || was_paused != settings_.paused) Report();
  return round;
}

void LiveSource::TakeFeedback(const Feedback& feedback) {
  spent_ = feedback.cpu_time;
  if (discovery_) discovery_->Refresh(feedback.sampled_pids);
  if (timer_ == nullptr) return;
  const double cores = std::min(options_.watch_cores_per_cpu * static_cast<double>(online_.size()),
                                kWatchShareOfBudget * options_.rate.cpu_budget);
  timer_->Watch(feedback.suspect_lines, cores * settings_.boost);
}

uint64_t LiveSource::TimeToForget(absl::Time now) const {
  const auto perf_ns = [&](absl::Time time) {
    return static_cast<uint64_t>(std::max<int64_t>(static_cast<int64_t>(perf_clock_.PerfNanos(time)), 0));
  };
  const uint64_t crowded_ns = changes_ns_.size() < kMaxChanges ? 0 : changes_ns_.front();
  return std::clamp(crowded_ns, perf_ns(now - kTaskMemory), perf_ns(now - kLeastTaskMemory));
}

absl::Duration LiveSource::TimeToWait(const Control::Settings& settings) const {
  absl::Duration wait = std::min({next_tick_ - environment_.clock.Now(), settings.change_in, absl::Seconds(1)});
  if (scan_.is_running()) wait = std::min(wait, kScanPoll);
  const bool period_is_due = rate_.period() != cpus_.period();
  if (settings.paused != settings_.paused || settings.boost != settings_.boost || period_is_due) {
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
  wants_scan_ |= cpus_.OpenMissing(online_, /*sample=*/!settings_.paused);
}

void LiveSource::CollectAndSteer(bool is_tick, absl::Time now, Round& round) {
  rate_.SetBoost(settings_.boost);
  const bool period_moves = rate_.period() != cpus_.period();
  const uint64_t busiest =
      cpus_.Collect({is_tick, settings_.paused, rate_.period(), perf_clock_.PerfNanos(now)}, round, side_band_);

  // Only a tick flushes the hardware and so has the whole count, and a short one says little. A count that spans two
  // periods, or a pause, says nothing. The timer is steered by cost alone, and needs no count.
  const absl::Duration length = environment_.clock.Uptime() - steered_at_;
  const bool is_due = rate_.IsFlooded(busiest) || (is_tick && length >= kLeastSteeredOver);
  const bool is_void = (period_moves && timer_ == nullptr) || !cpus_.has_samplers();
  if (!is_due && !is_void) return;
  const absl::Duration spent = spent_ + environment_.helper_cpu_time();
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
  for (perf::SideBand& finding : discovery_ ? discovery_->TakeFindings() : std::vector<perf::SideBand>())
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
  if (!settings_.paused)
    std::tie(health.state, health.reason) = health_monitor_.Judge(environment_.clock.Uptime(), cpus_.coverage());
  if (settings_.paused ? !cpus_.has_samplers() : !is_holding_) done_version_ = settings_.version;
  control_.Report(std::move(health), done_version_);
}

v1::Source LiveSource::Describe() const {
  v1::Source source = DescribeLive(cpus_, environment_.machine, topology_);
  source.set_boosted(settings_.boost > 1);
  if (proc_hides_others_) {
    source.add_warnings(
        "/proc hides other users' processes, so cgroups and older processes have no names; add memd's user to the "
        "group that its gid= option names");
  }
  if (rate_.is_limited()) source.add_warnings("the sample rate is lowered to keep within --cpu-budget");
  return source;
}

}  // namespace memd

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
// At the start, samples wait this long for /proc to be read, and twice as long for the processes that are running.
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
constexpr double kSideBandShareOfBudget = 0.25;
// A fixed period has no CPU budget, so side band is skipped only where one thread could hardly keep up.
constexpr double kUnbudgetedSideBandCores = 0.25;
// With fewer records than this, finding those that explain no sample costs more than it saves.
constexpr size_t kLeastRecordsToSift = 256;

std::unique_ptr<TimerFeed> NewTimerFeed(const LiveSource::Options& options, const LiveSource::Environment& environment,
                                        const SamplingPlan& plan) {
  if (plan.method != Method::kTimer) return nullptr;
  // A page's node is worth a system call for each sample only where there are several.
  const bool wants_nodes = options.sampling.physical_addresses && environment.machine.HasSeveralNodes();
  return std::make_unique<TimerFeed>(*environment.resolver, environment.clock,
                                     TimerFeed::Options{.is_period_fixed = options.rate.fixed_period != 0,
                                                        .physical_addresses = wants_nodes,
                                                        .stacks = plan.has_stacks});
}

std::unique_ptr<TimerFeed> NewFaultStacksFeed(const LiveSource::Environment& environment, const SamplingPlan& plan) {
  if (plan.method != Method::kFaults || !plan.has_stacks || environment.resolver == nullptr) return nullptr;
  return std::make_unique<TimerFeed>(*environment.resolver, environment.clock, TimerFeed::Options::ForFaults());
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
        DiscoveryThread::Options{.exec_event = ExecEvent(source->cpus_.plan())});
    source->discovery_->FollowCpus(source->cpus_.HeardCpus());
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
      timer_(NewTimerFeed(options, environment, choice.plan)),
      fault_stacks_(NewFaultStacksFeed(environment, choice.plan)),
      control_(environment.clock, [this] { Wake(); }),
      rate_(options.rate, choice.plan.period),
      cpus_(environment.kernel, environment.machine, std::move(choice.plan),
            {rate_.period(), options.ring_budget_bytes, timer_.get(), /*for_command=*/false, fault_stacks_.get()}),
      health_monitor_(
          environment.machine,
          cpus_.plan().method != Method::kFaults && !options.sampling.is_selective() && options.rate.fixed_period == 0,
          environment.clock.Uptime()),
      backlog_(options.rate.fixed_period != 0 ? kUnbudgetedSideBandCores
                                              : kSideBandShareOfBudget * options.rate.cpu_budget),
      online_(environment.machine.OnlineCpus()),
      topology_(environment.machine.ReadTopology()),
      steered_at_(environment.clock.Uptime()),
      hold_until_(steered_at_ + kLongestHold),
      workloads_(environment.machine, environment.clock, &environment.kernel.opener),
      scan_(environment.machine.PathOf("/proc"), environment.kernel.opener, environment.clock, workloads_,
            environment.finder) {}

absl::StatusOr<Round> LiveSource::NextRound() {
  const Clock& clock = environment_.clock;
  environment_.meter.ChargeThisThread();
  cpus_.Release();
  // A pause is in force only now that its events are closed.
  if (done_version_ != settings_.version) Report();
  cpus_.Wait(TimeToWait(control_.settings()));

  const Control::Settings before = std::exchange(settings_, control_.settings());
  const bool was_paused = before.paused;
  const absl::Time now = clock.Now();
  const bool is_tick = now >= next_tick_ || next_tick_ - now > absl::Seconds(1);  // The clock may have been set back.
  if (is_tick) next_tick_ = FloorToSecond(now - kTickDelay) + absl::Seconds(1) + kTickDelay;
  if (is_tick || !perf_clock_.is_set()) perf_clock_.Probe(clock, environment_.kernel.io);
  if (is_tick || was_paused != settings_.paused) FollowCpus();

  // Samples are taken before the side band is read, so that it has all that came before them.
  Round round;
  const bool can_place = perf_clock_.is_set();
  const bool may_hold = can_place && !settings_.paused && AwaitsScan();
  const bool hold = !can_place || (may_hold && HoldSamples(now, round));
  // The timer's samples wait in the resolver, so a ring of side band that fills up is no reason to ask for them.
  const bool is_due = timer_ == nullptr || is_tick || is_holding_ || backlog_.IsFull() || timer_->is_behind() ||
                      before.version != settings_.version || was_paused != settings_.paused ||
                      before.boost != settings_.boost || rate_.period() != cpus_.period();
  if ((!may_hold && !hold && is_due) || settings_.paused) CollectAndSteer(is_tick, now, round);
  if (!hold) held_.Release(round);
  round.ledger_ns = perf_clock_.PerfNanos(now);
  const uint64_t in_hand_until_ns = DrainSideBand(round);
  if (!hold && is_due) ReleaseSideBand(in_hand_until_ns, is_tick, round);
  Scan(round);
  if (discovery_) discovery_->CorrectMovedMemory(round);
  is_holding_ = hold && cpus_.has_samplers();
  std::ranges::stable_sort(round.switches, {}, &Round::TimedSwitch::time_ns);

  const bool is_complete =
      ((!hold && !may_hold) || !cpus_.has_samplers()) && (timer_ == nullptr || !timer_->is_behind());
  if (is_tick && is_complete) settled_ = now - kTickDelay / 2;
  round.settled = settled_;
  round.clock = perf_clock_.wall_clock();
  round.clock_jumped = perf_clock_.TakeJump();
  round.topology = &topology_;
  round.boost = settings_.boost;
  round.ledger_ns = perf_clock_.PerfNanos(now);
  if (can_place && !hold && is_due) round.forget_before_ns = TimeToForget(now);
  health_monitor_.Note(clock.Uptime(), cpus_.has_samplers(), !round.chunks.empty(), round.ledger);
  if (is_tick || was_paused != settings_.paused) Report();
  return round;
}

void LiveSource::TakeFeedback(const Feedback& feedback) {
  spent_ = feedback.cpu_time;
  if (discovery_) discovery_->Refresh(feedback, released_ns_);
  if (timer_ == nullptr) return;
  const double cores = std::min(options_.watch_cores_per_cpu * static_cast<double>(cpus_.coverage().wanted),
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
  if (scan_.is_reading()) wait = std::min(wait, kScanPoll);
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
  const std::vector<uint32_t> heard = cpus_.HeardCpus();
  const bool has_new_cpu = cpus_.OpenMissing(online_, /*sample=*/!settings_.paused);
  wants_scan_ |= has_new_cpu;
  if (discovery_ && (has_new_cpu || heard != cpus_.HeardCpus())) discovery_->FollowCpus(cpus_.HeardCpus());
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

bool LiveSource::AwaitsScan() const {
  const absl::Duration extra = scan_.lacks_active_processes() ? kLongestHold : absl::ZeroDuration();
  return (wants_scan_ || scan_.is_running()) && released_ns_ == 0 && environment_.clock.Uptime() < hold_until_ + extra;
}

bool LiveSource::HoldSamples(absl::Time now, Round& round) {
  if (timer_ != nullptr) return true;  // The resolver has room for them.
  CollectAndSteer(/*is_tick=*/false, now, round);
  return !cpus_.has_drained_samplers() && held_.Take(round);
}

uint64_t LiveSource::DrainSideBand(Round& round) {
  // First, so that the records that they follow from are in this round too.
  for (perf::SideBand& finding : discovery_ ? discovery_->TakeFindings() : std::vector<perf::SideBand>())
    side_band_.Add(std::move(finding));
  uint64_t lost = 0;
  const auto drain = [&](Listener& listener) {
    bool had_records = false;
    const auto intercept = [&](const perf::Record& record, const perf::EventSet& events) {
      had_records = true;
      if (record.type == perf::RecordType::kComm && (record.misc & perf::misc::kCommExec) == 0)
        perf_clock_.Observe(perf::ParseSideBand(record, events).value_or(perf::SideBand()));
      return backlog_.Add(record, events);
    };
    lost += listener.Drain(intercept, [&](perf::SideBand record) {
      newest_ns_ = std::max(newest_ns_, record.time_ns);
      side_band_.Add(std::move(record));
    });
    return had_records;
  };
  cpus_.ForEachListener(drain);
  const uint64_t in_hand_until_ns = newest_ns_ = std::max(newest_ns_, backlog_.newest_ns());
  cpus_.ForEachListener(drain);
  round.ledger.set_lost_side_band(lost);
  if (lost > 0) side_band_.Add({in_hand_until_ns, perf::Loss{perf::Loss::Cause::kFullRing, lost}});
  wants_scan_ |= lost > 0;
  return in_hand_until_ns;
}

void LiveSource::ReleaseSideBand(uint64_t until_ns, bool is_tick, Round& round) {
  const bool has_all_samples = !cpus_.plan().buffers && (timer_ == nullptr || !timer_->is_behind()) &&
                               (fault_stacks_ == nullptr || (is_tick && !fault_stacks_->is_behind()));
  const std::optional<SampledTasks> sampled = has_all_samples && backlog_.size() >= kLeastRecordsToSift
                                                  ? SampledTasks::In(round.chunks, round.ledger_ns)
                                                  : std::nullopt;
  backlog_.Release(until_ns, sampled, environment_.clock.Uptime(), [this](perf::SideBand record) {
    const auto* exit = std::get_if<perf::Exit>(&record.what);
    if ((exit != nullptr && exit->task.pid == exit->task.tid) || ++records_ % kRecordsPerChange == 0) {
      changes_ns_.push_back(record.time_ns);
      if (changes_ns_.size() > kMaxChanges) changes_ns_.pop_front();
    }
    side_band_.Add(std::move(record));
  });
  side_band_.Release(released_ns_ = until_ns, round);
}

void LiveSource::Scan(Round& round) {
  scan_.Continue(released_ns_, round);
  if (proc_hides_others_) round.census.reset();  // They would all pass for ended.
  const absl::Duration now = environment_.clock.Uptime();
  if (!wants_scan_ || !scan_.CanStart() || now < next_scan_) return;
  wants_scan_ = false;
  next_scan_ = now + kLeastBetweenScans;
  proc_hides_others_ = ProcHidesOthers(environment_.machine);
  scan_.Start(released_ns_);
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
  if (backlog_.IsSkipping(environment_.clock.Uptime())) {
    source.add_warnings(
        "processes map memory faster than --cpu-budget lets memd follow, so some data counts as unknown memory");
  }
  if (rate_.is_limited()) source.add_warnings("the sample rate is lowered to keep within --cpu-budget");
  return source;
}

}  // namespace memd

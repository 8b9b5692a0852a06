#include "daemon/sources/live/command_source.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/kernel/perf_abi.h"
#include "daemon/sources/live/describe_live.h"

namespace memd {
namespace {

// Short, so that a suspect line is watched well within a run of two seconds.
constexpr absl::Duration kRoundInterval = absl::Milliseconds(50);
// Samples reach their rings and the resolver well within this time.
constexpr absl::Duration kSettledAfter = absl::Milliseconds(500);
constexpr absl::Duration kTaskMemory = absl::Seconds(6);  // After a task has exited.
// No round may go without its samples, as it may be the last.
constexpr absl::Duration kResolverPatience = absl::Seconds(30);
constexpr double kWatchCores = 0.05;

// A command is sampled a dozen times as often as a host, and each sample has a copy of the stack.
uint64_t WantedRingBytes(const Machine& machine) {
  // Two of the largest rings, as page faults have them, and the side band.
  constexpr uint64_t kBytesPerCpu = 10 << 20, kMostBytes = 128 << 20;
  const size_t cpus = machine.OnlineCpus().size();
  return std::max(DefaultRingBudget(cpus), std::min(kBytesPerCpu * cpus, kMostBytes));
}

absl::Status Refusal(const absl::Status& error, const Machine& machine) {
  const int64_t paranoid = machine.ReadNumber("/proc/sys/kernel/perf_event_paranoid").value_or(0);
  const std::string why = ErrnoOf(error) == EACCES && paranoid > 2
                              ? absl::StrCat("perf_event_paranoid is ", paranoid,
                                             "; use sudo, or run `sudo sysctl kernel.perf_event_paranoid=2`")
                              : ExplainRefusal(error, machine).Text();
  return absl::FailedPreconditionError(absl::StrCat("cannot sample the command: ", why));
}

}  // namespace

CommandSource::CommandSource(uint32_t pid)
    : topology_(machine_.ReadTopology()), opener_(pid), workloads_(machine_, clock_) {
  // No record tells of a process that is there already.
  side_band_.Add({0, perf::Fork{.child = {pid, pid}, .parent = {}, .inherits = false}});
  if (std::optional<perf::Cgroup> cgroup = workloads_.Of(pid)) side_band_.Add({0, *std::move(cgroup)});
}

absl::StatusOr<std::unique_ptr<CommandSource>> CommandSource::Open(const Options& options, Finder& finder) {
  std::unique_ptr<CommandSource> source(new CommandSource(options.pid));
  RETURN_IF_ERROR(source->OpenEvents(options));
  if (const absl::Status status = source->SetClock(); !status.ok()) return Refusal(status, source->machine_);
  source->discovery_.emplace(DiscoveryThread::Environment{source->opener_, source->machine_, source->clock_,
                                                          source->meter_, finder, source->workloads_},
                             DiscoveryThread::Options{.follows_cpus = false,
                                                      .reads_kernel = !source->opener_.is_user_only(),
                                                      .exec_event = ExecEvent(source->cpus_.value().plan())});
  source->discovery_->Start();
  return source;
}

absl::Status CommandSource::OpenEvents(const Options& options) {
  ASSIGN_OR_RETURN(
      Choice choice,
      ChooseSource({.kind = options.kind, .fixed_period = options.fixed_period, .can_wait = false}, machine_, opener_));
  if (!choice.trial.ok()) return Refusal(choice.trial, machine_);
  const PeriodRange& range = choice.plan.period;
  uint64_t period = range.least_steered;
  if (choice.plan.method == SamplingPlan::Method::kTimer) {
    // Made a little longer than the round number, which might keep step with the command.
    constexpr double kUnround = 1.0137;
    period = static_cast<uint64_t>(absl::ToDoubleNanoseconds(absl::Seconds(kUnround / options.samples_per_second)));
  }
  CpuSet::Options sampling{.ring_budget_bytes = ClaimRingBudget(machine_, WantedRingBytes(machine_)),
                           .for_command = true};
  if (choice.plan.method != SamplingPlan::Method::kPmu) {
    ASSIGN_OR_RETURN(resolver_, ResolverThread::Start(opener_, /*for_command=*/true));
    const bool is_for_faults = choice.plan.method == SamplingPlan::Method::kFaults;
    (is_for_faults ? sampling.fault_stacks : sampling.timer) =
        &timer_.emplace(*resolver_, clock_,
                        TimerFeed::Options{.is_period_fixed = true,
                                           .physical_addresses = machine_.HasSeveralNodes(),
                                           .patience = kResolverPatience,
                                           .stacks = choice.plan.has_stacks,
                                           .is_for_faults = is_for_faults});
  }
  sampling.period = range.Nearest(options.fixed_period != 0 ? options.fixed_period : period);
  cpus_.emplace(Kernel{opener_, io_}, machine_, std::move(choice.plan), sampling);
  cpus_->OpenMissing(machine_.OnlineCpus(), /*sample=*/true);
  const CpuSet::Coverage coverage = cpus_->coverage();
  sampled_cpus_ = static_cast<uint32_t>(coverage.sampled);
  return coverage.sampled == 0 ? Refusal(coverage.error, machine_) : absl::OkStatus();
}

// The command's events do not hear this thread, so it listens to itself for a moment.
absl::Status CommandSource::SetClock() {
  class ThreadOpener final : public DirectOpener {
    absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t /*cpu*/, const Fd* leader) override {
      return PerfEventOpen(attr, /*tid=*/0, kAnyCpu, leader);
    }
  } opener;
  EventPlan event{"comm", SwitchEvent()};
  event.attr.flags = perf::flag::kSampleIdAll | perf::flag::kComm | perf::flag::kUserOnly;
  cpus_.value().plan().ShareClock(event.attr);
  ASSIGN_OR_RETURN(const std::unique_ptr<Listener> listener, Listener::Open({opener, io_}, event, 0, 0));
  perf_clock_.Probe(clock_, io_);
  listener->Drain([this](const perf::SideBand& record) { perf_clock_.Observe(record); });
  return absl::OkStatus();
}

void CommandSource::Finish() {
  has_ended_.store(true, std::memory_order_relaxed);
  Wake();
}

absl::StatusOr<Round> CommandSource::NextRound() {
  CpuSet& cpus = cpus_.value();
  cpus.Release();
  cpus.Wait(kRoundInterval);
  const absl::Time now = clock_.Now();
  Round round;
  round.last = has_ended_.load(std::memory_order_relaxed);
  round.ledger_ns = perf_clock_.PerfNanos(now);
  // Samples are taken before the side band is read, so that it has all that came before them.
  cpus.Collect({.is_tick = true, .is_last = round.last, .next_period = cpus.period(), .now_ns = round.ledger_ns}, round,
               side_band_);
  ReadSideBand(round.last, round);
  round.settled = now - kSettledAfter;
  round.clock = perf_clock_.wall_clock();
  round.topology = &topology_;
  round.forget_before_ns = round.ledger_ns - std::min<uint64_t>(round.ledger_ns, absl::ToInt64Nanoseconds(kTaskMemory));
  return round;
}

void CommandSource::ReadSideBand(bool is_last, Round& round) {
  DiscoveryThread& discovery = discovery_.value();
  discovery.AwaitKernel();
  if (is_last) discovery.Stop();
  for (perf::SideBand& finding : discovery.TakeFindings()) side_band_.Add(std::move(finding));
  const auto take = [this](perf::SideBand record) {
    newest_ns_ = std::max(newest_ns_, record.time_ns);
    side_band_.Add(std::move(record));
  };
  uint64_t lost = cpus_.value().DrainSideBand(take);
  const uint64_t in_order_until_ns = is_last ? kUnknown : newest_ns_;
  lost += cpus_.value().DrainSideBand(take);
  round.ledger.set_lost_side_band(lost);
  side_band_.Release(released_ns_ = in_order_until_ns, round);
  discovery.CorrectMovedMemory(round);
  std::ranges::stable_sort(round.switches, {}, &Round::TimedSwitch::time_ns);
}

void CommandSource::TakeFeedback(const Feedback& feedback) {
  if (timer_) timer_->Watch(feedback.suspect_lines, kWatchCores);
  discovery_.value().Refresh(feedback, released_ns_);
}

v1::Source CommandSource::Describe() const {
  v1::Source source = DescribeLive(cpus_.value(), machine_, topology_);
  source.set_cpus(sampled_cpus_);
  if (opener_.is_user_only()) source.add_warnings("time in the kernel is not sampled; that takes sudo or CAP_PERFMON");
  return source;
}

}  // namespace memd

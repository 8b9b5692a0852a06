#include "daemon/sources/timer/resolver.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/status_macros.h"
#include "daemon/sources/code/position_probe.h"
#include "daemon/sources/feedback.h"
#include "decoders/stacks/chain.h"
#include "decoders/stacks/unwinder.h"

namespace memd {
namespace {

// With the timer's own cost, this keeps the daemon from slowing any thread by 0.5%.
constexpr WatchSchedule::Options kDaemonWatching = {absl::Seconds(1), 0.001};
// A command may run for only a second or two, and its timer costs it more than this.
constexpr WatchSchedule::Options kCommandWatching = {absl::Milliseconds(100), 0.01};
// About 8 MiB of each. More pile up only while the daemon is stopped, or is far beyond its budget.
constexpr size_t kMaxWaitingSamples = 128 << 10, kMaxWaitingCallers = 1 << 20;

uint64_t TimeOf(const RegisterSample& taken) { return taken.sample.time_ns; }

// The programs and threads that have come to an end in a batch of records.
class Endings {
 public:
  explicit Endings(std::span<const perf::SideBand> records) {
    for (const perf::SideBand& record : records) {
      if (const auto* comm = std::get_if<perf::Comm>(&record.what); comm != nullptr && comm->exec)
        last_exec_ns_[comm->task.pid] = record.time_ns;
      if (const auto* exit = std::get_if<perf::Exit>(&record.what)) exited_.insert(exit->task.tid);
    }
  }

  bool HasExecAfter(uint32_t pid, uint64_t time_ns) const {
    const auto exec = last_exec_ns_.find(pid);
    return exec != last_exec_ns_.end() && exec->second > time_ns;
  }
  bool HasExited(uint32_t tid) const { return exited_.contains(tid); }

 private:
  absl::flat_hash_map<uint32_t, uint64_t> last_exec_ns_;
  absl::flat_hash_set<uint32_t> exited_;
};

}  // namespace

Resolver::Resolver(Environment environment, bool for_command)
    : clock_(environment.clock),
      timers_(environment.kernel, for_command),
      code_(environment.kernel.opener, environment.inspector),
      pages_(environment.inspector, environment.kernel.io.page_bytes()),
      schedule_(for_command ? kCommandWatching : kDaemonWatching),
      watcher_(environment.inspector, environment.kernel.io, schedule_, std::bind_front(&Resolver::AddHit, this)) {
  const SamplePosition position = ProbeSamplePosition().Verdict();
  if (position == SamplePosition::kUnknown) lacks_ |= ResolverState::kNoPosition;
  accesses_ = AccessResolver::Create(code_, position).value_or(nullptr);
  if (accesses_ == nullptr) lacks_ = ResolverState::kNoDecoder;
}

absl::Status Resolver::Handle(const ResolverRequest& request,
                              absl::FunctionRef<absl::Status(const ResolverReply&)> send) {
  const absl::Duration now = clock_.Uptime();
  const bool is_paused = request.period_ns == 0;
  wants_physical_ = (request.flags & ResolverRequest::kPhysical) != 0;
  wants_stacks_ = (request.flags & ResolverRequest::kStacks) != 0;
  samples_faults_ = (request.flags & ResolverRequest::kFaults) != 0;
  const size_t lines = is_paused ? 0 : std::min<size_t>(request.line_count, request.lines.size());
  schedule_.SetLines(std::span(request.lines).first(lines), request.watch_cores, now);
  if ((request.flags & ResolverRequest::kCollect) == 0) return absl::OkStatus();

  is_paused || samples_faults_ ? watcher_.Stop() : watcher_.Probe(now);
  timers_.Follow(request, now, records_);
  ReadTimers(now, /*is_final=*/is_paused);
  if (is_paused) ForgetCode();  // No records will tell what becomes of it.
  return Reply(now, send);
}

absl::Status Resolver::Reply(absl::Duration now, absl::FunctionRef<absl::Status(const ResolverReply&)> send) {
  static_assert(kMaxCallers <= ResolverReply::kMaxAllCallers);
  ResolverReply reply;
  uint32_t caller_count = 0;
  for (ResolvedSample sample : resolved_) {
    if (reply.sample_count == reply.samples.size() || caller_count + sample.caller_count > reply.callers.size()) {
      RETURN_IF_ERROR(send(reply));
      reply.sample_count = caller_count = 0;
    }
    std::copy_n(resolved_callers_.begin() + sample.first_caller, sample.caller_count,
                reply.callers.begin() + caller_count);
    sample.first_caller = std::exchange(caller_count, caller_count + sample.caller_count);
    reply.samples[reply.sample_count++] = sample;
  }
  resolved_.clear();
  resolved_callers_.clear();
  reply.is_last = 1;
  reply.state = TakeState(now);
  return send(reply);
}

absl::Duration Resolver::Work() {
  if (const absl::Duration now = clock_.Uptime(); now >= next_poll_) ReadTimers(now, /*is_final=*/false);
  const absl::Duration next_burst = watcher_.Work(clock_.Uptime());
  return std::min(next_poll_, next_burst) - clock_.Uptime();
}

// The mmap record that explains a sample may be in a ring that was read just before the record was written. So all are
// read twice, and only what is no newer than the first reading is taken.
void Resolver::ReadTimers(absl::Duration now, bool is_final) {
  auto& [samples, backlog, side_band, ledger] = records_;
  timers_.Drain(now, records_);
  uint64_t until_ns = is_final ? kUnknown : backlog.newest_ns();
  for (const RegisterSample& taken : samples) until_ns = std::max(until_ns, TimeOf(taken));
  for (const perf::SideBand& record : side_band) until_ns = std::max(until_ns, record.time_ns);
  timers_.Drain(now, records_);
  timers_.Steer(now, records_);
  next_poll_ = now + timers_.PollInterval();

  std::ranges::sort(samples, {}, TimeOf);
  ReleaseBacklog(until_ns, now);
  const Endings endings(side_band);
  auto record = side_band.begin();
  const auto apply_until = [&](uint64_t time_ns) {
    for (; record != side_band.end() && record->time_ns <= time_ns; ++record) Apply(*record);
  };
  auto taken = samples.begin();
  for (; taken != samples.end() && TimeOf(*taken) <= until_ns; ++taken) {
    apply_until(TimeOf(*taken));
    const ResolvedSample& sample = taken->sample;
    // /proc shows the program that a process runs now, which is not the sample's if an exec has followed.
    const bool is_replaced = endings.HasExecAfter(sample.pid, sample.time_ns);
    has_ended_ = endings.HasExited(sample.pid) && endings.HasExited(sample.tid);
    AddTimerSample(*taken, !(is_replaced || has_ended_) || code_.Knows(sample.pid), now);
  }
  apply_until(until_ns);
  samples.erase(samples.begin(), taken);
  for (RegisterSample& left : samples) left.Detach();
  timers_.Release();
  side_band.erase(side_band.begin(), record);
  if (code_.IsFull()) ForgetCode();
  pages_.Expire(now);
}

void Resolver::ReleaseBacklog(uint64_t until_ns, absl::Duration now) {
  std::vector<perf::SideBand>& side_band = records_.side_band;
  const bool has_others = !side_band.empty();
  if (records_.backlog.size() > 0) {
    SampledTasks sampled{.ids = {}, .until_ns = until_ns};
    for (const RegisterSample& taken : records_.samples) sampled.ids.insert({taken.sample.pid, taken.sample.tid});
    records_.backlog.Release(until_ns, std::move(sampled), now,
                             [&](perf::SideBand record) { side_band.push_back(std::move(record)); });
  }
  if (has_others) std::ranges::stable_sort(side_band, {}, &perf::SideBand::time_ns);
}

void Resolver::Apply(const perf::SideBand& record) {
  const auto forget_task = [&](perf::TaskId task) {
    if (task.tid == task.pid) return ForgetProcess(task.pid);
    schedule_.ForgetThread(task.tid);
    if (accesses_ != nullptr) accesses_->ForgetThread(task.pid, task.tid);
  };
  if (const auto* fork = std::get_if<perf::Fork>(&record.what)) {
    forget_task(fork->child);
    if (fork->child.tid == fork->child.pid) code_.OnFork(fork->child.pid, fork->parent.pid);
  } else if (const auto* exit = std::get_if<perf::Exit>(&record.what)) {
    forget_task(exit->task);
    if (exit->task.tid == exit->task.pid) code_.Forget(exit->task.pid);
  } else if (const auto* comm = std::get_if<perf::Comm>(&record.what); comm != nullptr && comm->exec) {
    ForgetProcess(comm->task.pid);
    code_.OnExec(comm->task.pid);
  } else if (const auto* mmap = std::get_if<perf::Mmap>(&record.what)) {
    code_.OnMmap(*mmap);
    if (accesses_ != nullptr) accesses_->OnCodeMapped(mmap->task.pid);
  } else if (const auto* loss = std::get_if<perf::Loss>(&record.what)) {
    if (loss->cause == perf::Loss::Cause::kFullRing) ForgetCode();
  }
}

void Resolver::ForgetProcess(uint32_t pid) {
  if (accesses_ != nullptr) accesses_->ForgetProcess(pid);
  pages_.Forget(pid);
  schedule_.ForgetProcess(pid);
}

void Resolver::ForgetCode() {
  for (const uint32_t pid : code_.ForgetAll()) {
    if (accesses_ != nullptr) accesses_->ForgetProcess(pid);
    pages_.Forget(pid);
  }
}

void Resolver::AddTimerSample(const RegisterSample& taken, bool can_decode, absl::Duration now) {
  ResolvedSample sample = taken.sample;
  // Tasks outside our pid namespace all have the id 0.
  const bool has_process = sample.pid != 0 && sample.pid != perf::kNoTask;
  can_decode &= has_process && accesses_ != nullptr;
  if (samples_faults_) {
    sample.op = Op::kFault;
  } else if (sample.mode == Mode::kUser && has_process) {
    code_.SetSample(sample, has_ended_);
    if (can_decode) accesses_->ResolveTimerSample(taken.registers(), sample);
    if (sample.address != kUnknown && !has_ended_) pages_.Fill(wants_physical_, sample);
    schedule_.NoteSample(sample, now);
  }
  if (wants_stacks_ && sample.mode != Mode::kGuest) {
    sample.stack_end = StackEnd::kCut;
    if (resolved_callers_.size() < kMaxWaitingCallers) {
      sample.stack_end = FindCallers(taken, can_decode);
      sample.first_caller = static_cast<uint32_t>(resolved_callers_.size());
      sample.caller_count = static_cast<uint32_t>(callers_.size());
      resolved_callers_.insert(resolved_callers_.end(), callers_.begin(), callers_.end());
    }
  }
  Add(sample);
}

StackEnd Resolver::FindCallers(const RegisterSample& taken, bool can_decode) {
  const RawStack stack = taken.stack();
  callers_.clear();
  stacks::AppendKernelCallers(stack, callers_);
  if (taken.abi == 0) return StackEnd::kUnverified;  // A kernel thread has no more.
  ResolvedSample in_user_mode = taken.sample;
  in_user_mode.ip = stacks::UserInstruction(stack).value_or(kUnknown);
  const bool lacks_kernel_part = taken.sample.mode == Mode::kKernel && callers_.empty();
  if (!can_decode || in_user_mode.ip == kUnknown || lacks_kernel_part) return StackEnd::kCut;
  code_.SetSample(in_user_mode, has_ended_);
  return accesses_->FindCallers(stack, in_user_mode, callers_);
}

void Resolver::AddHit(const RegisterSample& hit, uint64_t watched) {
  constexpr uint64_t kLineBytes = Feedback::SuspectLine::kBytes;
  ResolvedSample sample = hit.sample;
  code_.SetSample(sample);
  if (accesses_ != nullptr) accesses_->ResolveWatchpointHit(hit.registers(), watched, kWatchedBytes, sample);
  if (sample.address == kUnknown || sample.access_bytes == 0) {
    sample.address = watched;
    sample.access_bytes = 0;
  } else {
    // A write of several words is caught at each of them, and belongs to the watched line even if it starts before it.
    const uint64_t line = watched - watched % kLineBytes;
    const uint64_t end = std::min(sample.address + sample.access_bytes, line + kLineBytes);
    sample.address = std::max(sample.address, line);
    sample.access_bytes = static_cast<uint16_t>(end - sample.address);
    const uint64_t words = (end - 1) / kWatchedBytes - sample.address / kWatchedBytes + 1;
    sample.period = std::max<uint64_t>(sample.period / words, 1);
  }
  sample.op = Op::kWatch;
  Add(sample);
}

void Resolver::Add(const ResolvedSample& sample) {
  if (resolved_.size() < kMaxWaitingSamples) return resolved_.push_back(sample);
  records_.ledger.set_lost(records_.ledger.lost() + 1);
}

ResolverState Resolver::TakeState(absl::Duration now) {
  ResolverState state{
      .lacks = lacks_, .throttles = static_cast<uint32_t>(records_.ledger.throttles()), .lost = records_.ledger.lost()};
  records_.ledger.Clear();
  timers_.Describe(state);
  watcher_.Describe(now, state);
  if (wants_physical_ && pages_.frames_are_hidden()) state.lacks |= ResolverState::kNoPhysical;
  return state;
}

}  // namespace memd

#include "daemon/daemon.h"

#include <spdlog/spdlog.h>
#include <sys/wait.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/defaults.h"
#include "base/mutex.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "daemon/engine/engine.h"
#include "daemon/history/state_directory.h"
#include "daemon/kernel/cgroup_namespace.h"
#include "daemon/kernel/confinement.h"
#include "daemon/kernel/memory.h"
#include "daemon/kernel/notify.h"
#include "daemon/kernel/opener_process.h"
#include "daemon/kernel/privileges.h"
#include "daemon/sampling_threads.h"
#include "daemon/sources/pmu/cpu_selection.h"
#include "profile/query/state_name.h"

namespace memd {
namespace {

// One thread keeps up with far more, but a round should be over soon after its tick.
constexpr size_t kCpusPerThread = 128;
// A listed sample takes 450 bytes, and a reader's may take a thirtieth of the budget. On their way
// there, and as printed lines, samples take about three times as much again.
constexpr uint64_t kBudgetPerListedSample = 30 * 450;

// Trimming the allocator and checking the TLS files each cost a little, and neither is urgent.
constexpr uint64_t kSecondsBetweenTrims = 30, kSecondsBetweenCertificateChecks = 10;

// The more CPUs there are, the more of the budget of 2% of a core goes on totals, and the less is left for detail:
// 3,000 rows a second up to 64 CPUs, falling to 1,000 at 192 CPUs.
uint32_t DefaultDetailRate(const v1::Source& source) {
  return std::clamp(192'000 / std::max({source.cpus(), source.cpus_online(), 1U}), 1000U, 3000U);
}

// Every thread blocks these, and the main thread waits for them. The others wake it with SIGUSR1.
sigset_t AwaitedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGUSR1}) sigaddset(&signals, signal);
  return signals;
}

bool CollectsNothing(v1::Status::State state) {
  return state == v1::Status::STATE_BLIND || state == v1::Status::STATE_BROKEN;
}

void LogState(v1::Status::State state, const std::string& reason) {
  const auto level = state == v1::Status::STATE_DEGRADED ? spdlog::level::warn : spdlog::level::info;
  spdlog::log(CollectsNothing(state) ? spdlog::level::err : level, "{}{}{}", StateName(state),
              reason.empty() ? "" : ": ", reason);
}

// Warns only root: an unconfined process of any other user can do little harm.
void WarnIfUnconfined(const absl::Status& status) {
  if (status.ok() || geteuid() != 0) return;
  spdlog::warn("memd cannot confine itself here ({}); run it as a user of its own, as its systemd unit does",
               Printable(status.message()));
}

absl::Status CheckRunning(absl::string_view name, pid_t child) {
  int status = 0;
  if (waitpid(child, &status, WNOHANG) <= 0) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("the ", name, " process has died",
                                          WIFSIGNALED(status) ? absl::StrCat(" of signal ", WTERMSIG(status)) : ""));
}

// Logs when a problem begins and when it ends.
class ProblemLog {
 public:
  explicit ProblemLog(const char* all_clear) : all_clear_(all_clear) {}

  // `text` is empty while all is well.
  void Log(const std::string& text) {
    if (std::exchange(is_present_, !text.empty()) == !text.empty()) return;
    is_present_ ? spdlog::error("{}", Printable(text)) : spdlog::info("{}", all_clear_);
  }

 private:
  const char* const all_clear_;
  bool is_present_ = false;
};

// Identifies a recording by its record count and time span, so that a copy matches. Never 0, which means live.
uint64_t Fingerprint(const v1::Status& recording) {
  uint64_t hash = 0;
  for (const uint64_t word :
       {recording.ledger().decoded(), static_cast<uint64_t>(absl::ToUnixNanos(FromProto(recording.start()))),
        static_cast<uint64_t>(absl::ToUnixNanos(FromProto(recording.end())))}) {
    hash = (std::rotl(hash, 32) ^ word) * kHashMultiplier;
  }
  return hash | 1;
}

absl::Duration PlayedOf(uint64_t recording, const History& history) {
  int64_t played_ns = 0;
  for (const WindowPtr& window : history.All()) {
    if (window->replay.recording() == recording) played_ns = std::max(played_ns, window->replay.played_ns());
  }
  return absl::Nanoseconds(played_ns);
}

class Daemon {
 public:
  Daemon(const Config& config, OpenerProcess& opener, std::unique_ptr<ResolverProcess> resolver)
      : config_(config),
        opener_(opener),
        resolver_(std::move(resolver)),
        finder_(opener, clock_, {is_live(), config.symfs}),
        served_{clock_, clock_.Now(), config.memory_budget_bytes,
                History(absl::ToUnixMicros(clock_.Now()), MemoryShares(config.memory_budget_bytes).history / 2),
                SampleTap(config.memory_budget_bytes / kBudgetPerListedSample)} {
    served_.health = std::bind_front(&Daemon::CurrentHealth, this);
  }

  absl::Status Run();

 private:
  bool is_live() const { return config_.replay.path.empty(); }
  absl::Duration HelperCpuTime() const;
  Health CurrentHealth();
  absl::Status OpenHistory();
  absl::Status OpenLive();
  absl::Status OpenReplay();
  void OnFiled(const Delivery& delivery);
  void OnFailure(const absl::Status& status);
  absl::Status Serve(const RunDir& run_dir);
  absl::Status Supervise(Endpoints& endpoints);

  const Config& config_;
  OpenerProcess& opener_;
  std::unique_ptr<ResolverProcess> resolver_;  // Null once the source is known not to need it.
  Clock clock_;
  Finder finder_;
  EventIo io_;
  CpuMeter meter_;
  const Machine machine_;
  Served served_;
  std::optional<Retention> retention_;
  std::unique_ptr<Source> source_;
  LiveSource* live_ = nullptr;  // The source, unless it is a replay.
  std::function<bool(Window&)> mark_;

  Mutex mutex_;
  Health replay_health_ ABSL_GUARDED_BY(mutex_){v1::Status::STATE_REPLAYING, "", {}};
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

absl::Status Daemon::Run() {
  ASSIGN_OR_RETURN(const std::unique_ptr<RunDir> run_dir, RunDir::Claim(config_.run_dir));
  const bool could_read = access(config_.replay.path.c_str(), R_OK) == 0;
  absl::Status status = OpenHistory();
  // Sampling starts before the sockets are there, so that whatever happens after that is seen.
  if (status.ok() && is_live()) status = OpenLive();
  if (status.ok()) status = run_dir->Listen(config_.socket_group);
  if (status.ok()) status = KeepCapabilities(0);
  RETURN_IF_ERROR(status);
  if (could_read && access(config_.replay.path.c_str(), R_OK) != 0) {
    return absl::PermissionDeniedError(
        "memd gives up root's powers before it reads a recording; replay it as its owner, without sudo");
  }
  std::vector written = {config_.run_dir};
  if (!served_.state_dir.empty()) written.push_back(config_.state_dir);
  WarnIfUnconfined(WriteOnlyUnder(written));
  return Serve(*run_dir);
}

absl::Duration Daemon::HelperCpuTime() const {
  return CpuTimeOfProcess(opener_.pid()) + (resolver_ ? CpuTimeOfProcess(resolver_->pid()) : absl::ZeroDuration());
}

Health Daemon::CurrentHealth() {
  const MutexLock lock(mutex_);
  Health health = served_.control == nullptr ? replay_health_ : served_.control->health();
  if (!config_.host.empty()) health.source.set_host(config_.host);
  health.helper_cpu_time = HelperCpuTime();
  return health;
}

absl::Status Daemon::OpenHistory() {
  absl::StatusOr<std::unique_ptr<Archive>> archive = nullptr;
  if (config_.state_dir == kDefaultStateDir) TakeOverHistory(config_.state_dir);
  if (!config_.state_dir.empty()) archive = Archive::Open(config_.state_dir, config_.disk_budget_bytes);
  if (!archive.ok()) {
    if (!config_.state_dir_is_default || absl::IsAlreadyExists(archive.status())) return archive.status();
    served_.state_dir_error = Printable(archive.status().message());
  } else if (*archive != nullptr) {
    served_.state_dir = Printable(config_.state_dir);
    served_.disk_budget_bytes = config_.disk_budget_bytes;
  }
  retention_.emplace(served_.history, std::move(archive).value_or(nullptr),
                     MemoryShares(config_.memory_budget_bytes).history, clock_);
  served_.history_id = retention_->id();
  for (const std::string& warning : retention_->warnings()) spdlog::warn("{}", warning);
  return absl::OkStatus();
}

absl::Status Daemon::OpenLive() {
  LiveSource::Options options = config_.live;
  options.ring_budget_bytes = ClaimRingBudget(machine_, options.ring_budget_bytes);
  if (options.ring_budget_bytes < config_.live.ring_budget_bytes) {
    spdlog::warn(
        "the limit on locked memory allows only {} KiB of --ring-budget; raise it with `ulimit -l` or LimitMEMLOCK",
        options.ring_budget_bytes >> 10);
  }
  ASSIGN_OR_RETURN(std::unique_ptr<LiveSource> live,
                   LiveSource::Open(options, {{opener_, io_},
                                              machine_,
                                              clock_,
                                              meter_,
                                              &finder_,
                                              resolver_.get(),
                                              std::bind_front(&Daemon::HelperCpuTime, this)}));
  if (!live->uses_resolver()) resolver_ = nullptr;

  const v1::Source source = live->Describe();
  spdlog::info("source: {} ({}), period {}", source.kind(), absl::StrJoin(source.events(), " and "), source.period());
  if (const std::optional<Diagnosis>& why = live->why_not_better()) {
    spdlog::info("this source has no levels or latencies: {}", why->Text());
  }
  live_ = live.get();
  served_.control = &live->control();
  served_.caught_up.Notify();
  source_ = std::move(live);
  return absl::OkStatus();
}

absl::Status Daemon::OpenReplay() {
  ReplaySource::Options options = config_.replay;
  if (!RecordingSource::IsRepeatable(options.path)) {
    return absl::InvalidArgumentError("--replay reads its recording twice; save this one to a file");
  }
  ASSIGN_OR_RETURN(const v1::Status whole,
                   NewEngine({.path = options.path, .spe_table = options.spe_table})->GetStatus());
  options.first_ns = absl::ToUnixNanos(FromProto(whole.start()));
  options.last_ns = absl::ToUnixNanos(FromProto(whole.end()));
  options.start = options.ends_now ? served_.started : clock_.Now();
  spdlog::info("source: a replay of {} ({} records{})", whole.source().recording(), whole.ledger().decoded(),
               whole.source().simulated() ? ", SIMULATED" : "");
  const uint64_t recording = Fingerprint(whole);
  options.played = PlayedOf(recording, served_.history);
  if (options.played > absl::ZeroDuration()) {
    spdlog::info("history has its first {} already", absl::FormatDuration(options.played));
  }
  auto replay = std::make_unique<ReplaySource>(options, clock_);
  mark_ = [recording, stored = options.played, &replay = *replay](Window& window) {
    const absl::Duration played = replay.PlayedBy(window.coverage.end());
    window.replay.set_recording(recording);
    window.replay.set_played_ns(absl::ToInt64Nanoseconds(played));
    return played > stored || stored == absl::ZeroDuration();
  };
  source_ = std::move(replay);
  const MutexLock lock(mutex_);
  replay_health_.source = whole.source();
  if (!options.ends_now) served_.caught_up.Notify();
  return absl::OkStatus();
}

void Daemon::OnFiled(const Delivery& delivery) {
  if (is_live()) return;
  if (delivery.settled == absl::InfiniteFuture()) {
    const MutexLock lock(mutex_);
    replay_health_.state = v1::Status::STATE_FINISHED;
  }
  if (delivery.settled >= FloorToSecond(served_.started) && !served_.caught_up.HasBeenNotified())
    served_.caught_up.Notify();
}

void Daemon::OnFailure(const absl::Status& status) {
  const MutexLock lock(mutex_);
  failure_ = status;
  kill(getpid(), SIGUSR1);
}

absl::Status Daemon::Serve(const RunDir& run_dir) {
  Endpoints endpoints(config_.endpoints, served_);
  absl::Status status = endpoints.Start(run_dir);
  WarnIfUnconfined(ForbidUnneededCalls());  // Looking up a name to listen on may have needed a connection.
  if (status.ok() && !is_live()) status = OpenReplay();
  std::optional<SamplingThreads> sampling;
  if (status.ok()) {
    const size_t threads = is_live() ? 1 + machine_.OnlineCpus().size() / (kCpusPerThread + 1) : 1;
    if (live_ != nullptr) live_->StartDiscovery();
    sampling.emplace(
        *source_, finder_, meter_, *retention_, served_,
        SamplingThreads::Options{threads, config_.detail_rate.value_or(DefaultDetailRate(CurrentHealth().source)),
                                 mark_, config_.host, std::bind_front(&Endpoints::Count, &endpoints),
                                 std::bind_front(&Daemon::OnFiled, this), std::bind_front(&Daemon::OnFailure, this)});
    spdlog::info("listening on {}/{}", config_.run_dir, std::string(kReadSocket));
    if (const auto& address = config_.endpoints.listen)
      spdlog::info("listening on {}, with mutual TLS", address->Text());
    if (const auto& address = config_.endpoints.http) spdlog::info("serving http://{}/metrics", address->Text());
    NotifyManager("READY=1");
    status = Supervise(endpoints);
    NotifyManager("STOPPING=1");
  }
  served_.stopping = true;
  return status;
}

// Logs each change of state and each new warning, until it is time to stop.
absl::Status Daemon::Supervise(Endpoints& endpoints) {
  const sigset_t signals = AwaitedSignals();
  v1::Status::State logged = v1::Status::STATE_SAMPLING;
  absl::flat_hash_set<std::string> warned;
  ProblemLog disk("history is being stored again");
  ProblemLog certificate("the files of TLS are in order again");
  for (uint64_t turn = 0; true; ++turn) {
    const Health health = served_.health();
    // A quiet host goes in and out of idleness all day.
    const auto state = health.state == v1::Status::STATE_IDLE ? v1::Status::STATE_SAMPLING : health.state;
    if (std::exchange(logged, state) != state) {
      LogState(state, health.reason);
      endpoints.SetHealthy(!CollectsNothing(state));
    }
    // A restart may help a daemon that has stalled, but not one whose PMU is missing or silent.
    if (!health.is_stalled) NotifyManager(absl::StrCat("WATCHDOG=1\nSTATUS=", StateName(state)));
    for (const std::string& warning : health.source.warnings()) {
      if (warned.insert(warning).second) spdlog::warn("{}", warning);
    }
    disk.Log(served_.DiskWarning());
    if (turn % kSecondsBetweenTrims == 0 || ResidentMemory::Read().own_bytes > config_.memory_budget_bytes / 2)
      TrimAllocator();
    if (turn % kSecondsBetweenCertificateChecks == 0) certificate.Log(endpoints.CheckCertificate());

    const timespec second{.tv_sec = 1, .tv_nsec = 0};
    const int signal = sigtimedwait(&signals, nullptr, &second);
    if (signal == SIGTERM || signal == SIGINT || signal == SIGHUP) return absl::OkStatus();
    if (signal == SIGCHLD) {
      RETURN_IF_ERROR(CheckRunning("opener", opener_.pid()));
      if (resolver_ != nullptr) RETURN_IF_ERROR(CheckRunning("resolver", resolver_->pid()));
    }
    const MutexLock lock(mutex_);
    RETURN_IF_ERROR(failure_);
  }
}

// Threads and processes inherit what this sets, so it comes before any of them.
void PrepareToSample() {
  AvoidReservedCpus(Machine());
  if (const absl::Status status = SeeHostsCgroupPaths(); !status.ok()) {
    spdlog::warn(
        "paths of cgroups will be relative to this container's ({}); for the host's, add the capability SYS_ADMIN",
        std::string(status.message()));
  }
}

}  // namespace

absl::Status RunDaemon(const Config& config) {
  const sigset_t signals = AwaitedSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const bool is_live = config.replay.path.empty();
  if (is_live) PrepareToSample();
  ASSIGN_OR_RETURN(const std::unique_ptr<OpenerProcess> opener,
                   OpenerProcess::Start({.samples = is_live, .call_chains = config.live.sampling.stacks == true}));
  // The source is not chosen yet, but this is the last moment at which the process has one thread and has read nothing.
  std::unique_ptr<ResolverProcess> resolver;
  if (is_live) {
    ClaimRingBudget(Machine(), config.live.ring_budget_bytes);  // For the limits, which the resolver inherits.
    ASSIGN_OR_RETURN(resolver, ResolverProcess::Start(opener->TakeResolverSocket()));
  }
  return Daemon(config, *opener, std::move(resolver)).Run();
}

}  // namespace memd

// The live daemon under everything at once, for $SOAK_MINUTES. `./dev soak` runs it.

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "daemon/kernel/event_io.h"
#include "daemon/kernel/machine.h"
#include "daemon/kernel/opener.h"
#include "decoders/perf/abi.h"
#include "test/end_to_end/hosts.h"
#include "test/end_to_end/live_fixture.h"

namespace memd::fixtures {
namespace {

constexpr absl::Duration kCycle = absl::Seconds(15);
constexpr int64_t kBudgetMib = 128;

// The kernel's own count of samples of the machine's page faults, which owes nothing to the daemon. Its rings are
// paused, so all count as lost. A plain counter would not do: a few faults in a million are counted but give no sample.
class FaultCount {
 public:
  // Fails before Linux 6.0.
  absl::Status Start() {
    constexpr uint64_t kPauseOutput = _IOW('$', 9, uint32_t);
    using perf::read_format::kTimeEnabled, perf::read_format::kTimeRunning, perf::read_format::kLost;
    for (const uint32_t cpu : Machine().OnlineCpus()) {
      ASSIGN_OR_RETURN(Fd event, DirectOpener().OpenEvent({.type = perf::kSoftwarePmu,
                                                           .config = perf::software::kPageFaults,
                                                           .period = 1,
                                                           .read_format = kTimeEnabled | kTimeRunning | kLost},
                                                          cpu, nullptr));
      rings_.push_back(io_.Map(event, 0, 2 * io_.page_bytes()).value());
      EXPECT_EQ(ioctl(event.get(), kPauseOutput, 1), 0);
      events_.push_back(std::move(event));
    }
    return absl::OkStatus();
  }
  uint64_t Read() {
    uint64_t sum = 0;
    for (const Fd& event : events_) sum += io_.Read(event).value().lost;
    return sum;
  }

 private:
  EventIo io_;
  std::vector<Fd> events_;
  std::vector<Mapped> rings_;
};

// Of a daemon and its children together.
struct Footprint {
  int64_t memory_mib = 0;  // With the rings and the program's text.
  int64_t descriptors = 0;
  int64_t threads = 0;

  void Widen(const Footprint& other) {
    for (const auto member : {&Footprint::memory_mib, &Footprint::descriptors, &Footprint::threads})
      this->*member = std::max(this->*member, other.*member);
  }
  std::string Text() const {
    return absl::StrFormat("%d MiB, %d descriptors, %d threads", memory_mib, descriptors, threads);
  }
};

// A memory cgroup, in which the kernel kills a daemon that goes past its limit, as it would in a pod.
class MemoryCgroup {
 public:
  explicit MemoryCgroup(const std::string& name) {
    for (const absl::string_view line : absl::StrSplit(ReadText("/proc/self/cgroup").value_or(""), '\n')) {
      const size_t at = line.find(":memory:");
      if (at != absl::string_view::npos)
        parent_ = absl::StrCat("/sys/fs/cgroup/memory", line.substr(line.find('/', at)));
    }
    const bool is_version1 = parent_ != "/sys/fs/cgroup";
    path_ = absl::StrCat(parent_, "/", name, "-", getpid());
    limit_file_ = path_ + (is_version1 ? "/memory.limit_in_bytes" : "/memory.max");
    mkdir(path_.c_str(), 0755);
  }
  ~MemoryCgroup() { rmdir(path_.c_str()); }

  bool works() const { return std::filesystem::exists(limit_file_); }
  // A shell command that moves the shell into it.
  std::string Enter() const { return absl::StrCat("echo $$ >", path_, "/cgroup.procs; "); }
  void SetLimit(int64_t mib) const { WriteFile(limit_file_, absl::StrCat(mib << 20)); }

 private:
  std::string parent_ = "/sys/fs/cgroup";
  std::string path_;
  std::string limit_file_;
};

// It has sent `text`, and will never read.
template <typename Address>
Fd Stalled(const Address& address, const std::string& text) {
  const auto* const generic = reinterpret_cast<const sockaddr*>(&address);
  Fd connection(socket(generic->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  EXPECT_EQ(connect(connection.get(), generic, sizeof(address)), 0);
  send(connection.get(), text.data(), text.size(), MSG_NOSIGNAL);
  return connection;
}

// A resolver keeps up to 128 binaries open, and page tables for a few seconds.
constexpr int64_t kMoreDescriptors = 128 + 16;

class SoakTest : public LiveFixture {
 protected:
  void TearDown() override {
    daemon_.reset();
    timer_.reset();
  }

  std::string HistoryPath() const { return absl::StrCat("/proc/", daemon_->pid(), "/root", state_, "/history/"); }

  // The small disk is in memory, and the kernel charges history on it to the daemon.
  void FollowHistoryWithLimit() {
    constexpr int64_t kGrowthMib = 8;  // The most that it grows by between two calls.
    int64_t bytes = 0;
    const std::string history = HistoryPath();
    for (const std::string& name : ListDirectory(history)) {
      std::error_code deleted;
      const uintmax_t size = std::filesystem::file_size(history + name, deleted);
      bytes += deleted ? 0 : static_cast<int64_t>(size);
    }
    // Segments that have just been deleted stay charged while a query holds them, so the limit never falls.
    most_history_mib_ = std::max(most_history_mib_, bytes >> 20);
    memory_.SetLimit(kBudgetMib + kRingsMib + most_history_mib_ + kGrowthMib);
  }

  bool IsStoring() const {
    return !Shell("find " + HistoryPath() + " -name '*.memd' -size +0 -newermt '-3 seconds'").out.empty();
  }

  void StartOnSmallDisk() {
    daemon_ = std::make_unique<Process>(std::vector<std::string>{
        "unshare", "--mount", "sh", "-ec",
        absl::StrCat(memory_.Enter(), "mkdir ", state_, "; mount -t tmpfs -o size=160m none ", state_, "; exec ", kMemd,
                     " --source faults --period 1 --ring-budget ", kRingsMib, "MiB --disk-budget 128MiB --run-dir ",
                     run_dir_, " --state-dir ", state_, " --http ", http_)});
    ASSERT_TRUE(Eventually([&] { return DaemonClient(Target()).GetStatus().ok(); })) << daemon_->err();
  }

  // A second daemon goes through the same storms with the timer, and has a line to watch.
  void StartTimer() {
    timer_memory_.SetLimit(kBudgetMib + kRingsMib);
    timer_ = std::make_unique<Process>(
        std::vector<std::string>{"sh", "-ec",
                                 absl::StrCat(timer_memory_.Enter(), "exec ", kMemd,
                                              " --source timer --rate 1000 --cpu-budget 100 --ring-budget ", kRingsMib,
                                              "MiB --disk-budget 8MiB --run-dir ", directory_ / "timer",
                                              " --state-dir ", directory_ / "timer")});
    ASSERT_TRUE(Eventually([&] { return DaemonClient(TimerTarget()).GetStatus().ok(); })) << timer_->err();
  }
  std::string TimerTarget() const { return absl::StrCat("unix:", directory_ / "timer/memd.sock"); }

  void ExpectTimerIsSound(const Footprint& before) {
    std::cout << "The timer's daemon at its peak: " << timer_peak_.Text() << '\n';
    EXPECT_LE(timer_peak_.memory_mib, kBudgetMib + kRingsMib);
    EXPECT_TRUE(Eventually([&] { return MeasureResolver().descriptors <= before.descriptors + kMoreDescriptors; }));
    const v1::Ledger ledger = DaemonClient(TimerTarget()).GetStatus().value().ledger();
    std::cout << "The timer's ledger: " << ledger.ShortDebugString() << '\n';
    EXPECT_EQ(ledger.malformed(), 0);
    EXPECT_GT(ledger.decoded(), ledger.no_instruction() + ledger.no_address());
    EXPECT_TRUE(Eventually([&] {
      const v1::Status::State state = DaemonClient(TimerTarget()).GetStatus().value().state();
      return state == v1::Status::STATE_SAMPLING || state == v1::Status::STATE_IDLE;
    }));
    timer_->Signal(SIGTERM);
    EXPECT_EQ(timer_->Wait().status, 0);
  }

  static std::vector<pid_t> ProcessesOf(const Process& daemon) {
    std::vector<pid_t> pids = {daemon.pid(), ChildPid(daemon, "memd-opener"), ChildPid(daemon, "memd-resolver")};
    std::erase(pids, 0);
    return pids;
  }
  Footprint Measure() const { return MeasureAll(ProcessesOf(*daemon_)); }
  Footprint MeasureResolver() const { return MeasureAll({ChildPid(*timer_, "memd-resolver")}); }
  Footprint MeasureAll(const std::vector<pid_t>& pids) const {
    Footprint sum;
    for (const pid_t pid : pids) {
      sum.memory_mib += MemoryMib(pid, "VmRSS");
      for (const std::string& fd : ListDirectory(absl::StrCat("/proc/", pid, "/fd"))) {
        std::error_code closed;
        const std::string file = std::filesystem::read_symlink(absl::StrCat("/proc/", pid, "/fd/", fd), closed);
        // The binaries of the machine's other programs are held for a while too, and those come and go as they like.
        const bool is_ours = !file.starts_with('/') || file.starts_with(directory_.path()) ||
                             file.starts_with("/memfd:") || file.starts_with("/proc/");
        sum.descriptors += is_ours && !closed ? 1 : 0;
      }
      sum.threads += std::ssize(ListDirectory(absl::StrCat("/proc/", pid, "/task")));
    }
    return sum;
  }

  // Clients come, stall and vanish; the daemon is stopped for a while; and every other time, the disk is full.
  Footprint RunCycle(bool fills_disk) {
    const absl::Time start = absl::Now();
    const auto at = [&](double part) { absl::SleepFor(start + part * kCycle - absl::Now()); };
    const std::string filler = absl::StrCat("/proc/", daemon_->pid(), "/root", state_, "/filler");
    if (fills_disk) Shell("cat /dev/zero >" + filler);

    std::vector<std::unique_ptr<Process>> clients;
    for (const char* command : {"watch --sort workload,comm,dso,symbol --limit 0", "watch", "samples --format csv",
                                "snapshot --since 1h -o /dev/null"})
      clients.push_back(Spawn(Command(command, "admin.sock")));
    sockaddr_un local{AF_UNIX, {}};
    (run_dir_ + "/memd.sock").copy(local.sun_path, sizeof(local.sun_path) - 1);
    const sockaddr_in http{AF_INET, htons(std::stoi(http_.substr(http_.find(':') + 1))), {htonl(INADDR_LOOPBACK)}, {}};
    std::vector<Fd> connections;
    for (int i = 0; i < 40; ++i)
      connections.push_back(Stalled(local, i % 2 == 0 ? "" : "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"));
    for (const char* text :
         {"GET /met", "GET /metrics HTTP/1.0\r\n\r\n", "GET /debug/pprof/memaccess HTTP/1.0\r\n\r\n"})
      connections.push_back(Stalled(http, text));

    Footprint peak;
    for (int tenth = 1; tenth <= 10; ++tenth) {
      at(tenth / 10.0);
      peak.Widen(Measure());
      FollowHistoryWithLimit();
      for (size_t i = 0; tenth == 1 && i < clients.size(); ++i) clients[i]->Signal(SIGSTOP);
      for (const Process* daemon : {daemon_.get(), timer_.get()}) {
        if (tenth == 3 || tenth == 5) daemon->Signal(tenth == 3 ? SIGSTOP : SIGCONT);
      }
      if (tenth == 5) timer_peak_.Widen(MeasureAll(ProcessesOf(*timer_)));
      if (tenth == 7) ExpectBalanced(Ask("workload,symbol"));
    }
    // History that has reached its budget makes room from its own segments, and so may not notice a full disk.
    EXPECT_TRUE(Eventually([&] { return Status().daemon().disk_error().empty() ? IsStoring() : fills_disk; }));
    std::filesystem::remove(filler);
    return peak;
  }

  v1::Ledger ExpectBalanced(const v1::QueryRequest& request) const {
    v1::Answer answer;
    const absl::Status status = DaemonClient(Target()).Query(request, Into(answer));
    EXPECT_TRUE(status.ok()) << status;
    uint64_t in_rows = 0;
    for (const v1::Row& row : answer.rows()) in_rows += row.measures().samples();
    EXPECT_EQ(in_rows, answer.summary().ledger().decoded());
    return answer.summary().ledger();
  }

  // The peaks of each quarter of the time.
  std::array<Footprint, 4> Soak(int minutes, const std::string& cgroup) {
    std::vector<std::unique_ptr<Process>> churns;
    for (const std::string& kind : std::vector<std::string>{"faults", "threads", "mappings", "buffers",
                                                            "processes " + directory_.path(), "cgroups " + cgroup})
      churns.push_back(Spawn("test/end_to_end/churn " + kind));
    churns.push_back(Spawn("test/vm/sharer 1000000"));
    std::array<Footprint, 4> peaks;
    const absl::Time start = absl::Now();
    std::vector<int64_t> cycles_mib;
    for (int cycle = 0, quarter = 0; quarter < 4 && !HasFailure(); ++cycle) {
      const Footprint peak = RunCycle(/*fills_disk=*/cycle % 2 == 1);
      peaks.at(quarter).Widen(peak);
      cycles_mib.push_back(peak.memory_mib);
      if (absl::Now() - start < absl::Minutes(minutes) * (quarter + 1) / 4) continue;
      std::ranges::sort(cycles_mib);
      typical_peak_mib_.at(quarter) = cycles_mib[cycles_mib.size() / 2];
      cycles_mib.clear();
      std::cout << "Peaks of quarter " << quarter + 1 << ": " << peaks.at(quarter).Text() << "; in the median cycle "
                << typical_peak_mib_.at(quarter) << " MiB\n";
      ++quarter;
    }
    for (const std::unique_ptr<Process>& churn : churns) {
      churn->Signal(SIGTERM);
      EXPECT_EQ(churn->Wait().status, 128 + SIGTERM) << "a load ended early";
    }
    return peaks;
  }

  static constexpr int64_t kRingsMib = 16;
  const std::string state_ = directory_ / "state";
  const std::string http_ = FreeAddress();
  std::unique_ptr<Process> timer_;
  Footprint timer_peak_;
  std::array<int64_t, 4> typical_peak_mib_{};  // For each quarter, the median of its cycles' peaks.
  const MemoryCgroup memory_{"memd-soak-faults"};
  const MemoryCgroup timer_memory_{"memd-soak-timer"};
  int64_t most_history_mib_ = 0;
};

TEST_F(SoakTest, TheDaemonStaysFlatAndAccountsForEveryFault) {
  const int minutes = std::getenv("SOAK_MINUTES") == nullptr ? 1 : std::stoi(std::getenv("SOAK_MINUTES"));
  const std::string cgroup = MakeCgroup(absl::StrCat("memd-soak-", getpid()));
  if (cgroup.empty()) GTEST_SKIP() << "no cgroup can be made here";
  const absl::Cleanup remove = [&] {
    Eventually([&] { return Shell("find " + cgroup + " -depth -type d -delete").status == 0; });
  };
  if (!memory_.works()) GTEST_SKIP() << "no memory cgroup can be made here";
  FaultCount faults;
  if (!faults.Start().ok()) GTEST_SKIP() << "this kernel does not count lost samples";
  std::cout << std::unitbuf;
  ASSERT_NO_FATAL_FAILURE(StartOnSmallDisk());
  const uint64_t faults_when_up = faults.Read();
  ASSERT_NO_FATAL_FAILURE(StartTimer());
  AwaitFirstSeconds();
  const Footprint resolver_before = MeasureResolver();
  const Footprint before = Measure();
  const auto of_stacks_resolver = [&] { return MeasureAll({ChildPid("memd-resolver")}).descriptors; };
  const int64_t stacks_resolver_before = of_stacks_resolver();
  std::cout << "Before: " << before.Text() << '\n';

  const std::array<Footprint, 4> peaks = Soak(minutes, cgroup);
  ExpectTimerIsSound(resolver_before);
  // History and caches fill at first, which takes longer than a short run. A single peak says nothing about growth,
  // since any program on the machine may have a large symbol table.
  if (minutes >= 20) {
    EXPECT_LE(typical_peak_mib_[3], typical_peak_mib_[1] * 110 / 100);
    EXPECT_LE(peaks[3].threads, peaks[1].threads + 4);
  }
  for (const Footprint& peak : peaks) EXPECT_LE(peak.memory_mib, kBudgetMib + kRingsMib);

  // What stays open is a file for each 60 windows or so, and gRPC's pools keep a few threads and two for each CPU.
  const int64_t pooled = 6 + 2 * std::ssize(Machine().OnlineCpus());
  const int64_t segments = std::ssize(ListDirectory(HistoryPath()));
  Footprint after;
  int64_t cached = 0;
  EXPECT_TRUE(Eventually([&] {
    after = Measure();
    // The resolver that unwinds stacks caches open files, as the timer's does, and has the same bound.
    cached = of_stacks_resolver() - stacks_resolver_before;
    return cached <= kMoreDescriptors && after.descriptors - cached <= before.descriptors + segments + 10 &&
           after.threads <= before.threads + pooled;
  }));
  std::cout << "After: " << after.Text() << ", with " << segments << " files of history and " << cached
            << " in the resolver's cache\n";

  const uint64_t least = faults.Read() - faults_when_up;
  ASSERT_TRUE(DaemonClient(Target("admin.sock")).PauseFor(absl::Hours(1)).ok());
  const uint64_t most = faults.Read();
  const int64_t end = absl::ToUnixSeconds(absl::Now());
  ASSERT_TRUE(Eventually([&] { return Status().end().seconds() > end + 1; }));
  const v1::Status status = Status();
  const v1::Ledger& ledger = status.ledger();
  const uint64_t accounted = ledger.decoded() + ledger.lost() + ledger.overrun();
  std::cout << "The kernel took " << least << " to " << most << " samples, and the ledger has " << accounted << ": "
            << ledger.ShortDebugString() << '\n';
  EXPECT_GE(accounted, least);
  EXPECT_LE(accounted, most);
  v1::QueryRequest all = Ask("workload");
  all.mutable_since()->mutable_time();
  EXPECT_EQ(ExpectBalanced(all).decoded(), ledger.decoded());
  EXPECT_EQ(status.daemon().disk_error(), "");

  daemon_->Signal(SIGTERM);
  EXPECT_EQ(daemon_->Wait().status, 0);
}

}  // namespace
}  // namespace memd::fixtures

// The daemon on a replay, which needs no privilege: its sockets, its API and its history.

#include <fcntl.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <sys/stat.h>

#include <csignal>

#include "absl/strings/str_join.h"
#include "base/fd.h"
#include "base/times.h"
#include "profile/analysis/mix.h"
#include "profile/schema/measures_proto.h"
#include "proto/memd.grpc.pb.h"
#include "test/end_to_end/daemon_fixture.h"
#include "test/fixtures/simulation.h"

namespace memd::fixtures {
namespace {

using ::testing::HasSubstr;

// Errors are stored and sent with few digits, so their last ones depend on the way that they came. Columns are
// counted from the end, since a name may hold commas.
std::string WithoutErrors(const std::string& csv) {
  const std::vector<std::string> lines = absl::StrSplit(csv, '\n', absl::SkipEmpty());
  if (lines.empty()) return "";
  const std::vector<std::string> headings = absl::StrSplit(lines[0], ',');
  std::string kept;
  for (const std::string& line : lines) {
    std::vector<std::string> cells = absl::StrSplit(line, ',');
    for (size_t back = 1; back <= std::min(headings.size(), cells.size()); ++back) {
      if (headings[headings.size() - back].ends_with("_error")) cells[cells.size() - back].clear();
    }
    absl::StrAppend(&kept, absl::StrJoin(cells, ","), "\n");
  }
  return kept;
}

class ReplayTest : public DaemonFixture {
 protected:
  void Replay(const Simulation& simulation, const std::string& flags = "--speed max") {
    truth_ = simulation.WriteTo(directory_.path());
    Start(absl::StrCat("--replay ", directory_ / "simulated.data", " ", flags));
  }
  // Until the stream ends, or has given `limit` messages.
  std::vector<v1::WatchResponse> Watch(const std::string& cursor, size_t limit = 9999) const {
    v1::WatchRequest request;
    request.set_cursor(cursor);
    std::vector<v1::WatchResponse> responses;
    const absl::Status status = DaemonClient(Target()).Watch(request, [&](const v1::WatchResponse& response) {
      responses.push_back(response);
      return responses.size() < limit ? absl::OkStatus() : absl::CancelledError();
    });
    EXPECT_TRUE(status.ok() || responses.size() == limit) << status;
    return responses;
  }
  // As a client without our stubs would.
  std::string CallRaw(const std::string& method, const std::string& request) const {
    grpc::GenericStub stub(grpc::CreateChannel(Target(), grpc::InsecureChannelCredentials()));
    grpc::ClientContext context;
    grpc::CompletionQueue queue;
    const grpc::Slice slice(request);
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto call = stub.PrepareUnaryCall(&context, method, grpc::ByteBuffer(&slice, 1), &queue);
    call->StartCall();
    call->Finish(&reply, &status, &status);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    grpc::Slice whole;
    return status.ok() && reply.DumpToSingleSlice(&whole).ok() ? std::string(whole.begin(), whole.end())
                                                               : status.error_message();
  }

  Counts truth_;
};

TEST_F(ReplayTest, GivesTheFilesExactTotalsAtOnce) {
  Replay({});
  v1::QueryRequest request = Ask("comm,symbol,op,mem,hops,snoop,tlb");
  request.set_no_demangle(true);
  EXPECT_EQ(Count(request), truth_);
  const std::string report = "report --sort op,mem,hops,snoop,tlb --format csv";
  const Outcome of_file =
      Shell(absl::StrCat("cat ", directory_ / "simulated.data", " | ", kMemctl, " ", report, " -i -"));
  EXPECT_EQ(WithoutErrors(Shell(Command(report)).out), WithoutErrors(of_file.out));
  EXPECT_EQ(Status().ledger().decoded(), 80'000);
  EXPECT_TRUE(Status().source().simulated());

  request = Ask("", "op=load op=store op=branch");
  *request.mutable_since()->mutable_time() = ToProto(FromProto(Status().end()) - absl::Seconds(3));
  *request.mutable_until()->mutable_time() = ToProto(FromProto(Status().end()) - absl::Seconds(1));
  EXPECT_EQ(Count(request), (Counts{{"", 16'000}}));
}

TEST_F(ReplayTest, AnAnswerMayBeLargerThanAMessage) {
  Replay({.records_per_cpu_second = 10'000, .seconds = 4, .plain_functions = 60'000},
         "--speed max --memory-budget 2GiB");
  size_t bytes = 0;
  uint64_t samples = 0;
  EXPECT_TRUE(DaemonClient(Target())
                  .Query(Ask("comm,symbol,code,mem,op", "op=load op=store op=branch"),
                         [&](const v1::Answer& part, bool /*last*/) {
                           bytes += part.ByteSizeLong();
                           for (const v1::Row& row : part.rows()) samples += row.measures().samples();
                           return absl::OkStatus();
                         })
                  .ok());
  EXPECT_GT(bytes, 4 << 20);
  EXPECT_EQ(samples, 320'000);
}

TEST_F(ReplayTest, AnAnswerTooLargeForTheBudgetIsFoldedAndSaysSo) {
  Replay({.records_per_cpu_second = 2000, .seconds = 30, .plain_functions = 60'000},
         "--speed max --memory-budget 16MiB");
  v1::Answer answer;
  ASSERT_TRUE(
      DaemonClient(Target()).Query(Ask("workload,symbol,mem", "op=load op=store op=branch"), Into(answer)).ok());
  Measures listed;
  uint64_t folded = 0;
  for (const v1::Row& row : answer.rows()) {
    listed += FromProto(row.measures());
    if (row.values(1) == "other") folded += row.measures().samples();
  }
  EXPECT_EQ(listed.samples, 480'000);
  EXPECT_EQ(answer.summary().folded().samples(), folded);
  EXPECT_LT(answer.rows_size(), 20'000);
}

TEST_F(ReplayTest, AStreamResumesAtItsCursorAndTellsOfARestart) {
  Replay({.seconds = 5});
  const std::vector<v1::WatchResponse> all = Watch("");
  ASSERT_EQ(all.size(), 5);
  const std::vector<v1::WatchResponse> rest = Watch(all[1].cursor());
  ASSERT_EQ(rest.size(), 3);
  EXPECT_EQ(rest[0].cursor(), all[2].cursor());
  EXPECT_EQ(Shell(Command("watch --cursor nonsense")).status, 2);

  daemon_.reset();
  Replay({.seconds = 5});
  const std::vector<v1::WatchResponse> after = Watch(all[1].cursor());
  ASSERT_EQ(after.size(), 6);
  EXPECT_THAT(after[0].gap().reason(), HasSubstr("restarted"));
}

TEST_F(ReplayTest, AReaderThatFallsBehindGetsAGapAndLongerWindows) {
  Replay({.records_per_cpu_second = 100, .cpus = 2, .seconds = 1000});
  ASSERT_TRUE(Eventually([&] { return Status().state() == v1::Status::STATE_FINISHED; }));
  const std::string run = Watch("", 1).at(0).cursor();
  // Of two neighbours, at least one lies within a longer window.
  uint64_t gaps = 0;
  for (const char* position : {"-11", "-12"}) {
    const std::vector<v1::WatchResponse> responses = Watch(run.substr(0, run.find('-')) + position);
    uint64_t seconds = 0;
    for (const v1::WatchResponse& each : responses)
      seconds += each.gap().windows() + each.answer().summary().covered().seconds();
    EXPECT_EQ(seconds, 1000 + std::stoi(position));
    EXPECT_EQ(responses.at(1).answer().summary().covered().seconds(), 10);
    gaps += responses.at(0).has_gap() ? 1 : 0;
  }
  EXPECT_GT(gaps, 0);
}

TEST_F(ReplayTest, AKilledReplayGoesOnWhereItWasAndCountsNothingTwice) {
  const std::string state = absl::StrCat("--state-dir ", directory_ / "state");
  Replay({.seconds = 8}, state + " --speed 2");
  const std::string cursor = Watch("", 2).at(1).cursor();
  v1::QueryRequest request = Ask("comm,symbol,op,mem,hops,snoop,tlb");
  request.set_no_demangle(true);
  for (int restarts = 0; restarts < 2; ++restarts) {
    daemon_.reset();
    Replay({.seconds = 8}, state + " --speed 2");
    ASSERT_TRUE(Eventually([&] { return Status().state() == v1::Status::STATE_FINISHED; }));
    EXPECT_EQ(Count(request), truth_);
    EXPECT_GT(Status().ledger().repeated(), 0);
  }
  EXPECT_EQ(std::ranges::count_if(Watch(cursor), &v1::WatchResponse::has_gap), 1);

  const Outcome second = Shell(absl::StrCat(kMemd, " --run-dir ", directory_ / "other", " ", state));
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, HasSubstr("another memd keeps its history"));
}

TEST_F(ReplayTest, TheReadingSocketNamesTheAdminSocketHoweverItWasWritten) {
  Replay({.cpus = 2, .seconds = 1});
  const std::string samples = absl::StrCat("cd ", run_dir_, " && $OLDPWD/", kMemctl, " samples --target unix:");
  EXPECT_THAT(Shell(samples + "memd.sock").err, HasSubstr("use --target unix:admin.sock"));
  EXPECT_THAT(Shell(samples + "./memd.sock").err, HasSubstr("use --target unix:./admin.sock"));
}

TEST_F(ReplayTest, ASnapshotGivesTheDaemonsAnswers) {
  Replay({.records_per_cpu_second = 100, .cpus = 2, .seconds = 700});
  const std::string path = directory_ / "snapshot";
  ASSERT_EQ(Shell(Command("snapshot --since 1h --output " + path)).status, 0);
  const std::string at =
      absl::FormatTime("%FT%T%Ez", FromProto(Status().start()) + absl::Seconds(50), absl::UTCTimeZone());
  for (const std::string& command : {std::string("report --since 1h"), "report --sort workload,latency --at " + at,
                                     std::string("hazards --since 1h"), "watch --sort comm --since " + at}) {
    const Outcome expected = Shell(Command(command + " --format csv"));
    EXPECT_GT(std::ranges::count(expected.out, '\n'), 2) << expected.err;
    const Outcome piped = Shell(absl::StrCat("cat ", path, " | ", kMemctl, " ", command, " --format csv -i -"));
    EXPECT_EQ(WithoutErrors(piped.out), WithoutErrors(expected.out)) << command;
    EXPECT_EQ(piped.err, expected.err) << command;
  }

  const auto size = std::filesystem::file_size(path);
  EXPECT_THAT(Shell(Command("snapshot --until 2d --output " + path)).err, HasSubstr("nothing was sampled"));
  EXPECT_EQ(std::filesystem::file_size(path), size);
  EXPECT_THAT(Shell(Command("report --until 2d")).out, HasSubstr("history runs from"));
}

TEST_F(ReplayTest, AReaderThatNeverReadsHoldsUpNeitherOthersNorShutdown) {
  Replay({.seconds = 40, .plain_functions = 3000}, "--speed max --loop");
  const auto stub = v1::Profiler::NewStub(grpc::CreateChannel(Target(), grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  v1::WatchRequest request;
  *request.mutable_query() = Ask("code,symbol,mem");
  const auto stalled = stub->Watch(&context, request);
  EXPECT_EQ(Watch("", 42).size(), 42);
  daemon_->Signal(SIGTERM);
  EXPECT_EQ(daemon_->Wait().status, 0);
  EXPECT_FALSE(std::filesystem::exists(run_dir_ + "/memd.sock"));
}

TEST_F(ReplayTest, AStoppedClientKeepsOnlyItsMessageInFlight) {
  constexpr int64_t kClients = 45, kMostMibEach = 1;  // A message of 256 KiB, gRPC's copy, and a thread.
  Replay({.cpus = 32, .seconds = 3, .plain_functions = 5000}, "--speed max --detail 0");
  const std::string command = Command("watch --since 1h --sort code,symbol,mem --limit 0 --format csv");
  ASSERT_EQ(Shell(command + " >/dev/null").status, 0);
  const int64_t before_mib = MemoryMib(daemon_->pid(), "RssAnon");
  // Each is stopped by what reads its first line, while the daemon has more to send than the socket holds.
  std::vector<std::unique_ptr<Process>> clients;
  for (int i = 0; i < kClients; ++i) {
    const std::string pipe = directory_ / absl::StrCat("pipe", i);
    ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
    const Fd reader = Open(pipe, O_RDWR).value();
    clients.push_back(std::make_unique<Process>(
        std::vector<std::string>{"sh", "-c", absl::StrCat("exec ", command, " >", pipe, " 3<", pipe)}));
    char first = 0;
    ASSERT_EQ(read(reader.get(), &first, 1), 1);
    clients.back()->Signal(SIGSTOP);
  }
  ASSERT_EQ(Shell(command + " >/dev/null").status, 0);
  EXPECT_LT(MemoryMib(daemon_->pid(), "RssAnon") - before_mib, kClients * kMostMibEach);
}

TEST_F(ReplayTest, ServesHealthAndReflection) {
  Replay({.seconds = 1});
  EXPECT_EQ(CallRaw("/grpc.health.v1.Health/Check", ""), "\x08\x01");  // SERVING
  const auto file_with = [&](const std::string& symbol) {
    return CallRaw("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                   "\x22" + std::string(1, static_cast<char>(symbol.size())) + symbol);
  };
  EXPECT_THAT(file_with("memd.v1.Profiler"), HasSubstr("QueryRequest"));
  EXPECT_THAT(file_with("grpc.health.v1.Health"), HasSubstr("HealthCheckResponse"));
}

TEST_F(ReplayTest, ALiveDaemonKeepsItsSocketsAndADeadOnesAreReplaced) {
  Replay({.seconds = 1});
  const Outcome second = Shell(absl::StrCat(kMemd, " --run-dir ", run_dir_));
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, HasSubstr("another memd is running"));
  EXPECT_EQ(Status().daemon().pid(), daemon_->pid());

  daemon_.reset();
  ASSERT_TRUE(std::filesystem::exists(run_dir_ + "/memd.sock"));
  EXPECT_THAT(Shell(Command("status")).err, HasSubstr("no daemon is listening"));
  Replay({.seconds = 1});
  EXPECT_EQ(Status().daemon().pid(), daemon_->pid());
}

TEST_F(ReplayTest, AddressesAndControlAreForTheAdminSocketAlone) {
  Replay({.seconds = 1}, "--loop");
  EXPECT_EQ(Shell(absl::StrCat("stat -c %a ", run_dir_, "/memd.sock ", run_dir_, "/admin.sock")).out, "660\n600\n");
  for (const char* command : {"samples", "pause --for 1s", "boost"})
    EXPECT_THAT(Shell(Command(command)).err, HasSubstr("admin.sock")) << command;
  for (const char* command : {"report --sort daddr", "report --filter ip=1234", "watch --sort phys_daddr"}) {
    EXPECT_THAT(Shell(Command(command)).err, HasSubstr("does not keep")) << command;
  }
  EXPECT_THAT(Shell(Command("samples --limit 1 --fields daddr --filter op=load", "admin.sock")).out, HasSubstr("0x"));
  EXPECT_THAT(Shell(Command("boost", "admin.sock")).err, HasSubstr("no PMU"));
}

TEST_F(ReplayTest, BadFlagsAndFilesGetOneLine) {
  const std::tuple<const char*, int, const char*> cases[] = {
      {"--source nonsense", 2, "--source"},         {"--loop", 2, "--replay"},
      {"--replay x --period 5", 2, "--period"},     {"--replay x --speed 0", 2, "max"},
      {"--memory-budget 1k", 2, "16MiB"},           {"--spe-events nothing", 2, "memctl keys"},
      {"--replay /no/such/file", 1, "No such file"}};
  for (const auto& [flags, status, remedy] : cases) {
    const Outcome outcome = Shell(absl::StrCat(kMemd, " --run-dir ", run_dir_, " ", flags));
    EXPECT_EQ(outcome.status, status) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(remedy));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
  }
}

}  // namespace
}  // namespace memd::fixtures

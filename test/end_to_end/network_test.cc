// TLS, limits, and memctl on many hosts.

#include <grpcpp/grpcpp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "client/backends/daemon_client.h"
#include "daemon/serve/endpoints.h"
#include "proto/memd.grpc.pb.h"
#include "test/end_to_end/hosts.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::ContainsRegex, ::testing::HasSubstr;

class NetworkTest : public HostsTest {
 protected:
  std::string Pem(const std::string& name) const {
    return {std::istreambuf_iterator<char>(std::ifstream(directory_ / name).rdbuf()), {}};
  }
  // Without memctl, which would not even try some of these. An empty name is no certificate.
  std::shared_ptr<grpc::Channel> Channel(const Host& host, const std::string& name) const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return grpc::CreateCustomChannel(
        host.grpc, grpc::SslCredentials({Pem("ca.pem"), Pem(name + ".key"), Pem(name + ".pem")}), arguments);
  }
  static bool Answers(const std::shared_ptr<grpc::Channel>& channel) {
    grpc::ClientContext context;
    v1::Status status;
    return v1::Profiler::NewStub(channel)->GetStatus(&context, {}, &status).ok();
  }
  std::string Report(const std::string& options) const {
    const Outcome outcome = Memctl("report --format csv --no-demangle " + options);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }
};

TEST_F(NetworkTest, OnlyAValidCertificateOfTheRightNameGetsAnything) {
  Certify("expired", "ca", /*days=*/0);
  const absl::Time expired_by = absl::Now() + absl::Seconds(2);
  Certify("stranger", "ca");
  Certify("other-ca");
  Certify("foreign", "other-ca");
  const Host& host = AddHost({.seconds = 2}, "--speed max --tls-allow CLIENT,expired,foreign");
  absl::SleepFor(expired_by - absl::Now());

  EXPECT_TRUE(Answers(Channel(host, "client")));
  for (const char* name : {"", "expired", "foreign", "stranger"}) EXPECT_FALSE(Answers(Channel(host, name))) << name;
  EXPECT_FALSE(Answers(grpc::CreateChannel(host.grpc, grpc::InsecureChannelCredentials())));

  const auto error = [&](const std::string& flags) { return Memctl("status --target " + host.grpc + flags).err; };
  EXPECT_THAT(error(""), HasSubstr("needs --tls-cert"));
  EXPECT_THAT(error(TlsFlags("expired")), HasSubstr("has expired"));
  EXPECT_THAT(error(TlsFlags("stranger")), HasSubstr("--tls-allow"));
  EXPECT_THAT(error(TlsFlags("client", "other-ca")), HasSubstr("signed by --tls-ca"));
}

TEST_F(NetworkTest, TcpOffersNoControlAndNoAddress) {
  const Host& host = AddHost({.seconds = 2});
  grpc::ClientContext context;
  v1::BoostResponse response;
  EXPECT_EQ(v1::Admin::NewStub(Channel(host, "client"))->Boost(&context, {}, &response).error_code(),
            grpc::UNIMPLEMENTED);
  EXPECT_THAT(Memctl("samples" + AllTargets()).err, HasSubstr("admin socket"));
  EXPECT_THAT(Memctl("report --sort daddr" + AllTargets()).err, HasSubstr("does not keep daddr"));
}

TEST_F(NetworkTest, ListenIsRefusedWithoutUsableFiles) {
  const std::string start =
      absl::StrCat("daemon/memd --run-dir ", directory_ / "run", " --replay x --listen ", FreeAddress());
  EXPECT_EQ(Shell(start).status, 2);
  std::filesystem::copy(directory_ / "host.key", directory_ / "client.key",
                        std::filesystem::copy_options::overwrite_existing);
  EXPECT_THAT(Shell(start + TlsFlags()).err, HasSubstr("not the certificate's key"));
}

TEST_F(NetworkTest, NewCertificatesApplyWithoutARestart) {
  const Host& host = AddHost({.seconds = 2});
  for (const std::string ending : {".pem", ".key"})
    std::filesystem::copy(directory_ / ("client" + ending), directory_ / ("old" + ending));
  Certify("ca");
  Certify("client", "ca");
  Certify("host", "ca");
  EXPECT_TRUE(Eventually([&] { return Answers(Channel(host, "client")); }));
  EXPECT_FALSE(Answers(Channel(host, "old")));
}

TEST_F(NetworkTest, CallsBeyondTheLimitAreRefusedAndOtherSocketsStillAnswer) {
  const Host& host = AddHost({.seconds = 2}, "--loop");
  const auto stub = v1::Profiler::NewStub(Channel(host, "client"));
  std::list<grpc::ClientContext> contexts;
  std::vector<std::unique_ptr<grpc::ClientReader<v1::WatchResponse>>> streams;
  v1::WatchResponse response;
  for (int i = 0; i < 250; ++i) {
    ASSERT_TRUE(streams.emplace_back(stub->Watch(&contexts.emplace_back(), {}))->Read(&response)) << i;
  }
  const auto second = v1::Profiler::NewStub(Channel(host, "client"));
  while (streams.size() < 270 && streams.emplace_back(second->Watch(&contexts.emplace_back(), {}))->Read(&response)) {
  }
  ASSERT_LT(streams.size(), 270);
  EXPECT_EQ(streams.back()->Finish().error_code(), grpc::RESOURCE_EXHAUSTED);
  EXPECT_TRUE(DaemonClient(host.socket()).GetStatus().ok());
  for (grpc::ClientContext& context : contexts) context.TryCancel();
  EXPECT_TRUE(Eventually([&] { return Answers(Channel(host, "client")); }));
}

TEST_F(NetworkTest, ManyHostsAreMergedBeforeTheCut) {
  AddHost({.seconds = 6, .seed = 1});
  AddHost({.seconds = 4, .seed = 2});
  const Host& third = AddHost({.cpus = 2, .seconds = 5, .seed = 3});
  const std::string all = AllTargets();
  const Counts truth = Truth({0, 1, 3});
  EXPECT_EQ(SumCsv(Report("--sort comm,symbol,mem" + all)), truth);
  const Counts top = SumCsv(Report("--sort comm,symbol,mem --limit 30" + all));
  EXPECT_EQ(top.size(), 30);
  EXPECT_THAT(top, testing::IsSubsetOf(truth));

  EXPECT_EQ(SumCsv(Report("--sort host" + all)).size(), 3);
  EXPECT_EQ(Report("--sort host,mem --filter host=DB-3" + all), Report("--sort host,mem --target " + third.socket()));
  EXPECT_THAT(Memctl("sharing" + all).out, ContainsRegex("FALSE SHARING .* in checkout on db-1"));
  EXPECT_THAT(Memctl("tlb" + all).out, HasSubstr("search 1100 on db-2"));
  EXPECT_THAT(Memctl("status" + all).out, ContainsRegex("db-3 +finished"));
  EXPECT_THAT(Memctl("watch --count 12" + all).out, AllOf(HasSubstr("db-1"), HasSubstr("db-2"), HasSubstr("db-3")));
  EXPECT_THAT(Memctl("diff --sort host --before 5m.. --after 4m.." + all).out, HasSubstr("CYCLES PER LOAD"));
  for (const char* command : {"top", "latency", "numa", "hazards", "annotate FindEntry", "report --format html"})
    EXPECT_THAT(Memctl(command + all).out, HasSubstr("3 hosts")) << command;
}

TEST_F(NetworkTest, HostsThatAreLeftOutAreNamed) {
  const Host& good = AddHost({.seconds = 2});
  const Counts truth = Truth({3});
  const Host& stopped = AddHost({.seconds = 2});
  stopped.process->Signal(SIGSTOP);
  const std::string nobody = FreeAddress();
  const Outcome outcome = Memctl(absl::StrCat("report --format csv --sort mem --timeout 2s --target ", nobody,
                                              " --target ", good.socket(), AllTargets()));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(SumCsv(outcome.out), truth);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("1 of 4 hosts"), HasSubstr(nobody + ": nothing listens"),
                                 HasSubstr("left out " + stopped.grpc), HasSubstr("the same daemon as")));
  EXPECT_EQ(Memctl(absl::StrCat("report --target ", nobody, " --target ", FreeAddress(), TlsFlags())).status, 1);
}

TEST_F(NetworkTest, RelativeTimesCountBackFromWhenTheCommandStarted) {
  const Host& host = AddHost({.cpus = 2, .seconds = 200});
  const auto end_of = [&](std::chrono::seconds waited, bool has_until) {
    v1::QueryRequest request = Ask("");
    if (has_until) request.mutable_until()->mutable_ago()->set_seconds(1);
    v1::Answer answer;
    DaemonClient daemon(host.socket(), {.timeout = absl::Minutes(1), .now = std::chrono::steady_clock::now() - waited});
    EXPECT_TRUE(daemon.Query(request, Into(answer)).ok());
    return absl::FromUnixSeconds(answer.summary().end().seconds());
  };
  for (const bool has_until : {false, true}) {
    const absl::Time end = end_of(std::chrono::seconds(150), has_until);
    EXPECT_LT(end, absl::Now() - absl::Seconds(135));
    EXPECT_GT(end, absl::UnixEpoch());
  }
}

TEST_F(NetworkTest, AnInterruptedSnapshotLeavesOnlyTheOldFile) {
  const Host& host = AddHost({.cpus = 2, .seconds = 2});
  host.process->Signal(SIGSTOP);  // So the snapshot stays unfinished.
  const std::string path = directory_.Write("out/old.memd", "old");
  for (const int signal : {SIGINT, SIGTERM}) {
    const std::unique_ptr<Process> memctl =
        Spawn(absl::StrCat("env --default-signal=INT client/memctl snapshot --target ", host.socket(), " -o ", path));
    ASSERT_TRUE(Eventually([&] { return ListDirectory(directory_ / "out").size() == 2; })) << memctl->err();
    memctl->Signal(signal);
    EXPECT_NE(memctl->Wait().status, 0);
    EXPECT_THAT(ListDirectory(directory_ / "out"), ::testing::ElementsAre("old.memd"));
    EXPECT_EQ(ReadText(path).value(), "old");
  }
}

TEST_F(NetworkTest, FlagsComeFromAFileAsPeopleTypeIt) {
  const std::string file = directory_.Write(
      "memd.conf", "\xEF\xBB\xBF# ours\r\n\r\n  HOST = \"ignored\"\r\n--speed max # at once\r\nloop\r\n");
  const Host& host = AddHost({.seconds = 2}, "--config " + file);
  const v1::Status status = DaemonClient(host.socket()).GetStatus().value();
  EXPECT_EQ(status.source().host(), "db-1");
  EXPECT_EQ(status.state(), v1::Status::STATE_REPLAYING);
  EXPECT_GE(status.ledger().decoded(), 16000);
  const Outcome wrong = Shell("daemon/memd --config " + directory_.Write("wrong.conf", "htpp = :7640"));
  EXPECT_EQ(wrong.status, 2);
  EXPECT_THAT(wrong.err, HasSubstr("htpp"));
}

TEST_F(NetworkTest, LargeAndCompressedRequestsAreRefused) {
  const auto stub = v1::Profiler::NewStub(Channel(AddHost({.seconds = 2}), "client"));
  const auto code = [&](size_t bytes, grpc_compression_algorithm algorithm) {
    grpc::ClientContext context;
    context.set_compression_algorithm(algorithm);
    const auto reader = stub->Query(&context, Ask("", "comm=" + std::string(bytes, 'a')));
    for (v1::Answer answer; reader->Read(&answer);) {
    }
    return reader->Finish().error_code();
  };
  EXPECT_EQ(code(60'000, GRPC_COMPRESS_NONE), grpc::OK);
  EXPECT_EQ(code(70'000, GRPC_COMPRESS_NONE), grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(code(60'000, GRPC_COMPRESS_GZIP), grpc::UNIMPLEMENTED);
}

TEST_F(NetworkTest, ConnectionsBeyondTheLimitAreClosedUntilOthersEnd) {
  const Host& host = AddHost({.seconds = 2});
  sockaddr_un address{AF_UNIX, {}};
  (host.directory + "/memd.sock").copy(address.sun_path, sizeof(address.sun_path) - 1);
  std::vector<Fd> connections;
  // A server that takes a connection speaks first.
  const auto is_taken = [&] {
    const int fd = connections.emplace_back(socket(AF_UNIX, SOCK_STREAM, 0)).get();
    char byte = 0;
    return connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 && read(fd, &byte, 1) == 1;
  };
  while (connections.size() < 900 && is_taken()) {
  }
  EXPECT_THAT(connections.size(), AllOf(::testing::Gt(500), ::testing::Lt(900)));
  EXPECT_TRUE(Answers(Channel(host, "client")));
  connections.clear();
  EXPECT_TRUE(Eventually(is_taken));
}

TEST_F(NetworkTest, AStreamEndsWhenItsClientsCertificateExpires) {
  struct LateClock : Clock {
    absl::Time Now() const override { return Clock::Now() + absl::Hours(24 * days_ahead); }
    std::atomic<int> days_ahead = 0;
  } clock;
  Served served{clock, clock.Now(), size_t{128} << 20, History(), SampleTap(0)};
  served.health = [] { return Health(); };
  served.history.Append(Window::OfSecond(absl::ToUnixSeconds(clock.Now())));
  const Host host{"", directory_ / "run", "", {}};
  const std::unique_ptr<RunDir> run_dir = RunDir::Claim(host.directory).value();
  ASSERT_TRUE(run_dir->Listen(std::nullopt).ok());
  Endpoints::Options options;
  options.listen = ParseHostPort(host.grpc).value();
  options.tls = {directory_ / "host.pem", directory_ / "host.key", directory_ / "ca.pem"};
  Endpoints endpoints(options, served);
  ASSERT_TRUE(endpoints.Start(*run_dir).ok());

  grpc::ClientContext context;
  const auto stub = v1::Profiler::NewStub(Channel(host, "client"));
  const auto stream = stub->Watch(&context, {});
  v1::WatchResponse response;
  ASSERT_TRUE(stream->Read(&response));
  clock.days_ahead = 3;
  EXPECT_FALSE(stream->Read(&response));
  EXPECT_EQ(stream->Finish().error_code(), grpc::UNAUTHENTICATED);
}

TEST_F(NetworkTest, AHostileDaemonsRepliesStayTextAndHaveTheirColumns) {
  struct Hostile : v1::Profiler::Service {
    grpc::Status Query(grpc::ServerContext* /*context*/, const v1::QueryRequest* /*request*/,
                       grpc::ServerWriter<v1::Answer>* writer) override {
      v1::Answer answer;
      answer.mutable_summary()->set_row_count(1);
      answer.mutable_summary()->mutable_source()->set_host("\x1b[2J");
      answer.mutable_summary()->mutable_source()->set_latency_kind("any");
      answer.add_rows()->add_values("\x1b]0;title\a");
      writer->Write(answer);
      return grpc::Status::OK;
    }
  } service;
  const std::string target = "unix:" + directory_ / "hostile.sock";
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort(target, grpc::InsecureServerCredentials())
                          .RegisterService(&service)
                          .BuildAndStart();
  EXPECT_THAT(Memctl("report --sort comm --target " + target).out,
              AllOf(HasSubstr("\\x1b[2J"), HasSubstr("\\x1b]0;title\\x07")));
  EXPECT_THAT(Memctl("hazards --target " + target).err, HasSubstr("do not answer the question"));
}

}  // namespace
}  // namespace memd::fixtures

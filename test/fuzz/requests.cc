// Any bytes as the request of any method, to a real server on a socket of its own, with half a minute of history.

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include "base/defaults.h"
#include "daemon/history/retention.h"
#include "daemon/serve/run_dir.h"
#include "daemon/serve/server.h"
#include "profile/storage/stored.h"
#include "proto/analysis.pb.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/windows.h"
#include "test/fuzz/fuzzer.h"
#include "test/fuzz/questions.h"

namespace memd::fuzz {
namespace {

constexpr const char* kHistoryId = "history";

const std::vector<const google::protobuf::MethodDescriptor*>& Methods() {
  static const auto& methods = *new std::vector([] {
    std::vector<const google::protobuf::MethodDescriptor*> all;
    for (const auto* file : {v1::Answer::descriptor()->file(), v1::DiffReport::descriptor()->file()}) {
      for (int service = 0; service < file->service_count(); ++service) {
        for (int i = 0; i < file->service(service)->method_count(); ++i)
          all.push_back(file->service(service)->method(i));
      }
    }
    return all;
  }());
  return methods;
}

// Its history and its samples have ended, and so does each stream.
class Daemon {
 public:
  Daemon() : run_dir_(RunDir::Claim(directory_.path()).value()) {
    Retention retention(served_.history, nullptr, size_t{64} << 20, clock_);
    const StoredFile stored = ReadStored(std::make_shared<MemoryInput>(SimulatedSnapshot(3))).value();
    for (int second = 0; second < 30; second += 8)
      served_.history.Append(fixtures::At(*stored.windows[second % 3], second - 30));
    served_.history.End();
    retention.Work();
    served_.tap.Publish({.tables = {}, .settled = absl::InfiniteFuture()});
    served_.history_id = kHistoryId;
    served_.health = [] { return Health(); };
    served_.control = &control_;
    control_.Report({}, /*done_version=*/kUnknown);
    served_.caught_up.Notify();
    Require(run_dir_->Listen(std::nullopt).ok(), "it listens");
    server_.emplace(run_dir_->admin_socket(), served_, Server::Options{.is_admin = true, .max_connections = 4});
  }

  std::string target() const { return absl::StrCat("unix:", directory_.path(), "/", kAdminSocket); }

 private:
  const fixtures::TempDir directory_;
  const std::unique_ptr<RunDir> run_dir_;
  fixtures::FakeClock clock_;
  Control control_{clock_, [] {}};
  Served served_{clock_, clock_.Now(), size_t{16} << 20, History(), SampleTap(0)};
  std::optional<Server> server_;
};

// Reads the replies, which must parse.
grpc::Status Call(grpc::GenericStub& stub, const google::protobuf::MethodDescriptor& method,
                  absl::string_view request) {
  grpc::ClientContext context;
  grpc::CompletionQueue queue;
  const auto await = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  const auto call =
      stub.PrepareCall(&context, absl::StrCat("/", method.service()->full_name(), "/", method.name()), &queue);
  call->StartCall(&queue);
  await();
  const grpc::Slice slice(request.data(), request.size());
  call->WriteLast(grpc::ByteBuffer(&slice, 1), {}, &queue);
  await();
  const std::unique_ptr<google::protobuf::Message> reply(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(method.output_type())->New());
  grpc::ByteBuffer bytes;
  for (call->Read(&bytes, &queue); await(); call->Read(&bytes, &queue)) {
    Require(grpc::SerializationTraits<google::protobuf::Message>::Deserialize(&bytes, reply.get()).ok(),
            "a reply parses");
    if (method.name() == "Pause") context.TryCancel();  // It may last as long as its call.
  }
  grpc::Status status;
  call->Finish(&status, &queue);
  await();
  return status;
}

}  // namespace

std::vector<std::string> Seeds() {
  v1::QueryRequest query = fixtures::Ask("workload,mem", "op=load");
  query.mutable_since()->mutable_ago()->set_seconds(20);
  query.mutable_until()->mutable_time()->set_seconds(fixtures::kMidnight - 1);
  query.set_limit(3);
  v1::WatchRequest watch;
  *watch.mutable_query() = query;
  watch.set_cursor("1-2");
  v1::CollectRequest collect;
  *collect.add_queries() = query;
  collect.set_history(kHistoryId);
  v1::AnalysisRequest analysis;
  *analysis.mutable_query() = query;
  analysis.set_symbol("main");
  v1::BoostRequest boost;
  boost.mutable_length()->set_seconds(5);
  std::vector<std::string> seeds;
  for (size_t method = 0; method < Methods().size(); ++method) {
    seeds.push_back(Chosen(method, ""));
    for (const google::protobuf::Message* request :
         std::initializer_list<google::protobuf::Message*>{&query, &watch, &collect, &analysis, &boost})
      seeds.push_back(Chosen(method, request->SerializeAsString()));
  }
  for (const Key& key : AllKeys())
    seeds.push_back(Chosen(0, fixtures::Ask(key.name, absl::StrCat(key.name, "=unknown")).SerializeAsString()));
  return seeds;
}

void Fuzz(absl::string_view input) {
  const google::protobuf::LogSilencer quiet;
  static const Daemon daemon;
  static grpc::GenericStub stub(grpc::CreateChannel(daemon.target(), grpc::InsecureChannelCredentials()));
  const google::protobuf::MethodDescriptor& method = *Methods()[Choose(input, Methods().size())];
  const grpc::Status status = Call(stub, method, input);
  Require(status.error_code() != grpc::UNKNOWN && status.error_code() != grpc::UNAVAILABLE,
          "no handler throws, and the server stays up");
}

}  // namespace memd::fuzz

// Once in some 400,000 calls, an error of gRPC's own is reported as leaked. One that memd leaks has an owner, which
// shows. NOLINTNEXTLINE(readability-identifier-naming): LeakSanitizer chose the name.
extern "C" const char* __lsan_default_suppressions() { return "leak:absl::*::Status::\n"; }

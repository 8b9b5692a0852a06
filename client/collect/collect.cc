#include "client/collect/collect.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <re2/re2.h>
#include <unistd.h>
#include <zlib.h>

#include <climits>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/http_server.h"
#include "base/status_macros.h"
#include "base/uptime.h"
#include "client/backends/open.h"
#include "client/backends/targets.h"
#include "client/collect/collector.h"

namespace memd {
namespace {

// With these, a busy host's window takes about 40 KB.
constexpr uint32_t kDefaultFunctions = 200;
// A host that hangs holds up its round for no longer than a window lasts.
constexpr absl::Duration kDefaultTimeout = absl::Seconds(10);

// The same on every machine and in every version.
uint64_t StableHash(absl::string_view text) {
  return (crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()) * kHashMultiplier) >> 32;
}

struct Shard {
  static absl::StatusOr<Shard> Parse(const std::string& text) {
    Shard shard;
    if (RE2::FullMatch(text, R"((\d+)/(\d+))", &shard.index, &shard.count) && shard.index < shard.count) return shard;
    return absl::InvalidArgumentError("--shard takes INDEX/COUNT, counted from 0: from 0/4 to 3/4");
  }

  uint32_t index = 0;
  uint32_t count = 1;
};

class Metrics {
 public:
  absl::Status Serve(const HostPort& address) {
    const auto answer = [this](const HttpRequest& request) -> HttpResponse {
      if (request.path != "/metrics") return {request.path == "/" ? 200 : 404, "memctl collect serves /metrics\n"};
      return {200, prometheus::TextSerializer().Serialize(registry_.Collect()), kPrometheusTextType};
    };
    ASSIGN_OR_RETURN(server_, HttpServer::Start(address, /*threads=*/2, answer));
    return absl::OkStatus();
  }

  void Update(const Collector::Progress& progress, bool succeeded) {
    Gauge("targets", "The daemons of this shard.").Set(static_cast<double>(progress.targets));
    Gauge("failing_targets", "Those that gave an error.").Set(static_cast<double>(progress.failing_targets));
    Gauge("waiting_windows", "Windows that daemons have ready.").Set(static_cast<double>(progress.waiting_windows));
    prometheus::Gauge& last = Gauge("last_success_time_seconds", "When a round last ended without ClickHouse failing.");
    if (succeeded) last.SetToCurrentTime();
    SetCounter("windows_total", "Windows inserted.", progress.windows);
    SetCounter("bytes_total", "Bytes inserted.", progress.bytes);
    SetCounter("failed_rounds_total", "Rounds that ClickHouse failed.", failures_ += succeeded ? 0 : 1);
  }

 private:
  prometheus::Gauge& Gauge(const std::string& name, const std::string& help) {
    return prometheus::BuildGauge().Name("memd_collector_" + name).Help(help).Register(registry_).Add({});
  }
  void SetCounter(const std::string& name, const std::string& help, uint64_t total) {
    auto& counter = prometheus::BuildCounter().Name("memd_collector_" + name).Help(help).Register(registry_).Add({});
    counter.Increment(static_cast<double>(total) - counter.Value());
  }

  prometheus::Registry registry_;
  std::unique_ptr<HttpServer> server_;
  uint64_t failures_ = 0;
};

class Service {
 public:
  Service(const CollectOptions& options, Console& console) : options_(options), console_(console) {}

  absl::Status Run() {
    RETURN_IF_ERROR(Open());
    RETURN_IF_ERROR(FollowTargets());
    if (options_.http) RETURN_IF_ERROR(metrics_.Serve(*options_.http));
    for (absl::Duration start = Uptime(); true;) {
      const absl::StatusOr<bool> has_more = collector_->Round();
      const Collector::Progress progress = collector_->progress();
      metrics_.Update(progress, has_more.ok());
      if (options_.once && !has_more.value_or(false)) return Finish(has_more.status(), progress);
      LogChange(clickhouse_error_, has_more.status(), "ClickHouse answers again");
      if (!has_more.value_or(false)) absl::SleepFor(start + options_.interval - Uptime());
      if (options_.once || Uptime() < start + options_.interval) continue;
      start = Uptime();
      // A list that is half written or gone must not end the collection.
      LogChange(list_error_, FollowTargets(), "the list of targets is in order again");
    }
  }

 private:
  absl::Status Open() {
    if (options_.daemons.targets.empty() && options_.daemons.target_files.empty())
      return absl::InvalidArgumentError("name the daemons with --targets FILE");
    if (!RE2::FullMatch(options_.table, R"(\w+(\.\w+)?)"))
      return absl::InvalidArgumentError("--table takes DATABASE.TABLE");
    ASSIGN_OR_RETURN(shard_, Shard::Parse(options_.shard));
    ASSIGN_OR_RETURN(const DaemonClient::Options client, ClientOptions(options_.daemons, kDefaultTimeout));
    has_tls_ = client.tls != nullptr;

    std::array<char, HOST_NAME_MAX + 1> machine{};
    gethostname(machine.data(), machine.size() - 1);
    const uint64_t id = StableHash(absl::StrCat(machine.data(), options_.table, options_.shard,
                                                absl::StrJoin(options_.daemons.target_files, ""),
                                                absl::StrJoin(options_.daemons.targets, "")));
    ASSIGN_OR_RETURN(server_, ClickHouse::Open(options_.clickhouse, absl::StrCat("memd-collect-", id)));
    store_.emplace(*server_, options_.table);
    const auto connect = [client](const std::string& target) { return std::make_unique<DaemonClient>(target, client); };
    collector_.emplace(*store_, Collector::Options{connect, std::bind_front(&Service::Log, this),
                                                   options_.max_functions.value_or(kDefaultFunctions), options_.since});
    return absl::OkStatus();
  }

  absl::Status FollowTargets() {
    ASSIGN_OR_RETURN(std::vector<std::string> targets,
                     ReadTargets(options_.daemons.targets, options_.daemons.target_files));
    if (!has_tls_ && !std::ranges::all_of(targets, IsUnixTarget)) return NeedsTls();
    std::erase_if(targets, [&](const std::string& each) { return StableHash(each) % shard_.count != shard_.index; });
    collector_->SetTargets(targets);
    return absl::OkStatus();
  }

  absl::Status Finish(const absl::Status& status, const Collector::Progress& progress) {
    Log(absl::StrCat("windows inserted: ", progress.windows));
    if (!status.ok() || progress.failing_targets == 0) return status;
    return absl::UnavailableError(absl::StrCat(progress.failing_targets, " of ", progress.targets, " targets failed"));
  }

  void Log(const std::string& text) {
    console_.Note(absl::StrCat(absl::FormatTime("%F %T ", absl::Now(), absl::LocalTimeZone()), text));
  }
  void LogChange(std::string& last, const absl::Status& status, const char* all_clear) {
    if (std::exchange(last, std::string(status.message())) != status.message()) Log(status.ok() ? all_clear : last);
  }

  const CollectOptions& options_;
  Console& console_;
  Shard shard_;
  bool has_tls_ = false;
  std::unique_ptr<ClickHouse> server_;
  std::optional<WindowStore> store_;
  std::optional<Collector> collector_;
  Metrics metrics_;
  std::string clickhouse_error_;
  std::string list_error_;
};

}  // namespace

absl::Status Collect(const CollectOptions& options, Console& console) {
  std::signal(SIGPIPE, SIG_IGN);
  return Service(options, console).Run();
}

}  // namespace memd

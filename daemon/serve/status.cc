#include "daemon/serve/status.h"

#include <prometheus/text_serializer.h>
#include <unistd.h>

#include "base/defaults.h"
#include "base/times.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/kernel/memory.h"
#include "profile/query/state_name.h"
#include "profile/schema/ledger.h"
#include "profile/window/window_choice.h"

namespace memd {
namespace {

class Families {
 public:
  explicit Families(std::vector<prometheus::MetricFamily> families) : families_(std::move(families)) {}

  // A name that ends in _total is a counter's.
  Families& Start(const std::string& name, const std::string& help) {
    using enum prometheus::MetricType;
    families_.push_back({name, help, name.ends_with("_total") ? Counter : Gauge, {}});
    return *this;
  }
  Families& Add(auto value, std::vector<prometheus::ClientMetric::Label> labels = {}) {
    prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    return *this;
  }

  std::string Text() {
    std::erase_if(families_, [](const prometheus::MetricFamily& family) { return family.metric.empty(); });
    return prometheus::TextSerializer().Serialize(families_);
  }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void AddLedger(const v1::Ledger& ledger, Families& out) {
  const auto is_in = [](const std::string& name, std::initializer_list<absl::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  const auto is_drop = [&](const std::string& name) {
    return is_in(name, {"lost", "malformed", "overrun", "repeated"});
  };
  out.Start("memd_samples_total", "Records decoded, of any kind.").Add(ledger.decoded());
  out.Start("memd_samples_dropped_total", "Samples that are in no answer.");
  for (const auto& [name, count] : Counters(ledger)) {
    if (is_drop(name)) out.Add(count, {{"reason", name}});
  }
  out.Start("memd_incidents_total", "The rest of the ledger.");
  for (const auto& [name, count] : Counters(ledger)) {
    if (!is_drop(name) && !is_in(name, {"decoded", "counted", "not_memory", "filtered"}))
      out.Add(count, {{"kind", name}});
  }
}

void AddSource(const v1::Status& status, Families& out) {
  const v1::Source& source = status.source();
  out.Start("memd_state", "1 for the state that the daemon is in.");
  for (int state = v1::Status::STATE_SAMPLING; state <= v1::Status::State_MAX; ++state)
    out.Add(state == status.state(), {{"state", StateName(static_cast<v1::Status::State>(state))}});
  out.Start("memd_source_info", "Where samples come from.")
      .Add(1, {{"source", source.kind()},
               {"cpu_model", source.processor()},
               {"latency_kind", source.latency_kind()},
               {"simulated", source.simulated() ? "true" : "false"}});
  out.Start("memd_cpus", "Online CPUs.")
      .Add(source.cpus(), {{"state", "sampled"}})
      .Add(source.cpus_online() - std::min(source.cpus(), source.cpus_online()), {{"state", "unsampled"}});
  out.Start("memd_sample_period", "Events for each sample; 0 if that varies.").Add(source.period());
}

void AddDaemon(const v1::Status::Daemon& daemon, Families& out) {
  out.Start("memd_build_info", "The daemon's version.").Add(1, {{"version", daemon.version()}});
  out.Start("memd_start_time_seconds", "When the daemon started.").Add(daemon.started().seconds());
  out.Start("memd_cpu_seconds_total", "The daemon's CPU time.")
      .Add(absl::ToDoubleSeconds(FromProto(daemon.cpu_time())));
  out.Start("memd_resident_memory_bytes", "The daemon's memory. Only some kernels count its rings.")
      .Add(daemon.resident_bytes());
  out.Start("memd_history_bytes", "The room that windows take.")
      .Add(daemon.window_bytes(), {{"place", "memory"}})
      .Add(daemon.disk_bytes(), {{"place", "disk"}});
  out.Start("memd_history_disk_failing", "1 while new windows cannot be stored.").Add(!daemon.disk_error().empty());
  out.Start("memd_tls_expiry_time_seconds", "When the certificate expires; 0 if its files cannot be used.");
  if (daemon.has_tls_expiry()) out.Add(daemon.tls_expiry().seconds());
}

}  // namespace

v1::Status DaemonStatus(const Served& served) {
  const Health health = served.health();
  const History::Totals totals = served.history.totals();
  v1::Status status;
  status.set_state(health.state);
  status.set_reason(health.reason);
  *status.mutable_source() = health.source;
  *status.mutable_ledger() = totals.ledger;
  if (const std::string warning = served.DiskWarning(); !warning.empty())
    status.mutable_source()->add_warnings(warning);
  if (const Coverage kept = CoverageOf(served.history.All()); !kept.empty()) {
    *status.mutable_start() = ToProto(kept.start());
    *status.mutable_end() = ToProto(kept.end());
  }
  v1::Status::Daemon& daemon = *status.mutable_daemon();
  daemon.set_version(std::string(kVersion));
  daemon.set_pid(getpid());
  *daemon.mutable_started() = ToProto(served.started);
  daemon.set_history(served.history_id);
  daemon.set_windows(totals.windows);
  daemon.set_window_bytes(totals.usage.memory_bytes);
  daemon.set_state_dir(served.state_dir);
  daemon.set_disk_bytes(totals.usage.disk_bytes);
  daemon.set_disk_budget_bytes(served.disk_budget_bytes);
  daemon.set_disk_error(served.DiskError());
  daemon.set_memory_budget_bytes(served.memory_budget_bytes);
  daemon.set_resident_bytes(ResidentMemory::Read().total_bytes);
  *daemon.mutable_cpu_time() = ToProto(CpuTime(CLOCK_PROCESS_CPUTIME_ID) + health.helper_cpu_time);
  if (const int64_t expiry = served.tls_expiry_seconds; expiry >= 0) daemon.mutable_tls_expiry()->set_seconds(expiry);
  return status;
}

std::string MetricsText(const Served& served, std::vector<prometheus::MetricFamily> profile) {
  const v1::Status status = DaemonStatus(served);
  Families families(std::move(profile));
  AddLedger(status.ledger(), families);
  AddSource(status, families);
  AddDaemon(status.daemon(), families);
  return families.Text();
}

}  // namespace memd

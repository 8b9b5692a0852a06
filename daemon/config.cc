#include "daemon/config.h"

#include <grp.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/command_line.h"
#include "base/defaults.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "daemon/config_file.h"
#include "daemon/engine/spe_table_option.h"
#include "daemon/sources/pmu/cpu_selection.h"
#include "profile/schema/keys.h"

namespace memd {
namespace {

CLI::Option* AddSize(CLI::App& app, const std::string& name, uint64_t& bytes, uint64_t least_mib,
                     const std::string& help) {
  const auto at_least = [least_mib](const std::string& text) {
    uint64_t value = 0;
    return absl::SimpleAtoi(text, &value) && value >= least_mib << 20
               ? ""
               : absl::StrCat("give at least ", least_mib, "MiB");
  };
  return app.add_option(name, bytes, help)->type_name("SIZE")->transform(Number(ParseSize))->check(at_least);
}

CLI::Option* AddEventMask(CLI::App& app, const std::string& name, uint64_t& mask, const std::string& help) {
  const auto set = [&mask, name](const std::vector<std::string>& events) {
    for (const std::string& text : events) {
      const absl::StatusOr<Code> bit = KeyNamed("event")->Parse(absl::StripAsciiWhitespace(text));
      // The hardware's bit 1 is the inverse of "not-retired".
      if (bit.value_or(0) <= 0 || *bit == event::kNotRetired) {
        throw CLI::ValidationError(name,
                                   absl::StrCat("'", text, "' is no event to filter on; `memctl keys` lists them"));
      }
      mask |= *bit;
    }
  };
  return app.add_option_function<std::vector<std::string>>(name, set, help)->type_name("EVENT,EVENT")->delimiter(',');
}

std::vector<CLI::Option*> AddLiveOptions(CLI::App& app, LiveSource::Options& live) {
  const std::vector<std::string> kinds = SourceNames();
  SamplingOptions& sampling = live.sampling;
  const auto set_ops = [&sampling](const std::vector<std::string>& ops) {
    const auto has = [&](const char* op) { return std::ranges::count(ops, op) > 0; };
    sampling.loads = has("load");
    sampling.stores = has("store");
    sampling.branches = has("branch");
    sampling.all_operations = has("all");
  };
  const auto set_cpu_budget = [&live](const std::string& text) {
    double percent = 0;
    if (!absl::SimpleAtod(absl::StripSuffix(text, "%"), &percent) || !(percent >= 0.01 && percent <= 1000))
      throw CLI::ValidationError("--cpu-budget", "give a percentage from 0.01 to 1000, such as 2 or 0.5%");
    live.rate.cpu_budget = percent / 100;
  };
  const auto set_cpus = [&sampling](const std::string& text) {
    const absl::StatusOr<std::vector<uint32_t>> cpus = ParseCpusFlag(text);
    if (!cpus.ok()) throw CLI::ValidationError("--cpus", std::string(cpus.status().message()));
    sampling.cpus = *cpus;
  };
  CLI::Option* period = app.add_option("--period", live.rate.fixed_period,
                                       "Events for each sample, or for the timer nanoseconds, instead of steering");
  return {
      app.add_option("--source", live.kind,
                     absl::StrCat(absl::StrJoin(kinds, ", "), " (default: auto, the best that the host has)"))
          ->type_name("NAME")
          ->transform(OneOf(kinds)),
      app.add_option_function<std::string>(
             "--cpus", set_cpus, "The CPUs to sample, such as 0-3,8 (default: all but the isolated and nohz_full ones)")
          ->type_name("LIST"),
      app.add_flag_function(
          "--stacks", [&sampling](int64_t count) { sampling.stacks = count > 0; },
          "Take call stacks with PEBS, IBS or POWER too, by frame pointers"),
      app.add_flag_function(
          "--no-stacks", [&sampling](int64_t count) { sampling.stacks = count <= 0; },
          "Take no call stacks, which the timer and page faults have by default"),
      period->type_name("N")->transform(Number())->check(CLI::Range(uint64_t{1}, uint64_t{1} << 32)),
      app.add_option("--rate", live.rate.samples_per_second,
                     "Samples a second to steer toward, on a busy CPU (default: 1000, and 250 for the timer)")
          ->type_name("N")
          ->transform(Number())
          ->check(CLI::Range(1, 100'000))
          ->excludes(period),
      app.add_option_function<std::string>("--cpu-budget", set_cpu_budget,
                                           "Percent of one core that memd may use (default: 2)")
          ->type_name("PERCENT")
          ->excludes(period),
      app.add_option_function<std::vector<std::string>>("--ops", set_ops,
                                                        "load, store, branch or all (default: load,store)")
          ->type_name("OP,OP")
          ->delimiter(',')
          ->transform(OneOf({"load", "store", "branch", "all"})),
      app.add_option("--min-latency", sampling.min_latency_cycles, "Sample only operations at least this slow")
          ->type_name("CYCLES")
          ->transform(Number()),
      app.add_flag_callback(
          "--no-physical", [&sampling] { sampling.physical_addresses = false; },
          "Do not ask for physical addresses, which give data_node"),
      AddEventMask(app, "--spe-events", sampling.required_events,
                   "SPE: sample only operations with all of these events"),
      AddEventMask(app, "--spe-no-events", sampling.excluded_events,
                   "SPE: sample only operations with none of these events"),
      app.add_flag_callback(
          "--spe-no-jitter", [&sampling] { sampling.jitter = false; }, "SPE: do not vary the period at random"),
      AddSize(app, "--ring-budget", live.ring_budget_bytes, 1,
              "Locked memory for all rings (default: 516KiB or 12 pages a CPU, whichever is more; at least 16MiB)"),
  };
}

void AddReplayOptions(CLI::App& app, const std::vector<CLI::Option*>& live_options, Config& config) {
  ReplaySource::Options& replay = config.replay;
  CLI::Option* path =
      app.add_option("--replay", replay.path, "Play a perf.data file instead of sampling")->type_name("FILE");
  const auto set_speed = [&replay](const std::string& text) {
    replay.ends_now = absl::AsciiStrToLower(text) == "max";
    if (!replay.ends_now && !(absl::SimpleAtod(absl::StripSuffix(text, "x"), &replay.speed) && replay.speed >= 1e-3 &&
                              replay.speed <= 1e6)) {
      throw CLI::ValidationError("--speed", "give max, or a number such as 2 or 0.5");
    }
  };
  for (CLI::Option* option : {
           app.add_option_function<std::string>("--speed", set_speed,
                                                "Times real time; max puts it all in the seconds just past")
               ->type_name("X|max"),
           app.add_flag("--loop", replay.loop, "Start over at the end; after max, in real time"),
           app.add_option("--symfs", config.symfs, "Look for the recording's binaries under this directory first")
               ->type_name("DIR"),
       }) {
    option->group("Replay")->needs(path);
  }
  path->group("Replay");
  app.final_callback([path, live_options] {
    for (const CLI::Option* option : live_options) {
      if (*path && *option) throw CLI::ExcludesError("--replay", option->get_name());
    }
  });
}

void AddNetworkOptions(CLI::App& app, Endpoints::Options& options) {
  CLI::Option* http = AddAddressOption(app, "--http", options.http, "Serve /metrics and pprof, to anyone who connects");
  CLI::Option* workloads = app.add_option("--metrics-workloads", options.metrics_workloads,
                                          "The most that have series of their own (default: 32)");
  workloads->type_name("N")->transform(Number())->check(CLI::Range(0, 256));
  CLI::Option* listen = AddAddressOption(app, "--listen", options.listen, "Serve gRPC for reading, with mutual TLS");
  std::vector<CLI::Option*> all = AddTlsOptions(app, options.tls, "clients'");
  all.push_back(app.add_option("--tls-allow", options.allowed_clients, "Let in only clients with these names")
                    ->type_name("NAME,NAME")
                    ->delimiter(',')
                    ->transform([](const std::string& name) { return CLI::detail::trim_copy(name); })
                    ->check([](const std::string& name) { return name.empty() ? "a name is empty" : ""; }));
  all.insert(all.end(), {http, workloads, listen});
  for (CLI::Option* option : all) option->group("Network");
}

void AddCommonOptions(CLI::App& app, Config& config) {
  app.set_config("--config", "", "Take flags from this file, one on each line; those given here win")
      ->type_name("FILE");
  app.config_formatter(std::make_shared<ConfigFile>(app));
  app.add_option("--host", config.host, "The name that answers give this host (default: its own)")
      ->type_name("NAME")
      ->transform([](const std::string& name) { return Printable(name); });
  app.add_option("--run-dir", config.run_dir,
                 absl::StrCat("Holds memd.sock and admin.sock (default: ", kDefaultRunDir, ")"))
      ->type_name("DIR");
  const auto set_group = [&config](const std::string& name) {
    const group* found = getgrnam(name.c_str());
    gid_t id = found == nullptr ? 0 : found->gr_gid;
    if (found == nullptr && !absl::SimpleAtoi(name, &id))
      throw CLI::ValidationError("--group", "there is no group " + name);
    config.socket_group = id;
  };
  app.add_option_function<std::string>("--group", set_group,
                                       "Who else may read through memd.sock (default: memd's own group)")
      ->type_name("GROUP");
  AddSize(app, "--memory-budget", config.memory_budget_bytes, 16, "Memory for all but the rings (default: 128MiB)");
  app.add_option(
         "--state-dir", config.state_dir,
         absl::StrCat("Holds history (default: ", kDefaultStateDir, ", or another --run-dir; none for a replay)"))
      ->type_name("DIR");
  AddSize(app, "--disk-budget", config.disk_budget_bytes, 1, "Disk space for history (default: 1GiB)");
  app.add_option_function<uint32_t>(
         "--detail", [&config](uint32_t rate) { config.detail_rate = rate; },
         "Samples a second that keep their function and data; 0 is all (default: 3000, and down to 1000 with many "
         "CPUs)")
      ->type_name("N")
      ->transform(Number());
  AddSpeTableOption(app, config.live.sampling.spe_table);
}

}  // namespace

absl::StatusOr<Config> ParseConfig(int argc, const char* const* argv) {
  Config config;
  config.run_dir = std::string(kDefaultRunDir);
  CLI::App app("Samples this host's memory accesses, always, and answers memctl's questions about them.", "memd");
  SetUpProgram(app);
  AddCommonOptions(app, config);
  const std::vector<CLI::Option*> live_options = AddLiveOptions(app, config.live);
  for (CLI::Option* option : live_options) option->group("Sampling");
  AddNetworkOptions(app, config.endpoints);
  AddReplayOptions(app, live_options, config);
  ASSIGN_OR_RETURN(const std::string text, ParseCommandLine(app, argc, argv));
  config.text = text;
  if (config.endpoints.listen && !config.endpoints.tls.complete()) {
    return absl::InvalidArgumentError(
        "--listen needs mutual TLS, on loopback too: give --tls-cert, --tls-key and --tls-ca");
  }
  // Daemons that share a host have their own run directories, and so must not meet in the default state directory.
  config.state_dir_is_default = config.state_dir.empty() && config.replay.path.empty();
  if (config.state_dir_is_default) {
    config.state_dir = config.run_dir == kDefaultRunDir ? std::string(kDefaultStateDir) : config.run_dir;
  }
  if (!config.detail_rate && (config.live.rate.fixed_period != 0 || config.replay.ends_now)) config.detail_rate = 0;
  config.replay.spe_table = config.live.sampling.spe_table;
  return config;
}

}  // namespace memd

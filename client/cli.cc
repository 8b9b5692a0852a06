#include "client/cli.h"

#include <functional>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/command_line.h"
#include "base/status_macros.h"
#include "client/collect/collect.h"
#include "client/commands/commands.h"
#include "client/commands/control.h"
#include "client/debug/debug_backend.h"
#include "client/doctor/doctor.h"
#include "client/open.h"
#include "client/top/top.h"
#include "daemon/engine/spe_table_option.h"

namespace memd {
namespace {

using Command = std::function<absl::Status(const Options&, DebugBackend&, Console&)>;

constexpr Needs kSeveralPasses{.rereads = true};

// Builds the command line, and runs the command that it names.
class Cli {
 public:
  explicit Cli(Console& console) : console_(console) {
    SetUpProgram(app_);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Examples:\n"
        "  memctl top                                   Watch the local daemon\n"
        "  memctl report --since 2m --sort workload,mem\n"
        "  memctl report -i perf.data --filter mem=RAM --sort symbol\n\n"
        "`memctl COMMAND --help` lists a command's options.");

    // The live view has to keep taking keys.
    CLI::App* top = AddReader("top", "The live view: workloads and functions, with their levels and misses", Top,
                              {.rereads = true, .timeout = absl::Seconds(5)});
    AddSelection(*top, "last 10s");
    top->add_option("-s,--sort", options_.keys, "The column to sort by, such as ram or tlbmiss")->type_name("COLUMN");

    CLI::App* report = AddReader("report", "Samples grouped by keys, costliest first", Report);
    AddSelection(*report, "last 5m");
    AddRows(*report, "-s,--sort", "Group by these keys (default: the columns of perf mem report)",
            "30 in a table, else all", {"html", "pprof"});
    AddAnalyses();

    CLI::App* samples = AddReader("samples", "One row for each sample, in time order", Samples, {kAdminSocket});
    AddSelection(*samples, "new samples");
    AddRows(*samples, "-F,--fields,--sort", "The keys to print", "all");

    CLI::App* watch = AddReader("watch", "A line or JSON object for each second, as it ends", Watch);
    AddSelection(*watch, "last 5m, then new ones");
    AddRows(*watch, "-s,--sort", "Give rows by these keys, instead of one line of shares",
            "5 a second in a table, else all");
    watch->add_option("--count", options_.count, "Stop after this many windows")->type_name("N");
    watch->add_option("--cursor", options_.cursor, "Resume after the window that had this cursor")->type_name("CURSOR");

    CLI::App* hazards = AddReader("hazards", "Why instructions waited, by function", Hazards);
    AddSelection(*hazards, "last 5m");
    AddRows(*hazards, "-s,--sort", "Group by these keys (default: symbol,dso)", "15 in a table, else all");

    CLI::App* snapshot = AddReader("snapshot", "Save a time range to a file that opens anywhere with -i", Snapshot);
    AddTimes(*snapshot, "last 5m");
    snapshot->add_option("-o,--output", options_.output, "The file, or - for standard output")
        ->type_name("FILE")
        ->required();

    CLI::App* status = AddReader("status", "What a daemon samples or a file holds, and what was lost", nullptr);
    actions_[status] = [this] {
      const absl::StatusOr<std::unique_ptr<Fleet>> fleet = Open(options_, {}, console_);
      return fleet.ok() ? ShowStatus(options_, **fleet, console_) : fleet.status();
    };
    AddFormat(*status);
    AddCollect();
    AddDaemonControls();
    Add("keys", "The keys to sort and filter by", [this] { return ListKeys(console_); });
  }

  absl::Status Run(int argc, const char* const* argv) {
    const absl::StatusOr<std::string> text = ParseCommandLine(app_, argc, argv);
    if (!text.ok() && app_.get_subcommands().empty()) {
      return absl::InvalidArgumentError(absl::StrCat("'", argv[1], "' is not a command; `memctl --help` lists them"));
    }
    if (!text.ok() || !text->empty()) {
      console_.Write(text.value_or(""));
      return text.status();
    }
    if (app_.get_subcommands().empty()) {
      return absl::InvalidArgumentError("name a command, such as top or report; `memctl --help` lists them");
    }
    return actions_.at(app_.get_subcommands().front())();
  }

  // That of a gate, or of a command that `pause` ran.
  int exit_status() const { return exit_status_; }

 private:
  void AddAnalyses() {
    const auto add = [this](const std::string& name, const std::string& help, const Command& run,
                            const std::string& limit_help) {
      CLI::App* command = AddReader(name, help, run, kSeveralPasses);
      AddSelection(*command, "last 5m");
      AddLimit(*command, limit_help);
      AddFormat(*command);
      return command;
    };
    add("sharing", "Contended cache lines, and whether their sharing is false or true", Sharing,
        "10 in a table, else all")
        ->add_option("--line-size", options_.line_bytes, "64 or 128 (default: 128 on POWER, else 64)")
        ->type_name("BYTES")
        ->check(CLI::IsMember({64, 128}));
    AddKeys(
        *add("latency", "Histograms and percentiles, by level and workload", Latency, "5 groups in a table, else all"),
        "-s,--sort", "Group by these keys (default: workload)");
    add("tlb", "TLB misses by mapping, and whether huge pages are worth a try", Tlb, "15 in a table, else all");
    add("numa", "Which nodes' threads load from which nodes' memory", Numa,
        "5 mappings and functions in a table, else all");
    add("annotate", "A function's instructions and source lines, with their levels and hazards", Annotate,
        "in a table, those near samples")
        ->add_option("symbol", options_.symbol, "The function, with or without its parameters")
        ->type_name("")
        ->required();

    CLI::App* diff = add("diff", "How cycles per load changed between two times, files or hosts, and why", nullptr,
                         "10 in a table, else all");
    actions_[diff] = [this] { return RunDiff(); };
    AddKeys(*diff, "-s,--sort", "Group by these keys (default: symbol)");
    CLI::Option* against = diff->add_option("--against", options_.against, "The file or daemon of the second side")
                               ->type_name("FILE|TARGET");
    diff->add_option("sides", options_.sides, "Two files or daemons, in place of -i or --target and --against")
        ->type_name("")
        ->expected(2)
        ->excludes(against, "--input", "--target", "--targets");
    diff->add_option("--before", options_.before, "The first side's times, such as 13:30..13:55")
        ->type_name("FROM..TO");
    diff->add_option("--after", options_.after, "The second side's, such as 10m..")->type_name("FROM..TO");
    diff->add_option("--fail-above", options_.fail_above, "Exit with 3 if they rose by more than this, beyond noise")
        ->type_name("PERCENT");
  }

  absl::Status RunDiff() {
    const std::string against = options_.sides.empty() ? options_.against : options_.sides[1];
    if (against.empty() && (options_.before.empty() || options_.after.empty())) {
      return absl::InvalidArgumentError("diff needs two sides: two files, --against, or both --before and --after");
    }
    ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> first, options_.sides.empty()
                                                             ? Open(options_, kSeveralPasses, console_)
                                                             : OpenSide(options_, options_.sides[0], console_));
    ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> second,
                     against.empty() ? nullptr : OpenSide(options_, against, console_));
    DebugBackend before(*first, options_.symfs);
    DebugBackend after(against.empty() ? *first : *second, options_.symfs);
    const absl::StatusOr<int> status = Diff(options_, before, after, console_);
    exit_status_ = status.value_or(0);
    return status.status();
  }

  void AddCollect() {
    CLI::App& collect = *Add("collect", "Copy many daemons' windows into ClickHouse, each once",
                             [this] { return Collect(options_, console_); });
    collect.footer("Credentials come from CLICKHOUSE_USER and CLICKHOUSE_PASSWORD.");
    collect.add_option("--clickhouse", options_.clickhouse, "Its HTTP interface, as in http://clickhouse:8123")
        ->type_name("URL")
        ->required();
    collect.add_option("--table", options_.table, "The table (default: memd.windows)")->type_name("NAME");
    collect.add_option("--shard", options_.shard, "Take only this part of the targets, from 0/N up")->type_name("I/N");
    collect.add_option("--since", options_.since, "Leave out older windows (default: take all that are kept)")
        ->type_name("TIME");
    collect.add_option("--interval", options_.interval, "Between rounds (default: 10s)")->type_name("LENGTH");
    collect.add_flag("--once", options_.once, "Stop when nothing more is waiting");
    AddAddressOption(collect, "--http", options_.http, "Serve the collector's own /metrics");
    AddLimit(collect, "a window's 200 costliest by function");
    AddTarget(collect, "A daemon; repeat it for more");
    AddFleet(collect);
  }

  void AddDaemonControls() {
    const auto add = [this](const std::string& name, const std::string& help,
                            std::function<absl::Status(DaemonClient&)> run) {
      CLI::App* command = Add(name, help, [this, run = std::move(run)] {
        const absl::StatusOr<std::unique_ptr<DaemonClient>> daemon = OpenAdmin(options_);
        return daemon.ok() ? run(**daemon) : daemon.status();
      });
      AddTarget(*command, absl::StrCat("The daemon (default: ", DefaultTarget(kAdminSocket), ")"));
      return command;
    };
    CLI::App* doctor = add("doctor", "What this host can sample, why not more, and the fix; needs no daemon",
                           [this](DaemonClient& daemon) { return Doctor(options_, daemon, console_); });
    doctor->add_flag("--self-test", options_.self_test,
                     "Also check the hardware's answers for known workloads; pauses the daemon");
    AddFormat(*doctor);

    CLI::App* pause =
        add("pause", "Release the PMU for a while, or while a command runs", [this](DaemonClient& daemon) {
          const absl::StatusOr<int> status = Pause(options_, daemon, console_);
          exit_status_ = status.value_or(0);
          return status.status();
        });
    pause->add_option("--for", options_.length, "Up to 24h; 0 ends a pause")->type_name("LENGTH");
    pause->add_option("command", options_.command, "After --, as in: memctl pause -- perf mem record -a sleep 5")
        ->type_name("");

    CLI::App* boost = add("boost", "Sample faster for a while",
                          [this](DaemonClient& daemon) { return Boost(options_, daemon, console_); });
    boost->add_option("--for", options_.length, "Up to 1h; 0 ends a boost (default: 30s)")->type_name("LENGTH");
    boost->add_option("--factor", options_.factor, "How many times faster, up to 100 (default: 10)")->type_name("N");
  }

  CLI::App* Add(const std::string& name, const std::string& help, std::function<absl::Status()> action) {
    CLI::App* command = app_.add_subcommand(name, help)->footer("");
    actions_[command] = std::move(action);
    return command;
  }

  CLI::Option* AddTarget(CLI::App& command, const std::string& help) {
    return command.add_option("--target", options_.targets, help)->type_name("TARGET")->allow_extra_args(false);
  }

  // Returns --targets.
  CLI::Option* AddFleet(CLI::App& command) {
    CLI::Option* targets =
        command.add_option("--targets", options_.target_files, "A list of daemons, one on each line");
    targets->type_name("FILE")->allow_extra_args(false)->group("Other hosts");
    command.add_option("--timeout", options_.timeout, "How long to wait for each")
        ->type_name("LENGTH")
        ->group("Other hosts");
    for (CLI::Option* option : AddTlsOptions(command, options_.tls, "daemons'")) {
      option->group("Other hosts")
          ->envname(absl::StrCat("MEMD_TLS_", absl::AsciiStrToUpper(absl::StripPrefix(option->get_name(), "--tls-"))));
    }
    return targets;
  }

  // A command that asks a daemon or a file.
  CLI::App* AddReader(const std::string& name, const std::string& help, const Command& run, Needs needs = {}) {
    CLI::App* command = Add(name, help, [=, this] {
      ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> backend, Open(options_, needs, console_));
      options_.now = backend->Now();
      DebugBackend with_debug_keys(*backend, options_.symfs);
      return run(options_, with_debug_keys, console_);
    });
    CLI::Option* input = command->add_option("-i,--input", options_.input,
                                             "A perf.data file or directory, a snapshot, or - for standard input");
    CLI::Option* target = AddTarget(
        *command,
        absl::StrCat("unix:PATH or HOST:PORT; repeat it for more (default: ", DefaultTarget(needs.socket), ")"));
    input->type_name("FILE")->excludes(target, AddFleet(*command));
    command->add_option("--symfs", options_.symfs, "Look for binaries and debug files under this directory first")
        ->type_name("DIR")
        ->check(CLI::ExistingDirectory);
    AddSpeTableOption(*command, options_.spe_table)->needs(input);
    return command;
  }

  void AddTimes(CLI::App& command, const std::string& default_range) {
    CLI::Option* since = command.add_option(
        "--since", options_.since,
        absl::StrCat("90s, 1h30m, 03:10 or an ISO date (default: all of a file; a daemon's ", default_range, ")"));
    CLI::Option* until = command.add_option("--until", options_.until, "The end of the time range");
    CLI::Option* at =
        command.add_option("--at", options_.at, "The window that holds this time")->excludes(since, until);
    for (CLI::Option* option : {since, until, at}) option->type_name("TIME");
  }

  void AddSelection(CLI::App& command, const std::string& default_range) {
    AddTimes(command, default_range);
    command.add_option("-f,--filter", options_.filters, "Keep only such samples; repeat a key for alternatives")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    command.add_flag("--no-demangle", options_.no_demangle, "Symbols as the ELF file has them");
  }

  void AddRows(CLI::App& command, const std::string& keys_option, const std::string& keys_help,
               const std::string& default_limit, const std::vector<std::string>& more_formats = {}) {
    AddKeys(command, keys_option, keys_help);
    AddLimit(command, default_limit);
    AddFormat(command, more_formats);
  }

  void AddKeys(CLI::App& command, const std::string& option, const std::string& help) {
    command.add_option(option, options_.keys, help + "; see `memctl keys`")
        ->type_name("KEY,KEY")
        ->allow_extra_args(false);
  }

  void AddLimit(CLI::App& command, const std::string& default_limit) {
    command
        .add_option_function<uint32_t>(
            "-n,--limit", [this](uint32_t limit) { options_.limit = limit; },
            absl::StrCat("Rows; 0 is all (default: ", default_limit, ")"))
        ->type_name("N");
  }

  void AddFormat(CLI::App& command, const std::vector<std::string>& more = {}) {
    static const std::map<std::string, Format> formats = {{"table", Format::kTable},
                                                          {"csv", Format::kCsv},
                                                          {"json", Format::kJson},
                                                          {"html", Format::kHtml},
                                                          {"pprof", Format::kPprof}};
    std::vector<std::string> names = {"table", "csv", "json"};
    names.insert(names.end(), more.begin(), more.end());
    command
        .add_option_function<std::string>(
            "--format", [this](const std::string& name) { options_.format = formats.at(name); },
            absl::StrCat(absl::StrJoin(names, ", "), " (default: table)"))
        ->type_name("FORMAT")
        ->transform(OneOf(names));
  }

  Console& console_;
  Options options_;
  int exit_status_ = 0;
  CLI::App app_{
      "Shows where memory accesses are served from, and what they cost: live from memd, or from a perf.data file.",
      "memctl"};
  std::map<const CLI::App*, std::function<absl::Status()>> actions_;
};

}  // namespace

int RunMemctl(int argc, const char* const* argv, Console& console) {
  Cli cli(console);
  absl::Status status = cli.Run(argc, argv);
  console.HideProgress();
  status.Update(console.Flush());
  if (status.ok()) return cli.exit_status();
  console.Note(absl::StrCat("memctl: ", status.message()));
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace memd

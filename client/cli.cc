#include "client/cli.h"

#include <functional>
#include <map>

#include "absl/strings/str_cat.h"
#include "client/commands/commands.h"
#include "client/commands/control.h"
#include "client/daemon_client.h"
#include "client/debug/debug_backend.h"
#include "client/doctor/doctor.h"
#include "client/options.h"
#include "client/top/top.h"
#include "daemon/engine.h"
#include "profile/command_line.h"
#include "proto/defaults.h"

namespace memd {
namespace {

using Command = absl::Status (*)(const Options&, Backend&, Console&);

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

    CLI::App* top = AddReader("top", "The live view: workloads and functions, with their levels and misses", Top);
    AddSelection(*top, "last 10s");
    top->add_option("-s,--sort", options_.keys, "The column to sort by, such as ram or tlbmiss")->type_name("COLUMN");

    CLI::App* report = AddReader("report", "Samples grouped by keys, costliest first", Report);
    AddSelection(*report, "last 5m");
    AddRows(*report, "-s,--sort", "Group by these keys (default: the columns of perf mem report)",
            "30 in a table, else all");

    CLI::App* samples = AddReader("samples", "One row for each sample, in time order", Samples, kAdminSocket);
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

    AddFormat(*AddReader("status", "What a daemon samples or a file holds, and what was lost", ShowStatus));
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

  // That of a command that `pause` ran.
  int exit_status() const { return exit_status_; }

 private:
  void AddDaemonControls() {
    const auto add = [this](const std::string& name, const std::string& help,
                            std::function<absl::Status(DaemonClient&)> run) {
      CLI::App* command = Add(
          name, help, [this, run = std::move(run)] { return WithDaemon(kAdminSocket, absl::InfiniteDuration(), run); });
      AddTarget(*command, kAdminSocket);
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

  CLI::Option* AddTarget(CLI::App& command, absl::string_view socket) {
    return command
        .add_option("--target", options_.targets, absl::StrCat("The daemon (default: ", DefaultTarget(socket), ")"))
        ->type_name("TARGET")
        ->allow_extra_args(false);
  }

  // A command that asks a daemon or a file.
  CLI::App* AddReader(const std::string& name, const std::string& help, Command run,
                      absl::string_view socket = kReadSocket) {
    CLI::App* command = Add(name, help, [=, this] {
      const auto ask = [&](Backend& backend) {
        options_.now = backend.Now();
        DebugBackend with_debug_keys(backend, options_.symfs);
        return run(options_, with_debug_keys, console_);
      };
      if (!options_.input.empty()) {
        const absl::StatusOr<std::unique_ptr<Backend>> file = OpenFile(
            {options_.input, options_.symfs, options_.spe_table, std::bind_front(&Console::ShowProgress, &console_)});
        return file.ok() ? ask(**file) : file.status();
      }
      // The live view has to keep taking keys.
      const absl::Duration timeout = run == Top ? absl::Seconds(5) : absl::InfiniteDuration();
      return WithDaemon(socket, timeout, ask);
    });
    CLI::Option* input = command->add_option("-i,--input", options_.input,
                                             "A perf.data file or directory, a snapshot, or - for standard input");
    input->type_name("FILE")->excludes(AddTarget(*command, socket));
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
               const std::string& default_limit) {
    command.add_option(keys_option, options_.keys, keys_help + "; see `memctl keys`")
        ->type_name("KEY,KEY")
        ->allow_extra_args(false);
    command
        .add_option_function<uint32_t>(
            "-n,--limit", [this](uint32_t limit) { options_.limit = limit; },
            absl::StrCat("Rows; 0 is all (default: ", default_limit, ")"))
        ->type_name("N");
    AddFormat(command);
  }

  void AddFormat(CLI::App& command) {
    static const std::map<std::string, Format> formats = {
        {"table", Format::kTable}, {"csv", Format::kCsv}, {"json", Format::kJson}};
    command
        .add_option_function<std::string>(
            "--format", [this](const std::string& name) { options_.format = formats.at(name); },
            "table (default), csv or json")
        ->type_name("FORMAT")
        ->transform(OneOf({"table", "csv", "json"}));
  }

  static std::string DefaultTarget(absl::string_view socket) {
    return absl::StrCat("unix:", kDefaultRunDir, "/", socket);
  }

  absl::Status WithDaemon(absl::string_view socket, absl::Duration timeout,
                          absl::FunctionRef<absl::Status(DaemonClient&)> run) {
    if (options_.targets.size() > 1)
      return absl::InvalidArgumentError("this version asks one daemon at a time; give one --target");
    DaemonClient daemon(options_.targets.empty() ? DefaultTarget(socket) : options_.targets.front(), timeout);
    return run(daemon);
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

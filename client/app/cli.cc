#include "client/app/cli.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "client/app/flags.h"
#include "client/backends/checked_backend.h"
#include "client/collect/collect.h"
#include "client/commands/analyses.h"
#include "client/commands/control.h"
#include "client/commands/hazards.h"
#include "client/commands/keys.h"
#include "client/commands/report.h"
#include "client/commands/run.h"
#include "client/commands/samples.h"
#include "client/commands/snapshot.h"
#include "client/commands/status.h"
#include "client/commands/watch.h"
#include "client/doctor/doctor.h"
#include "client/top/top.h"

namespace memd {
namespace {

// Runs a command whose flags have been parsed, and gives its exit status.
using Action = std::function<absl::StatusOr<int>()>;

constexpr Needs kSeveralPasses{.rereads = true};

absl::StatusOr<int> ExitStatusOf(const absl::Status& status) { return status.ok() ? absl::StatusOr<int>(0) : status; }

// What every command that asks a daemon or a file is told.
struct ReaderFlags {
  // A page asks many questions, and a file's host is asked for before its rows are.
  bool AsksTwice() const {
    const auto has_host = [](const std::string& text) {
      return absl::StrContains(absl::AsciiStrToLower(text), "host");
    };
    return question.format == Format::kHtml || std::ranges::any_of(question.query.keys, has_host) ||
           std::ranges::any_of(question.query.filters, has_host);
  }

  BackendOptions where;
  QuestionFlags question;
};

struct DiffFlags : ReaderFlags {
  std::vector<std::string> sides;
  std::string against;
  std::string before;
  std::string after;
  std::string fail_above;
};

absl::StatusOr<v1::QueryRequest> MakeSide(QuestionFlags flags, const std::string& range, const Backend& backend) {
  if (!range.empty()) RETURN_IF_ERROR(SetRange(range, flags.query));
  ASSIGN_OR_RETURN(Question question, flags.ToQuestion(backend.Now()));
  return std::move(question.query);
}

absl::StatusOr<int> RunDiff(const DiffFlags& flags, Console& console) {
  const std::string against = flags.sides.empty() ? flags.against : flags.sides[1];
  if (against.empty() && (flags.before.empty() || flags.after.empty())) {
    return absl::InvalidArgumentError("diff needs two sides: two files, --against, or both --before and --after");
  }
  DiffOptions options{.format = flags.question.format};
  if (!flags.fail_above.empty()) {
    double& percent = options.fail_above_percent.emplace();
    if (!absl::SimpleAtod(absl::StripSuffix(flags.fail_above, "%"), &percent) || std::isnan(percent) || percent < 0)
      return absl::InvalidArgumentError("--fail-above takes a percentage, such as 10%");
  }
  const BackendOptions first_backend = flags.sides.empty() ? flags.where : BackendNamed(flags.sides[0], flags.where);
  ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> first, Open(first_backend, kSeveralPasses, console));
  ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> second,
                   against.empty() ? nullptr : Open(BackendNamed(against, flags.where), kSeveralPasses, console));
  Fleet& later = against.empty() ? *first : *second;
  ASSIGN_OR_RETURN(*options.sides.mutable_before(), MakeSide(flags.question, flags.before, *first));
  ASSIGN_OR_RETURN(*options.sides.mutable_after(), MakeSide(flags.question, flags.after, later));
  CheckedBackend checked_first(*first, options.sides.before());
  CheckedBackend checked_later(later, options.sides.after());
  DebugBackend before(checked_first, flags.where.file.symfs);
  DebugBackend after(checked_later, flags.where.file.symfs);
  return Diff(options, before, after, console);
}

// Builds the command line, and runs the command that it names. Each command has variables of its own for its flags.
class Cli {
 public:
  explicit Cli(Console& console) : console_(console) {
    SetUpProgram(app_);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Examples:\n"
        "  memctl top                                   Watch the local daemon\n"
        "  memctl run -- ./program                      Profile one command, with no daemon\n"
        "  memctl report --since 2m --sort workload,mem\n"
        "  memctl report -i perf.data --filter mem=RAM --sort symbol\n\n"
        "`memctl COMMAND --help` lists a command's options.");
    AddTop();
    AddReport();
    AddRun();
    AddAnalyses();
    AddDiff();
    AddStreams();
    AddSnapshot();
    AddStatus();
    AddCollect();
    AddDaemonControls();
    Add("keys", "The keys to sort and filter by", [this] { return ExitStatusOf(ListKeys(console_)); });
  }

  absl::StatusOr<int> Run(int argc, const char* const* argv) {
    const absl::StatusOr<std::string> text = ParseCommandLine(app_, argc, argv);
    if (!text.ok() && app_.get_subcommands().empty()) {
      return absl::InvalidArgumentError(absl::StrCat("'", argv[1], "' is not a command; `memctl --help` lists them"));
    }
    if (!text.ok() || !text->empty()) {
      console_.Write(text.value_or(""));
      return ExitStatusOf(text.status());
    }
    if (app_.get_subcommands().empty()) {
      return absl::InvalidArgumentError("name a command, such as top or report; `memctl --help` lists them");
    }
    return actions_.at(app_.get_subcommands().front())();
  }

 private:
  using Read = std::function<absl::Status(const Question&, DebugBackend&, Console&)>;
  struct Reader {
    CLI::App& command;
    QuestionFlags& question;
  };

  // A variable for flags, which lives as long as the command line does.
  template <typename Flags>
  Flags& New() {
    return *static_cast<Flags*>(flags_.emplace_back(std::make_shared<Flags>()).get());
  }

  CLI::App& Add(const std::string& name, const std::string& help, Action action) {
    CLI::App* command = app_.add_subcommand(name, help)->footer("");
    actions_[command] = std::move(action);
    return *command;
  }

  // A command that asks a daemon or a file one question.
  Reader AddReader(const std::string& name, const std::string& help, Needs needs, Read read) {
    auto& flags = New<ReaderFlags>();
    CLI::App& command = Add(name, help, [this, &flags, needs, read = std::move(read)]() mutable -> absl::StatusOr<int> {
      needs.rereads |= flags.AsksTwice();
      ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> backend, Open(flags.where, needs, console_));
      ASSIGN_OR_RETURN(Question question, flags.question.ToQuestion(backend->Now()));
      question.file = flags.where.file.path;
      CheckedBackend checked(*backend, question.query);
      DebugBackend with_debug_keys(checked, flags.where.file.symfs);
      return ExitStatusOf(read(question, with_debug_keys, console_));
    });
    AddBackend(command, flags.where, needs.socket);
    return {command, flags.question};
  }

  // The same with times, filters and formats.
  Reader AddView(const std::string& name, const std::string& help, Needs needs, Read read,
                 const std::string& default_range = "last 5m", const std::vector<std::string>& more_formats = {}) {
    const Reader view = AddReader(name, help, needs, std::move(read));
    AddTimes(view.command, view.question.query, default_range);
    AddFilters(view.command, view.question.query);
    AddFormat(view.command, view.question.format, more_formats);
    return view;
  }

  void AddTop() {
    // The live view has to keep taking keys, so it waits only briefly for a daemon.
    constexpr Needs kNeeds{.rereads = true, .timeout = absl::Seconds(5), .is_live = true};
    auto& column = New<std::string>();
    const auto [command, question] =
        AddReader("top", "The live view: workloads and functions, and what their memory accesses cost", kNeeds,
                  [&column](const Question& asked, DebugBackend& backend, Console& console) {
                    return Top({asked.query, column, /*is_daemon=*/asked.file.empty()}, backend, console);
                  });
    AddTimes(command, question.query, "last 10s");
    AddFilters(command, question.query);
    command.add_option("-s,--sort", column, "The column to sort by, such as ram, tlbmiss or large")
        ->type_name("COLUMN");
  }

  // The default limits keep each table within a screen or two.
  void AddReport() {
    const auto [command, question] =
        AddView("report", "Samples grouped by keys, costliest first", {}, Report, "last 5m", {"html", "pprof"});
    AddKeys(command, question.query, "-s,--sort", "Group by these keys (default: those that suit the source)");
    AddTableLimit(command, question, 30);
    // A page has many tables, so each is shorter.
    command.parse_complete_callback([&flags = question] {
      if (flags.format == Format::kHtml) flags.table_limit = 10;
    });
  }

  void AddRun() {
    auto& options = New<RunOptions>();
    auto& flags = New<QuestionFlags>();
    CLI::App& run =
        Add("run", "Run a command, and show what its memory accesses cost; needs no daemon",
            [this, &options, &flags]() -> absl::StatusOr<int> {
              if (options.command.empty())
                return absl::InvalidArgumentError("name a command, as in: memctl run -- ./server --port 80");
              ASSIGN_OR_RETURN(const Question question, flags.ToQuestion(absl::Now()));
              return RunAndReport(options, question, console_);
            });
    run.positionals_at_end();  // What follows the command's name is the command's own.
    run.add_option("command", options.command, "After --, as in: memctl run -- xz big.tar")->type_name("");
    run.add_option("-o,--output", options.output, "Also save a snapshot, for any command's -i")->type_name("FILE");
    const std::vector<std::string> sources = CommandProfiler::SourceNames();
    run.add_option("--source", options.sampling.source, absl::StrJoin(sources, ", ") + " (default: auto, the best)")
        ->type_name("NAME")
        ->transform(OneOf(sources));
    run.add_option("--period", options.sampling.period, "Events for each sample, or for the timer nanoseconds")
        ->type_name("N")
        ->check(CLI::Range(uint64_t{1}, uint64_t{1} << 32));
    AddFilters(run, flags.query);
    AddKeys(run, flags.query, "-s,--sort", "Group by these keys (default: those that suit the source)");
    AddTableLimit(run, flags, 10);
    AddFormat(run, flags.format);
  }

  void AddAnalyses() {
    auto& line_bytes = New<uint32_t>();
    const Reader sharing = AddView("sharing", "Contended cache lines, and whether their sharing is false or true",
                                   kSeveralPasses, std::bind_front(Sharing, std::cref(line_bytes)));
    AddTableLimit(sharing.command, sharing.question, 10);
    sharing.command.add_option("--line-size", line_bytes, "64 or 128 (default: 128 on POWER, else 64)")
        ->type_name("BYTES")
        ->check(CLI::IsMember({64, 128}));

    const Reader latency =
        AddView("latency", "Histograms and percentiles, by level and workload", kSeveralPasses, Latency);
    AddTableLimit(latency.command, latency.question, 5, "groups");
    AddKeys(latency.command, latency.question.query, "-s,--sort", "Group by these keys (default: workload)");

    const Reader tlb = AddView("tlb", "Mappings, and whether huge pages are worth a try", kSeveralPasses, Tlb);
    AddTableLimit(tlb.command, tlb.question, 15);

    const Reader numa = AddView("numa", "Which nodes' threads load from which nodes' memory", kSeveralPasses, Numa);
    AddTableLimit(numa.command, numa.question, 5, "mappings and functions");

    auto& symbol = New<std::string>();
    const Reader annotate = AddView("annotate", "A function's instructions and source lines, and what each costs",
                                    kSeveralPasses, std::bind_front(Annotate, std::cref(symbol)));
    annotate.question.table_limit = 1;  // Any limit but 0 keeps only the instructions near samples.
    AddLimit(annotate.command, annotate.question.limit, "in a table, those near samples");
    annotate.command.add_option("symbol", symbol, "The function, with or without its parameters and namespace")
        ->type_name("")
        ->required();

    const Reader hazards = AddView("hazards", "Why instructions waited, by function", {}, Hazards);
    AddKeys(hazards.command, hazards.question.query, "-s,--sort", "Group by these keys (default: symbol,dso)");
    AddTableLimit(hazards.command, hazards.question, 15);
  }

  void AddDiff() {
    auto& flags = New<DiffFlags>();
    CLI::App& diff = Add("diff", "How the cost of loads changed between two times, files or hosts, and why",
                         [this, &flags] { return RunDiff(flags, console_); });
    AddBackend(diff, flags.where, kReadSocket);
    AddTimes(diff, flags.question.query, "last 5m");
    AddFilters(diff, flags.question.query);
    AddFormat(diff, flags.question.format);
    AddTableLimit(diff, flags.question, 10);
    AddKeys(diff, flags.question.query, "-s,--sort", "Group by these keys (default: symbol)");
    CLI::Option* against =
        diff.add_option("--against", flags.against, "The file or daemon of the second side")->type_name("FILE|TARGET");
    diff.add_option("sides", flags.sides, "Two files or daemons, in place of -i or --target and --against")
        ->type_name("")
        ->expected(2)
        ->excludes(against, "--input", "--target", "--targets");
    diff.add_option("--before", flags.before, "The first side's times, such as 13:30..13:55")->type_name("FROM..TO");
    diff.add_option("--after", flags.after, "The second side's, such as 10m..")->type_name("FROM..TO");
    diff.add_option("--fail-above", flags.fail_above, "Exit with 3 if it rose by more than this, beyond noise")
        ->type_name("PERCENT");
  }

  void AddStreams() {
    const Reader samples =
        AddView("samples", "One row for each sample, in time order", {kAdminSocket}, Samples, "new samples");
    AddKeys(samples.command, samples.question.query, "-F,--fields,--sort", "The keys to print");
    AddLimit(samples.command, samples.question.limit, "all");

    auto& options = New<WatchOptions>();
    const auto [watch, question] = AddView("watch", "A line or JSON object for each second, as it ends", {},
                                           std::bind_front(Watch, std::cref(options)), "last 5m, then new ones");
    AddKeys(watch, question.query, "-s,--sort", "Give rows by these keys, instead of one line of shares");
    AddTableLimit(watch, question, 5, "a second");
    watch.add_option("--count", options.count, "Stop after this many windows")->type_name("N");
    watch.add_option("--cursor", options.cursor, "Resume after the window that had this cursor")->type_name("CURSOR");
  }

  void AddSnapshot() {
    auto& output = New<std::string>();
    const auto [command, question] = AddReader("snapshot", "Save a time range to a file that opens anywhere with -i",
                                               {}, std::bind_front(Snapshot, std::cref(output)));
    AddTimes(command, question.query, "last 5m");
    command.add_option("-o,--output", output, "The file, or - for standard output")->type_name("FILE")->required();
  }

  void AddStatus() {
    auto& where = New<BackendOptions>();
    auto& format = New<Format>();
    CLI::App& status = Add("status", "What a daemon samples or a file holds, and what was lost",
                           [this, &where, &format]() -> absl::StatusOr<int> {
                             ASSIGN_OR_RETURN(const std::unique_ptr<Fleet> fleet, Open(where, {}, console_));
                             return ExitStatusOf(ShowStatus(format, *fleet, console_));
                           });
    AddBackend(status, where, kReadSocket);
    AddFormat(status, format);
  }

  void AddCollect() {
    auto& options = New<CollectOptions>();
    auto& times = New<QueryFlags>();
    CLI::App& collect = Add("collect", "Copy many daemons' windows into ClickHouse, each once",
                            [this, &options, &times]() -> absl::StatusOr<int> {
                              ASSIGN_OR_RETURN(const v1::QueryRequest query, MakeQuery(times, absl::Now()));
                              options.since = query.since();
                              return ExitStatusOf(Collect(options, console_));
                            });
    collect.footer("Credentials come from CLICKHOUSE_USER and CLICKHOUSE_PASSWORD.");
    collect.add_option("--clickhouse", options.clickhouse, "Its HTTP interface, as in http://clickhouse:8123")
        ->type_name("URL")
        ->required();
    collect.add_option("--table", options.table, "The table (default: memd.windows)")->type_name("NAME");
    collect.add_option("--shard", options.shard, "Take only this part of the targets, from 0/N up")->type_name("I/N");
    collect.add_option("--since", times.since, "Leave out older windows (default: take all that are kept)")
        ->type_name("TIME");
    const auto set_interval = [&options](absl::Duration interval) { options.interval = interval; };
    AddLength(collect, "--interval", set_interval, "Between rounds (default: 10s)");
    collect.add_flag("--once", options.once, "Stop when nothing more is waiting");
    AddAddressOption(collect, "--http", options.http, "Serve the collector's own /metrics");
    AddLimit(collect, options.max_functions, "a window's 200 costliest by function");
    AddTarget(collect, options.daemons.targets, "A daemon; repeat it for more");
    AddOtherHosts(collect, options.daemons);
  }

  // A command for the admin socket of this host's daemon.
  CLI::App& AddControl(const std::string& name, const std::string& help,
                       std::function<absl::StatusOr<int>(DaemonClient&)> run) {
    auto& targets = New<std::vector<std::string>>();
    CLI::App& command = Add(name, help, [&targets, run = std::move(run)]() -> absl::StatusOr<int> {
      ASSIGN_OR_RETURN(const std::unique_ptr<DaemonClient> daemon, OpenAdmin(targets));
      return run(*daemon);
    });
    AddTarget(command, targets, absl::StrCat("The daemon (default: ", DefaultTarget(kAdminSocket), ")"));
    return command;
  }

  void AddDaemonControls() {
    auto& checks = New<DoctorOptions>();
    CLI::App& doctor =
        AddControl("doctor", "What this host can sample, why not more, and the fix; needs no daemon",
                   [this, &checks](DaemonClient& daemon) { return ExitStatusOf(Doctor(checks, daemon, console_)); });
    doctor.add_flag("--self-test", checks.self_test,
                    "Also check the source's answers for known workloads; pauses the daemon");
    AddFormat(doctor, checks.format);

    auto& pausing = New<PauseOptions>();
    CLI::App& pause = AddControl("pause", "Release the PMU and watchpoints for a while, or while a command runs",
                                 [this, &pausing](DaemonClient& daemon) { return Pause(pausing, daemon, console_); });
    const auto set_pause = [&pausing](absl::Duration length) { pausing.length = length; };
    AddLength(pause, "--for", set_pause, "Up to 24h; 0 ends a pause");
    pause.add_option("command", pausing.command, "After --, as in: memctl pause -- perf mem record -a sleep 5")
        ->type_name("");

    auto& boosting = New<BoostOptions>();
    CLI::App& boost = AddControl("boost", "Sample faster for a while", [this, &boosting](DaemonClient& daemon) {
      return ExitStatusOf(Boost(boosting, daemon, console_));
    });
    const auto set_boost = [&boosting](absl::Duration length) { boosting.length = length; };
    AddLength(boost, "--for", set_boost, "Up to 1h; 0 ends a boost (default: 30s)");
    boost.add_option("--factor", boosting.factor, "How many times faster, up to 100 (default: 10)")->type_name("N");
  }

  Console& console_;
  std::vector<std::shared_ptr<void>> flags_;
  CLI::App app_{
      "Shows which memory accesses programs wait for, and what they cost: live from memd, or from a perf.data file.",
      "memctl"};
  std::map<const CLI::App*, Action> actions_;
};

}  // namespace

int RunMemctl(int argc, const char* const* argv, Console& console) {
  const absl::StatusOr<int> exit_status = Cli(console).Run(argc, argv);
  console.HideProgress();
  absl::Status status = exit_status.status();
  status.Update(console.Flush());
  if (status.ok()) return *exit_status;
  console.Note(absl::StrCat("memctl: ", status.message()));
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace memd

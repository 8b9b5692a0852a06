#include "client/app/flags.h"

#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "client/app/time_text.h"
#include "daemon/engine/spe_table_option.h"

namespace memd {

absl::StatusOr<Question> QuestionFlags::ToQuestion(absl::Time now) const {
  ASSIGN_OR_RETURN(v1::QueryRequest request, MakeQuery(query, now));
  request.set_limit(limit.value_or(
      format == Format::kTable || format == Format::kHtml || format == Format::kMarkdown ? table_limit : 0));
  return Question{.query = std::move(request), .format = format, .has_keys = !query.keys.empty()};
}

CLI::Option* AddLength(CLI::App& command, const std::string& name, std::function<void(absl::Duration)> set,
                       const std::string& help) {
  const auto parse = [name, set = std::move(set)](const std::string& text) {
    const absl::StatusOr<absl::Duration> length = ParseLength(text);
    if (!length.ok()) throw CLI::ValidationError(name, std::string(length.status().message()));
    set(*length);
  };
  return command.add_option_function<std::string>(name, parse, help)->type_name("LENGTH");
}

CLI::Option* AddTarget(CLI::App& command, std::vector<std::string>& targets, const std::string& help) {
  return command.add_option("--target", targets, help)->type_name("TARGET")->allow_extra_args(false);
}

CLI::Option* AddOtherHosts(CLI::App& command, DaemonAddresses& daemons) {
  constexpr const char* kGroup = "Other hosts";
  CLI::Option* targets =
      command.add_option("--targets", daemons.target_files, "A file that lists daemons, one on each line");
  targets->type_name("FILE")->allow_extra_args(false)->group(kGroup);
  const auto set_timeout = [&daemons](absl::Duration timeout) { daemons.timeout = timeout; };
  AddLength(command, "--timeout", set_timeout, "How long to wait for each daemon, as in 5s")->group(kGroup);
  for (CLI::Option* option : AddTlsOptions(command, daemons.tls, "daemons'")) {
    option->group(kGroup)->envname(
        absl::StrCat("MEMD_TLS_", absl::AsciiStrToUpper(absl::StripPrefix(option->get_name(), "--tls-"))));
  }
  return targets;
}

void AddBackend(CLI::App& command, BackendOptions& where, absl::string_view socket) {
  CLI::Option* input =
      command.add_option("-i,--input", where.file.path,
                         "Read a perf.data file or a snapshot instead of asking a daemon; - is standard input");
  CLI::Option* target =
      AddTarget(command, where.daemons.targets,
                absl::StrCat("The daemon to ask, as unix:PATH or HOST:PORT; repeat it to ask several (default: ",
                             DefaultTarget(socket), ")"));
  input->type_name("FILE")->excludes(target, AddOtherHosts(command, where.daemons));
  command.add_option("--symfs", where.file.symfs, "Look for binaries and debug files under this directory first")
      ->type_name("DIR")
      ->check(CLI::ExistingDirectory);
  AddSpeTableOption(command, where.file.spe_table)->needs(input);
}

void AddTimes(CLI::App& command, QueryFlags& query, const std::string& default_range) {
  CLI::Option* since = command.add_option("--since", query.since,
                                          absl::StrCat("The start of the time range: 90s or 1h30m ago, 03:10, or an "
                                                       "ISO date (default: all of a file; for a daemon, ",
                                                       default_range, ")"));
  CLI::Option* until = command.add_option("--until", query.until, "The end of the time range");
  CLI::Option* at =
      command.add_option("--at", query.at, "Only the stored window, of 1 s to 5 minutes, that holds this time")
          ->excludes(since, until);
  for (CLI::Option* option : {since, until, at}) option->type_name("TIME");
}

void AddFilters(CLI::App& command, QueryFlags& query) {
  command
      .add_option("-f,--filter", query.filters,
                  "Keep only the samples that match, as in mem=RAM, 'symbol=*memset*' or 'dso!=[kernel]'. Repeat a key "
                  "to accept several values")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  command.add_flag("--no-demangle", query.no_demangle, "Print symbols as the ELF file has them");
}

void AddKeys(CLI::App& command, QueryFlags& query, const std::string& name, const std::string& help) {
  command.add_option(name, query.keys, help + "; see `memctl keys`")->type_name("KEY,KEY")->allow_extra_args(false);
}

void AddLimit(CLI::App& command, std::optional<uint32_t>& limit, const std::string& default_limit) {
  command
      .add_option_function<uint32_t>(
          "-n,--limit", [&limit](uint32_t rows) { limit = rows; },
          absl::StrCat("The most rows to print; 0 prints all (default: ", default_limit, ")"))
      ->type_name("N")
      ->transform(Number());
}

void AddTableLimit(CLI::App& command, QuestionFlags& question, uint32_t table_limit, const std::string& what) {
  question.table_limit = table_limit;
  AddLimit(command, question.limit,
           absl::StrCat(table_limit, what.empty() ? "" : " ", what, " in a table, all in CSV and JSON"));
}

void AddFormat(CLI::App& command, Format& format, const std::vector<std::string>& more) {
  const auto set = [&format](const std::string& name) {
    const std::map<std::string, Format> formats = {
        {"table", Format::kTable}, {"csv", Format::kCsv},       {"json", Format::kJson},        {"html", Format::kHtml},
        {"pprof", Format::kPprof}, {"folded", Format::kFolded}, {"markdown", Format::kMarkdown}};
    format = formats.at(name);
  };
  std::vector<std::string> names = {"table", "csv", "json"};
  names.insert(names.end(), more.begin(), more.end());
  command.add_option_function<std::string>("--format", set, absl::StrJoin(names, ", ") + " (default: table)")
      ->type_name("FORMAT")
      ->transform(OneOf(names));
}

}  // namespace memd

#include "client/commands/status.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "profile/query/state_name.h"
#include "profile/schema/ledger.h"

namespace memd {
namespace {

void WriteText(const v1::Status& status, Console& console) {
  const auto line = [&](absl::string_view name, const std::string& value) {
    if (!value.empty()) console.Write(absl::StrFormat("%-10s %s\n", name, value));
  };
  const v1::Source& source = status.source();
  if (status.has_daemon())
    line("State", absl::StrCat(StateName(status.state()), status.reason().empty() ? "" : ": ", status.reason()));
  line("Source", SourceText(source));
  line("Processor", source.processor());
  line("Events", absl::StrJoin(source.events(), "\n           "));
  line("Latency", source.latency_kind().empty() ? "not measured" : absl::StrCat("cycles, ", source.latency_kind()));
  if (source.abilities().cost() == v1::Abilities::COST_CPU_TIME)
    line("Cost", "CPU time at loads and stores; a fix can save at most that much");
  if (status.has_start()) line("Time", RangeText(status.start(), status.end()));
  line("Ledger", LedgerText(status.ledger()));
  line("", TimerLedgerText(status.ledger()));
  if (!status.has_daemon()) return;

  const v1::Status::Daemon& daemon = status.daemon();
  const absl::Duration uptime = std::max(absl::Now() - FromProto(daemon.started()), absl::Milliseconds(1));
  line("Windows", absl::StrCat(WithCommas(daemon.windows()), ", taking ", ByteCount(daemon.window_bytes()),
                               " of a memory budget of ", ByteCount(daemon.memory_budget_bytes())));
  line("History", daemon.state_dir().empty()
                      ? "in memory only"
                      : absl::StrCat(ByteCount(daemon.disk_bytes()), " in ", daemon.state_dir(),
                                     ", of a disk budget of ", ByteCount(daemon.disk_budget_bytes())));
  line("Daemon", absl::StrFormat("memd %s, pid %d, up %s, %.2f%% of a core", daemon.version(), daemon.pid(),
                                 Rounded(uptime), 100 * absl::FDivDuration(FromProto(daemon.cpu_time()), uptime)));
}

void WriteCsv(const std::vector<Fleet::HostStatus>& statuses, Console& console) {
  std::vector<Heading> headings = {{"state"}, {"source"}, {"cpus"}, {"cpus_online"}, {"period"}};
  for (const auto& [name, count] : Counters({})) headings.push_back({name});
  if (statuses.size() > 1) headings.insert(headings.end(), {{"host"}, {"target"}});
  const std::unique_ptr<RowWriter> writer = NewCsvWriter(headings, console);
  for (const auto& [target, host, status] : statuses) {
    std::vector<std::string> cells = {"unreachable"};
    if (status.ok()) {
      const v1::Source& source = status->source();
      cells = {StateName(status->state()), source.kind(), absl::StrCat(source.cpus()),
               absl::StrCat(source.cpus_online()), absl::StrCat(source.period())};
      for (const auto& [name, count] : Counters(status->ledger())) cells.push_back(absl::StrCat(count));
    }
    if (statuses.size() > 1) {
      cells.resize(headings.size() - 2);
      cells.insert(cells.end(), {host, target});
    }
    writer->Add(cells);
  }
  writer->Flush();
}

void WriteText(const std::vector<Fleet::HostStatus>& statuses, Console& console) {
  const std::unique_ptr<RowWriter> writer = NewTextTable(
      {{"host"}, {"state"}, {"source"}, {"cpus", true}, {"records", true}, {"lost", true}, {"version"}}, console);
  for (const auto& [target, host, status] : statuses) {
    if (!status.ok()) {
      writer->Add(std::vector<std::string>{host, "unreachable", "", "", "", "", ""});
      continue;
    }
    const v1::Source& source = status->source();
    const v1::Ledger& ledger = status->ledger();
    writer->Add({host, StateName(status->state()), source.kind() + (source.simulated() ? ", SIMULATED" : ""),
                 absl::StrCat(source.cpus(), "/", source.cpus_online()), WithCommas(ledger.decoded()),
                 WithCommas(ledger.lost() + ledger.overrun()), status->daemon().version()});
  }
  writer->Flush();
}

void WriteJson(const std::vector<Fleet::HostStatus>& statuses, Console& console) {
  v1::Ledger ledger;
  std::vector<std::string> hosts;
  std::vector<std::string> missing;
  for (const auto& [target, host, status] : statuses) {
    if (status.ok()) {
      ledger += status->ledger();
      hosts.push_back(
          absl::StrCat(OpenJson(*status), ",\"host\":", JsonString(host), ",\"target\":", JsonString(target), "}"));
    } else {
      missing.push_back(
          absl::StrCat("{\"target\":", JsonString(target), ",\"reason\":", JsonString(status.status().message()), "}"));
    }
  }
  console.Write(absl::StrCat("{\"ledger\":", ToJson(ledger), ",\"missing_hosts\":[", absl::StrJoin(missing, ","),
                             "],\"hosts\":[\n", absl::StrJoin(hosts, ",\n"), "\n]}\n"));
}

absl::Status ShowHosts(const std::vector<Fleet::HostStatus>& statuses, Format format, Console& console) {
  if (format == Format::kJson) {
    WriteJson(statuses, console);
  } else {
    format == Format::kCsv ? WriteCsv(statuses, console) : WriteText(statuses, console);
  }
  for (const auto& [target, host, status] : statuses) {
    const absl::string_view reason = status.ok() ? status->reason() : status.status().message();
    if (!reason.empty()) console.Note(absl::StrCat(host, ": ", reason));
  }
  if (std::ranges::any_of(statuses, [](const Fleet::HostStatus& each) { return each.status.ok(); }))
    return absl::OkStatus();
  return absl::UnavailableError("no host answered");
}

}  // namespace

absl::Status ShowStatus(Format format, Fleet& fleet, Console& console) {
  if (fleet.HasManyHosts()) return ShowHosts(fleet.GetStatuses(), format, console);
  ASSIGN_OR_RETURN(const v1::Status status, fleet.GetStatus());
  if (format == Format::kJson) {
    console.Write(ToJson(status, /*indented=*/true) + "\n");
  } else {
    format == Format::kCsv ? WriteCsv({{"", "", status}}, console) : WriteText(status, console);
  }
  NoteWarnings(status.source(), status.ledger(), console);
  return absl::OkStatus();
}

}  // namespace memd

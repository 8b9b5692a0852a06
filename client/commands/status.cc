#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/commands/commands.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "profile/ledger.h"
#include "profile/times.h"
#include "proto/state_name.h"

namespace memd {
namespace {

void WriteTable(const v1::Status& status, Console& console) {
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
  if (status.has_start()) line("Time", RangeText(status.start(), status.end()));
  line("Ledger", LedgerText(status.ledger()));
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

void WriteCsv(const v1::Status& status, Console& console) {
  std::vector<Heading> headings = {{"state"}, {"source"}, {"cpus"}, {"cpus_online"}, {"period"}};
  const v1::Source& source = status.source();
  std::vector<std::string> cells = {StateName(status.state()), source.kind(), absl::StrCat(source.cpus()),
                                    absl::StrCat(source.cpus_online()), absl::StrCat(source.period())};
  for (const auto& [name, count] : Counters(status.ledger())) {
    headings.push_back({name});
    cells.push_back(absl::StrCat(count));
  }
  const std::unique_ptr<RowWriter> writer = NewCsvWriter(headings, console);
  writer->Add(cells);
  writer->Flush();
}

}  // namespace

absl::Status ShowStatus(const Options& options, Backend& backend, Console& console) {
  const absl::StatusOr<v1::Status> status = backend.GetStatus();
  if (!status.ok()) return status.status();
  if (options.format == Format::kJson) {
    console.Write(ToJson(*status, /*indented=*/true) + "\n");
  } else {
    options.format == Format::kCsv ? WriteCsv(*status, console) : WriteTable(*status, console);
  }
  NoteWarnings(status->source(), status->ledger(), console);
  return absl::OkStatus();
}

}  // namespace memd

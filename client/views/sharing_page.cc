// Contended cache lines.

#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/views/cells.h"
#include "client/views/pages.h"
#include "profile/analysis/cpu_time.h"

namespace memd {
namespace {

using SharedLine = v1::SharingReport::Line;

// "Queue" for Queue.head and Queue.tail. Empty if the line holds several types, or none is known.
std::string TypeOfFields(const SharedLine& line) {
  std::set<std::string> types;
  for (const v1::SharingReport::Offset& at : line.offsets()) {
    // The elements of an array may lie outside the struct that points to them.
    const size_t end = at.field().ends_with("[]") ? std::string::npos : at.field().find('.');
    if (IsKnown(at.field())) types.insert(at.field().substr(0, end));
  }
  return types.size() == 1 ? *types.begin() : "";
}

std::string PlaceOf(const SharedLine& line) {
  const std::string place = IsKnown(line.place()) || line.address().empty() ? line.place() : line.address();
  const std::string name = IsKnown(line.variable()) ? ShortName(line.variable()) : TypeOfFields(line);
  return name.empty() ? place : absl::StrCat(name, " (", place, ")");
}

std::string CostText(const SharedLine& line) {
  if (!line.has_workload_share()) return ShareWithMargin(line.share(), line.share_error()) + " of latency";
  std::string text =
      ShareWithMargin(line.workload_share(), line.workload_share_error()) + " of the workload's CPU time";
  // One thread may pay for all of it.
  if (line.thread_share() - line.thread_share_error() > line.workload_share() + line.workload_share_error())
    absl::StrAppend(&text, " and ", ShareCell(line.thread_share(), line.thread_share_error()), " of one thread's");
  return text;
}

std::string CodeOf(const v1::SharingReport::Offset& at) {
  const bool is_mostly_written = at.stores() > at.loads() && at.writer_symbol() != at.symbol();
  if (is_mostly_written && IsKnown(at.writer_symbol())) return ShortName(at.writer_symbol());
  if (!IsKnown(at.symbol())) return IsKnown(at.srcline()) ? at.srcline() : at.code();
  return absl::StrCat(ShortName(at.symbol()), IsKnown(at.srcline()) ? " " + at.srcline() : "");
}

void AddOffsets(const SharedLine& line, const v1::Summary& summary, Page& page) {
  const bool is_cpu_time = IsCpuTime(summary);
  std::vector<Cells> rows;
  for (const v1::SharingReport::Offset& at : line.offsets()) {
    const Measures contended = EqualSamples(at.contended_loads(), is_cpu_time ? at.cpu_ns() : at.contended_loads());
    const Estimate share = contended.AccessShare(EqualSamples(at.loads(), at.loads()));
    rows.push_back({absl::StrFormat("+0x%02x", at.offset()), WithCommas(at.loads()), WithCommas(at.stores()),
                    absl::StrCat(at.readers()), absl::StrCat(at.writers()),
                    is_cpu_time ? CpuTimeText(contended.Accesses())
                                : ShareText(IfKnown(at.loads() > 0, share.value, share.margin), /*max_decimals=*/0),
                    MeanText(IfKnown(at.has_mean_latency(), at.mean_latency(), at.mean_latency_error()), 0),
                    IsKnown(at.field()) ? at.field() : ShortName(at.symbol_daddr()), CodeOf(at)});
  }
  const bool tells_hitm = summary.source().abilities().contention() == v1::Abilities::CONTENTION_HITM;
  page.AddTable({{"offset"},
                 {"loads", true},
                 {"stores", true},
                 {"readers", true},
                 {"writers", true},
                 {is_cpu_time ? "time" : (tells_hitm ? "hitm" : "peer"), true},
                 {"latency", true},
                 {"variable"},
                 {"code"}},
                std::move(rows));
}

}  // namespace

Page PageOf(const v1::SharingReport& report) {
  Page page;
  int rank = 0;
  std::vector<Cells> unclear;
  for (const SharedLine& line : report.rows()) {
    if (line.verdict() == "unclear") {
      unclear.push_back({PlaceOf(line), OnHost(line.workload(), line.host()),
                         ShareCell(line.share(), line.share_error()),
                         ShareCell(line.workload_share(), line.workload_share_error(), line.has_workload_share()),
                         WithCommas(line.samples()), line.advice().substr(0, line.advice().find_first_of(";,"))});
      continue;
    }
    page.Title(absl::StrCat(++rank, "  ", absl::AsciiStrToUpper(line.verdict()), " SHARING  ", PlaceOf(line), " in ",
                            OnHost(line.workload(), line.host())));
    page.Text(absl::StrCat(CostText(line), ", ", WithCommas(line.samples()), " samples, ", line.threads(), " threads",
                           line.processes() > 1 ? absl::StrCat(" of ", line.processes(), " processes") : "",
                           line.address().empty() ? "" : ", at " + line.address()));
    AddOffsets(line, report.summary(), page);
    page.Text(line.advice());
  }
  if (!unclear.empty()) {
    page.Title("UNCLEAR");
    page.AddTable({{"line"}, {"workload"}, {"share", true}, {"of cpu", true}, {"samples", true}, {"why"}},
                  std::move(unclear));
    if (rank == 0) page.Text(report.rows(0).advice());
  }
  page.Notes(report.notes());
  return page;
}

}  // namespace memd

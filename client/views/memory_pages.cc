// Sharing, TLB and NUMA.

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/views/cells.h"
#include "client/views/pages.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

std::string OnHost(const std::string& what, const std::string& host) {
  return host.empty() ? what : absl::StrCat(what, " on ", host);
}

std::string PlaceOf(const v1::SharingReport::Line& line) {
  const std::string place = IsKnown(line.place()) || line.address().empty() ? line.place() : line.address();
  return IsKnown(line.variable()) ? absl::StrCat(line.variable(), " (", place, ")") : place;
}

void AddOffsets(const v1::SharingReport::Line& line, bool reports_hitm, Page& page) {
  std::vector<Cells> rows;
  for (const v1::SharingReport::Offset& at : line.offsets()) {
    const bool is_mostly_written = at.stores() > at.loads() && at.writer_symbol() != at.symbol();
    const std::string code =
        is_mostly_written ? ShortName(at.writer_symbol())
                          : absl::StrCat(ShortName(at.symbol()), IsKnown(at.srcline()) ? " " + at.srcline() : "");
    rows.push_back({absl::StrFormat("+0x%02x", at.offset()), WithCommas(at.loads()), WithCommas(at.stores()),
                    absl::StrCat(at.readers()), absl::StrCat(at.writers()),
                    at.loads() == 0 ? "" : Whole(Percent(at.contended_loads(), at.loads())) + "%",
                    Whole(at.mean_latency(), at.has_mean_latency()),
                    IsKnown(at.field()) ? at.field() : at.symbol_daddr(), IsKnown(code) ? code : at.code()});
  }
  page.AddTable({{"offset"},
                 {"loads", true},
                 {"stores", true},
                 {"readers", true},
                 {"writers", true},
                 {reports_hitm ? "hitm" : "peer", true},
                 {"avg", true},
                 {"variable"},
                 {"code"}},
                std::move(rows));
}

std::string NodeName(const std::string& node) { return absl::ascii_isdigit(node[0]) ? "node" + node : node; }

void AddCulprits(const google::protobuf::RepeatedPtrField<v1::NumaReport::Culprit>& culprits, const char* what,
                 const char* with, Page& page) {
  std::vector<Cells> rows;
  for (const v1::NumaReport::Culprit& each : culprits) {
    rows.push_back({ShortName(each.name()), each.workload(), PercentText(each.share()), PercentText(each.not_local()),
                    NodeName(each.cpu_node()), NodeName(each.data_node()), ShortName(each.with())});
  }
  page.AddTable({{what}, {"workload"}, {"share", true}, {"not local", true}, {"threads on"}, {"pages on"}, {with}},
                std::move(rows));
}

}  // namespace

Page PageOf(const v1::SharingReport& report) {
  Page page;
  int rank = 0;
  std::vector<Cells> unclear;
  for (const v1::SharingReport::Line& line : report.rows()) {
    if (line.verdict() == "unclear") {
      unclear.push_back({PlaceOf(line), OnHost(line.workload(), line.host()), PercentText(line.share()),
                         WithCommas(line.samples()), line.advice().substr(0, line.advice().find_first_of(";,"))});
      continue;
    }
    page.Title(absl::StrCat(++rank, "  ", absl::AsciiStrToUpper(line.verdict()), " SHARING  ", PlaceOf(line), " in ",
                            OnHost(line.workload(), line.host())));
    page.Text(absl::StrCat(PercentText(line.share()), " of latency, ", WithCommas(line.samples()), " samples, ",
                           line.threads(), " threads",
                           line.processes() > 1 ? absl::StrCat(" of ", line.processes(), " processes") : "",
                           line.address().empty() ? "" : ", at " + line.address()));
    AddOffsets(line, report.summary().source().reports_hitm(), page);
    page.Text(line.advice());
  }
  if (!unclear.empty()) {
    page.Title("UNCLEAR");
    page.AddTable({{"line"}, {"workload"}, {"share", true}, {"samples", true}, {"why"}}, std::move(unclear));
    if (rank == 0) page.Text(report.rows(0).advice());
  }
  page.Notes(report.notes());
  return page;
}

Page PageOf(const v1::TlbReport& report) {
  Page page;
  const v1::TlbReport::Region& total = report.total();
  const bool is_timed = total.has_translation_share();
  if (total.samples() > 0) {
    page.Title(absl::StrCat(
        PercentText(total.miss_rate()), " of accesses miss the TLB",
        is_timed ? ", and translating them is " + PercentText(total.translation_share()) + " of all latency"
        : total.has_miss_share() ? ", and those have " + PercentText(total.miss_share()) + " of all latency"
                                 : ""));
  }
  std::vector<Cells> rows;
  for (const v1::TlbReport::Region& region : report.rows()) {
    const std::string ranges = absl::StrCat(region.more_ranges() ? ">" : "", WithCommas(region.hot_ranges()));
    rows.push_back(
        {region.mapping(), OnHost(absl::StrCat(region.workload(), " ", region.pid()), region.host()),
         region.has_mapping_size() ? "<=" + ByteCount(region.mapping_size()) : "",
         region.has_page_size() ? ByteCount(region.page_size()) : "", PercentText(region.miss_rate()),
         is_timed ? PercentText(region.translation_share()) : PercentText(region.miss_share(), region.has_miss_share()),
         region.has_hot_ranges() ? ranges : "", region.advice()});
  }
  page.AddTable({{"mapping"},
                 {"process"},
                 {"size", true},
                 {"pages", true},
                 {"misses", true},
                 {is_timed ? "translation" : "latency", true},
                 {"hot 2M", true},
                 {"advice"}},
                std::move(rows));
  page.Notes(report.notes());
  return page;
}

Page PageOf(const v1::NumaReport& report) {
  Page page;
  using Order = std::pair<size_t, std::string>;
  std::map<Order, std::string> tiers;
  std::map<Order, std::map<std::string, std::string>> cells;
  for (const v1::NumaReport::Cell& cell : report.rows()) {
    tiers[{cell.data_node().size(), cell.data_node()}] = cell.tier();
    cells[{cell.cpu_node().size(), cell.cpu_node()}][cell.data_node()] =
        PercentText(cell.share()) + (cell.has_mean_latency() ? " (" + Whole(cell.mean_latency()) + ")" : "");
  }
  if (!cells.empty())
    page.Title(absl::StrCat(PercentText(report.not_local()),
                            " of loads from memory are not local. Their share (mean cycles):"));
  // As many nodes side by side as fit.
  constexpr size_t kNodesAcross = 6;
  for (auto tier = tiers.begin(); tier != tiers.end();) {
    std::vector<Heading> headings = {{"threads on"}};
    std::vector<Cells> rows;
    for (const auto& [cpu_node, unused] : cells) rows.push_back({NodeName(cpu_node.second)});
    for (; tier != tiers.end() && headings.size() <= kNodesAcross; ++tier) {
      headings.push_back({absl::StrCat(NodeName(tier->first.second), " ", tier->second), true});
      auto row = rows.begin();
      for (auto& [cpu_node, by_data_node] : cells) (row++)->push_back(by_data_node[tier->first.second]);
    }
    page.AddTable(std::move(headings), std::move(rows));
  }
  AddCulprits(report.mappings(), "mapping", "top code", page);
  AddCulprits(report.functions(), "function", "top mapping", page);
  page.Notes(report.notes());
  return page;
}

}  // namespace memd

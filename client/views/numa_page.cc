// Which nodes' threads load from which nodes' memory.

#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/views/cells.h"
#include "client/views/pages.h"
#include "profile/analysis/cpu_time.h"

namespace memd {
namespace {

// As many nodes side by side as fit a page.
constexpr size_t kNodesAcross = 6;

std::string NodeName(const std::string& node) { return absl::ascii_isdigit(node[0]) ? "node" + node : node; }

void AddCulprits(const google::protobuf::RepeatedPtrField<v1::NumaReport::Culprit>& culprits, const char* what,
                 const char* with, Page& page) {
  std::vector<Cells> rows;
  for (const v1::NumaReport::Culprit& each : culprits) {
    rows.push_back({ShortName(each.name()), each.workload(), ShareCell(each.share(), each.share_error()),
                    ShareCell(each.not_local(), each.not_local_error()), NodeName(each.cpu_node()),
                    NodeName(each.data_node()), ShortName(each.with())});
  }
  page.AddTable({{what},
                 {"workload"},
                 {"share", true},
                 {"not local", true},
                 {"threads on"},
                 {"pages on"},
                 {.name = with, .spare = 1}},
                std::move(rows));
}

}  // namespace

Page PageOf(const v1::NumaReport& report) {
  Page page;
  using Order = std::pair<size_t, std::string>;  // Shorter names first, so that numbers are in order.
  std::map<Order, std::string> tiers;
  std::map<Order, std::map<std::string, std::string>> cells;
  for (const v1::NumaReport::Cell& cell : report.rows()) {
    tiers[{cell.data_node().size(), cell.data_node()}] = cell.tier();
    const std::string mean =
        MeanText(IfKnown(cell.has_mean_latency(), cell.mean_latency(), cell.mean_latency_error()), /*max_decimals=*/0);
    cells[{cell.cpu_node().size(), cell.cpu_node()}][cell.data_node()] =
        ShareCell(cell.share(), cell.share_error()) + (mean.empty() ? "" : " (" + mean + ")");
  }
  if (!cells.empty()) {
    page.Title(ShareWithMargin(report.not_local(), report.not_local_error()) +
               (IsCpuTime(report.summary()) ? " of the time in loads from memory is not local. Its share:"
                                            : " of loads from memory are not local. Their share (mean cycles):"));
  }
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

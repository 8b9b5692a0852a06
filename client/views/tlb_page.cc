// Mappings, and whether huge pages may help.

#include <utility>

#include "client/views/cells.h"
#include "client/views/pages.h"
#include "profile/analysis/cpu_time.h"

namespace memd {
namespace {

using Region = v1::TlbReport::Region;

std::string TitleOf(const Region& total, bool is_cpu_time) {
  if (is_cpu_time) {
    return absl::StrCat(ShareCell(total.share(), total.share_error()),
                        " of the time in loads, stores and the kernel has a known address. By mapping:");
  }
  std::string title = ShareCell(total.miss_rate(), total.miss_rate_error()) + " of accesses miss the TLB";
  if (total.has_translation_share()) {
    absl::StrAppend(&title, ", and translating them is ",
                    ShareCell(total.translation_share(), total.translation_share_error()), " of all latency");
  } else if (total.has_miss_share()) {
    absl::StrAppend(&title, ", and those have ", ShareCell(total.miss_share(), total.miss_share_error()),
                    " of all latency");
  }
  return title;
}

// The number of ranges is estimated from how often samples fall into the same one, which is good to two digits at best.
std::string RangesText(const Region& region) {
  if (!region.has_hot_ranges()) return "";
  if (region.more_ranges()) return ">" + WithCommas(region.hot_ranges());
  constexpr uint64_t kThreeDigits = 100;
  uint64_t unit = 1;
  while (region.hot_ranges() / unit >= kThreeDigits) unit *= 10;
  return WithCommas((region.hot_ranges() + unit / 2) / unit * unit);
}

// Two cells.
Cells CostsOf(const Region& region, bool is_cpu_time) {
  if (is_cpu_time) {
    return {CpuTimeText(EqualSamples(region.samples(), region.cpu_ns()).Accesses()),
            ShareCell(region.process_share(), region.process_share_error(), region.has_process_share())};
  }
  return {ShareCell(region.miss_rate(), region.miss_rate_error()),
          region.has_translation_share()
              ? ShareCell(region.translation_share(), region.translation_share_error())
              : ShareCell(region.miss_share(), region.miss_share_error(), region.has_miss_share())};
}

}  // namespace

Page PageOf(const v1::TlbReport& report) {
  Page page;
  const bool is_cpu_time = IsCpuTime(report.summary());
  if (report.total().samples() > 0) page.Title(TitleOf(report.total(), is_cpu_time));
  std::vector<Cells> rows;
  for (const Region& region : report.rows()) {
    const Cells costs = CostsOf(region, is_cpu_time);
    rows.push_back({region.mapping(), OnHost(absl::StrCat(region.workload(), " ", region.pid()), region.host()),
                    region.has_mapping_size() ? "<=" + ByteCount(region.mapping_size()) : "",
                    region.has_page_size() ? ByteCount(region.page_size()) : "", costs[0], costs[1], RangesText(region),
                    region.advice()});
  }
  const bool is_timed = !report.rows().empty() && report.rows(0).has_translation_share();
  page.AddTable({{"mapping"},
                 {"process"},
                 {.name = "size", .is_number = true, .spare = 2},
                 {"pages", true},
                 {.name = is_cpu_time ? "time" : "misses", .is_number = true, .spare = is_cpu_time ? 3 : 0},
                 {is_cpu_time ? "of cpu" : (is_timed ? "translation" : "latency"), true},
                 {.name = "hot 2M", .is_number = true, .spare = 1},
                 {.name = "advice", .cut = Heading::Cut::kLast}},
                std::move(rows));
  page.Notes(report.notes());
  return page;
}

}  // namespace memd

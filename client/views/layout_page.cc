#include "client/views/layout_page.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "client/views/cells.h"

namespace memd {
namespace {

using Member = v1::LayoutReport::Member;

std::string CountCell(uint64_t count) { return count == 0 ? kBlank : WithCommas(count); }
std::string UseCell(const Member& member) { return member.use() == "cold" ? kBlank : member.use(); }
std::string Counted(uint64_t count, const std::string& noun) {
  return absl::StrCat(WithCommas(count), " ", noun, count == 1 ? "" : "s");
}

// "2", or "0-2" for a member that goes on into other lines.
std::string LinesCell(uint64_t offset, uint64_t size, uint32_t line_bytes) {
  const uint64_t first = offset / line_bytes, last = (offset + std::max<uint64_t>(size, 1) - 1) / line_bytes;
  return first == last ? absl::StrCat(first) : absl::StrCat(first, "-", last);
}

std::string SizeText(uint64_t size, uint32_t line_bytes) {
  return absl::StrCat(Counted(size, "byte"), " on ", Counted((size + line_bytes - 1) / line_bytes, "cache line"));
}

void AddPresentOrder(const v1::LayoutReport& report, Page& page) {
  const bool has_ops =
      std::ranges::any_of(report.rows(), [](const Member& each) { return each.loads() + each.stores() > 0; });
  std::vector<Cells> rows;
  uint64_t unused = 0;
  for (const Member& each : report.rows()) {
    const bool is_sampled = each.samples() > 0;
    rows.push_back(
        {absl::StrCat(each.offset()), absl::StrCat(each.size()),
         LinesCell(each.offset(), each.size(), report.line_bytes()), each.member(), each.type(),
         CountCell(each.loads()), CountCell(each.stores()), has_ops ? kBlank : CountCell(each.samples()),
         each.has_mean_latency() ? MeanText(Estimate{each.mean_latency(), each.mean_latency_error()}, 0) : kBlank,
         is_sampled ? ShareCell(each.share(), each.share_error()) : kBlank, UseCell(each)});
    if (each.hole() == 0) continue;
    unused += each.hole();
    Cells& hole = rows.emplace_back(rows.back().size(), kBlank);
    hole[0] = absl::StrCat(each.offset() + each.size());
    hole[1] = absl::StrCat(each.hole());
    hole[3] = &each == &*report.rows().rbegin() ? "(padding)" : "(hole)";
  }
  page.Text(absl::StrCat(SizeText(report.size(), report.line_bytes()),
                         unused == 0 ? "" : absl::StrCat(", ", Counted(unused, "byte"), " unused"), "; ",
                         ShareWithMargin(report.share(), report.share_error()), " of all cost"));
  page.AddTable({{"offset", true},
                 {"size", true},
                 {"line", true},
                 {.name = "member", .cut = Heading::Cut::kLast},
                 {"type"},
                 {"loads", true},
                 {"stores", true},
                 {"samples", true},
                 {.name = "latency", .is_number = true, .spare = 1},
                 {"cost", true},
                 {.name = "use", .cut = Heading::Cut::kNever}},
                std::move(rows));
}

void AddProposedOrder(const v1::LayoutReport& report, Page& page) {
  std::vector<const Member*> members;
  for (const Member& each : report.rows()) members.push_back(&each);
  std::ranges::stable_sort(members, {}, &Member::new_offset);
  std::vector<Cells> rows;
  for (const Member* each : members) {
    rows.push_back(
        {absl::StrCat(each->new_offset()), absl::StrCat(each->size()),
         LinesCell(each->new_offset(), each->size(), report.line_bytes()), each->member(),
         absl::StrCat(each->new_alignas() ? absl::StrCat("alignas(", report.line_bytes(), ") ") : "", each->type()),
         UseCell(*each)});
  }
  page.Title("PROPOSED ORDER");
  page.Text(SizeText(report.new_size(), report.line_bytes()));
  page.AddTable({{"offset", true},
                 {"size", true},
                 {"line", true},
                 {.name = "member", .cut = Heading::Cut::kLast},
                 {"type"},
                 {.name = "use", .cut = Heading::Cut::kNever}},
                std::move(rows));
  if (report.hot_lines() > 0)
    page.Text(absl::StrCat("Lines touched by hot members: ", report.hot_lines(), " before, ", report.new_hot_lines(),
                           " after"));
  if (report.shared_lines() > 0)
    page.Text(absl::StrCat("Falsely shared lines: ", report.shared_lines(), " before, ", report.new_shared_lines(),
                           " after"));
}

}  // namespace

Page LayoutPage(const v1::LayoutReport& report) {
  Page page;
  page.Title(absl::StrCat(report.type(), " in ", WithoutBuildId(report.binary())));
  AddPresentOrder(report, page);
  if (report.has_better_order()) AddProposedOrder(report, page);
  page.Text(report.advice());
  page.Notes(report.notes());
  return page;
}

}  // namespace memd

#include "client/commands/layout.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/commands/write_report.h"
#include "client/views/layout_page.h"
#include "profile/analysis/cpu_time.h"
#include "profile/analysis/member_order.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

// With fewer, which members are hot is a matter of chance.
constexpr uint64_t kLeastSamples = 50;

void WriteMember(const TypeProfile& type, size_t index, uint32_t line_bytes, v1::LayoutReport::Member& out) {
  const MemberProfile& member = type.members[index];
  const uint64_t next = index + 1 < type.members.size() ? type.members[index + 1].offset : type.bytes;
  out.set_member(member.name);
  out.set_type(member.type);
  out.set_offset(member.offset);
  out.set_size(member.bytes);
  out.set_line(member.offset / line_bytes);
  out.set_hole(next - std::min(next, member.offset + member.bytes));
  out.set_samples(member.all.samples);
  out.set_loads(member.loads.samples);
  out.set_stores(member.stores.samples);
  out.set_share(member.all.CostShare(type.total).value);
  out.set_share_error(member.all.CostShare(type.total).margin);
  if (const std::optional<Estimate> mean = member.all.MeanLatency()) {
    out.set_mean_latency(mean->value);
    out.set_mean_latency_error(mean->margin);
  }
  out.set_use("cold");
}

void WriteOrder(const MemberOrder& order, v1::LayoutReport& report) {
  const auto row = [&](size_t member) { return report.mutable_rows(static_cast<int>(member)); };
  for (const size_t member : order.hot) row(member)->set_use("hot");
  for (const size_t member : order.contended) row(member)->set_use("contended");
  for (const MemberOrder::Place& place : order.places) {
    row(place.member)->set_new_offset(place.offset);
    row(place.member)->set_new_line(place.offset / report.line_bytes());
    row(place.member)->set_new_alignas(place.starts_line);
  }
  report.set_new_size(order.bytes);
  report.set_hot_lines(order.hot_lines_before);
  report.set_new_hot_lines(order.hot_lines_after);
  report.set_shared_lines(order.shared_lines_before);
  report.set_new_shared_lines(order.shared_lines_after);
  report.set_has_better_order(order.is_better());
  report.set_advice(order.advice);
}

void AddNotes(const TypeProfiles& profiles, v1::LayoutReport& report) {
  const TypeProfile& type = profiles.types[0];
  if (profiles.types.size() > 1) {
    report.add_notes(absl::StrCat("This is the costliest of ", profiles.types.size(),
                                  " structs with that name; choose with its namespace, or with --filter dso=NAME."));
  }
  if (type.total.samples == 0) return;
  if (type.total.kept_samples() < kLeastSamples)
    report.add_notes(absl::StrCat("Too few samples to rely on (", type.total.kept_samples(), ")."));
  if (report.new_hot_lines() >= report.hot_lines()) return;
  if (type.alignment < report.line_bytes()) {
    report.add_notes(absl::StrCat("Lines are counted for an object that starts on one. This type is aligned to ",
                                  type.alignment, " bytes, so an object may touch one line more."));
  }
  if (IsCpuTime(profiles.summary)) {
    report.add_notes(
        "The timer finds the member that waits for a line, not those that are read from the line "
        "afterwards. Keep any such members with the hot ones.");
  } else if (profiles.summary.source().abilities().cost() == v1::Abilities::COST_FAULTS) {
    report.add_notes("Page faults show which member is touched first in a new page, not which are used most.");
  }
}

v1::LayoutReport ReportOf(const TypeProfiles& profiles) {
  const TypeProfile& type = profiles.types[0];
  v1::LayoutReport report;
  *report.mutable_summary() = profiles.summary;
  report.mutable_summary()->set_row_count(type.members.size());
  report.set_type(type.qualified_name);
  report.set_binary(type.binary);
  report.set_size(type.bytes);
  report.set_line_bytes(profiles.line_bytes);
  const Estimate share = type.total.CostShare(FromProto(profiles.summary.total()));
  report.set_share(share.value);
  report.set_share_error(share.margin);
  for (size_t i = 0; i < type.members.size(); ++i) WriteMember(type, i, profiles.line_bytes, *report.add_rows());
  WriteOrder(ProposeOrder(type, profiles.line_bytes), report);
  AddNotes(profiles, report);
  return report;
}

}  // namespace

absl::Status Layout(const std::string& type, const Question& question, DebugBackend& backend, Console& console) {
  if (absl::StripAsciiWhitespace(type).empty())
    return absl::InvalidArgumentError("name a struct or class; `memctl report --sort type` lists the sampled ones");
  v1::QueryRequest query = question.query;
  query.clear_limit();
  ASSIGN_OR_RETURN(const TypeProfiles profiles, backend.ProfileTypes(query, Printable(type)));
  if (profiles.types.empty()) {
    const std::string warning = backend.keys().Warning();
    return absl::NotFoundError(absl::StrCat("no sampled program has a struct or class named '", Printable(type),
                                            "'; `memctl report --sort type` lists the sampled types",
                                            warning.empty() ? "" : ". Also, ", warning));
  }
  WriteReport(ReportOf(profiles), LayoutPage, query, question.format, console);
  return absl::OkStatus();
}

}  // namespace memd

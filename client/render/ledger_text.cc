#include "client/render/ledger_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/times.h"
#include "client/render/numbers.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

std::string KindText(const std::string& kind) {
  constexpr std::pair<absl::string_view, absl::string_view> kNames[] = {
      {"spe", "Arm SPE"},          {"pebs", "Intel PEBS"},
      {"ibs", "AMD IBS"},          {"power", "POWER marked events"},
      {"faults", "page faults"},   {"none", "no memory events"},
      {"unknown", "memory events"}};
  for (const auto& [key, name] : kNames) {
    if (kind == key) return std::string(name);
  }
  return kind;
}

// A recording counts from its machine's boot, and no machine has been up since 2000.
bool IsWallTime(const google::protobuf::Timestamp& time) { return time.seconds() > 946'684'800; }

std::string GapsText(const v1::Summary& summary) {
  constexpr int kMaxShown = 2;
  std::string text = "No data from ";
  for (int i = 0; i < std::min(summary.gaps_size(), kMaxShown); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : ", ", RangeText(summary.gaps(i).start(), summary.gaps(i).end()));
  }
  return summary.gaps_size() > kMaxShown ? text + ", and in later gaps" : text;
}

std::string FoldedText(const v1::Summary& summary) {
  const v1::Measures& folded = summary.folded();
  const v1::Measures& total = summary.total();
  const double percent = Percent(folded.samples(), summary.ledger().counted() + summary.ledger().filtered());
  const bool is_thinned = Ratio(folded.accesses(), folded.samples()) < 0.8 * Ratio(total.accesses(), total.samples());
  return absl::StrFormat(
      "%.3g%% of samples were folded into 'other' to save %s", percent,
      is_thinned ? "CPU: counts are lower bounds, shares estimates" : "memory, so rows are lower bounds");
}

}  // namespace

std::string SourceText(const v1::Source& source) {
  std::vector<std::string> parts;
  if (source.simulated()) parts.emplace_back("SIMULATED DATA");
  if (!source.host().empty()) parts.push_back(source.host());
  parts.push_back(KindText(source.kind()));
  if (source.period() != 0) parts.push_back(absl::StrCat("period ", WithCommas(source.period())));
  if (source.boosted()) parts.emplace_back("boosted");
  if (source.min_latency_cycles() != 0) parts.push_back(absl::StrCat("latency >= ", source.min_latency_cycles()));
  if (source.cpus_online() != 0 && (source.cpus() != 0 || source.recording().empty())) {
    parts.push_back(absl::StrCat(source.cpus(), " of ", source.cpus_online(), " CPUs"));
  }
  if (!source.recording().empty()) parts.push_back(absl::StrCat("from ", source.recording()));
  return absl::StrJoin(parts, ", ");
}

std::string TimeText(const google::protobuf::Timestamp& time) {
  if (!IsWallTime(time)) return absl::StrFormat("%.3fs", absl::ToDoubleSeconds(FromProto(time) - absl::UnixEpoch()));
  return absl::FormatTime("%H:%M:%S", FromProto(time), absl::LocalTimeZone());
}

std::string RangeText(const google::protobuf::Timestamp& start, const google::protobuf::Timestamp& end) {
  const auto day_of = [](const google::protobuf::Timestamp& time) {
    return IsWallTime(time) ? absl::FormatTime("%F ", FromProto(time), absl::LocalTimeZone()) : "";
  };
  return absl::StrCat(day_of(start), TimeText(start), " to ", day_of(end) == day_of(start) ? "" : day_of(end),
                      TimeText(end));
}

std::string LedgerText(const v1::Ledger& ledger) {
  std::string text = absl::StrCat(WithCommas(ledger.decoded()), ledger.decoded() == 1 ? " record" : " records");
  if (ledger.counted() + ledger.not_memory() + ledger.filtered() > 0) {
    absl::StrAppend(&text, ": ", WithCommas(ledger.counted()), " counted");
  }
  if (ledger.not_memory() > 0) absl::StrAppend(&text, ", ", WithCommas(ledger.not_memory()), " not memory accesses");
  if (ledger.filtered() > 0) absl::StrAppend(&text, ", ", WithCommas(ledger.filtered()), " filtered out");
  absl::StrAppend(&text, "; ", WithCommas(ledger.lost() + ledger.overrun()), " lost");
  if (ledger.malformed() > 0) absl::StrAppend(&text, ", ", WithCommas(ledger.malformed()), " malformed");
  return text;
}

std::vector<std::string> Warnings(const v1::Source& source, const v1::Ledger& ledger) {
  std::vector<std::string> warnings(source.warnings().begin(), source.warnings().end());
  const auto warn = [&](uint64_t count, absl::string_view text) {
    if (count > 0) warnings.push_back(absl::StrCat(text, " (", WithCommas(count), ")"));
  };
  const auto lost = static_cast<double>(ledger.lost());
  warn(ledger.lost(),
       absl::StrFormat("the kernel dropped %.2g%% of the samples; a longer period or larger rings would keep them",
                       100 * lost / (lost + static_cast<double>(ledger.decoded()))));
  warn(ledger.lost_side_band(),
       "the kernel dropped records of forks and mappings, so some samples may be misattributed");
  warn(ledger.malformed(), "damaged or incomplete records were left out");
  warn(ledger.overrun(), "the daemon discarded samples while it waited to read binaries; look for a slow disk");
  if (source.recording().empty())
    warn(ledger.repeated(), "the clock was set back, and samples of the seconds that came twice were left out");
  warn(ledger.throttles(), "the kernel throttled sampling, so estimates are low; use a longer period");
  warn(ledger.truncations(), "SPE's buffer filled up and it stopped for a while; use a longer period or larger rings");
  warn(ledger.collisions(),
       "SPE dropped samples that overlapped earlier ones, which hides slow accesses; use a longer period");
  warn(ledger.imprecise_level(),
       "this kernel does not say whether another core's L2 or L3 served a load, so such samples have mem=cache; "
       "record with --intr-regs=sier,mmcra, or use Linux 5.16 or newer");
  return warnings;
}

void NoteWarnings(const v1::Source& source, const v1::Ledger& ledger, Console& console) {
  for (const std::string& warning : Warnings(source, ledger)) console.Note(absl::StrCat("warning: ", warning));
}

std::vector<std::string> SummaryLines(const v1::Summary& summary, uint64_t shown_rows) {
  std::vector<std::string> lines = {SourceText(summary.source()), LedgerText(summary.ledger())};
  std::string scope = summary.has_start() ? "No times were recorded" : "Nothing was sampled in this time range";
  if (summary.has_start() && summary.has_covered()) {
    scope = absl::StrCat(RangeText(summary.start(), summary.end()), ", ", Rounded(FromProto(summary.covered())),
                         " covered");
    const absl::Duration longest = FromProto(summary.longest_window());
    if (longest > absl::Seconds(1)) absl::StrAppend(&scope, ", in windows of up to ", Rounded(longest));
  } else if (summary.has_kept()) {
    absl::StrAppend(&scope, "; history runs from ", RangeText(summary.kept().start(), summary.kept().end()));
  }
  for (int i = 0; i < summary.filters_size(); ++i) {
    absl::StrAppend(&scope, i == 0 ? "; only " : " ", summary.filters(i).key(), "=", summary.filters(i).value());
  }
  lines.insert(lines.begin() + 1, scope);
  if (!summary.gaps().empty()) lines.insert(lines.begin() + 2, GapsText(summary));
  if (shown_rows < summary.row_count()) {
    lines.push_back(
        absl::StrCat(WithCommas(shown_rows), " of ", WithCommas(summary.row_count()), " rows; --limit 0 shows all"));
  }
  if (summary.folded().samples() > 0) lines.push_back(FoldedText(summary));
  return lines;
}

}  // namespace memd

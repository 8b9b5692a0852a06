#include "client/render/ledger_text.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/times.h"
#include "client/render/estimates.h"
#include "client/render/numbers.h"
#include "profile/analysis/cpu_time.h"
#include "profile/query/name_filter.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

std::string GapsText(const v1::Summary& summary) {
  constexpr int kMaxShown = 2;  // So that they fit a line.
  std::string text = "No data from ";
  for (int i = 0; i < std::min(summary.gaps_size(), kMaxShown); ++i) {
    absl::StrAppend(&text, i == 0 ? "" : ", ", RangeText(summary.gaps(i).start(), summary.gaps(i).end()));
  }
  return summary.gaps_size() > kMaxShown ? text + ", and in later gaps" : text;
}

std::string FoldedText(const v1::Summary& summary) {
  // Samples whose names were folded may or may not match a filter on a name.
  const bool is_bound = std::ranges::any_of(summary.filters(), [](const v1::Filter& filter) {
    const Key* const key = KeyOrNull(filter.key());
    return key == nullptr || !key->is_class();
  });
  return absl::StrFormat(
      "%s%.3g%% of these samples were folded into 'other' by memd 0.3, so rows are lower bounds and "
      "their means are too high",
      is_bound ? "Up to " : "", FoldedPercent(summary));
}

// "148 samples (2%) have"
std::string SamplesHave(uint64_t part, uint64_t whole) {
  const double percent = Percent(part, whole);
  const std::string share = percent < 0.1 ? "<0.1" : absl::StrFormat("%.*f", percent < 1 ? 1 : 0, percent);
  return absl::StrCat(WithCommas(part), part == 1 ? " sample (" : " samples (", share,
                      part == 1 ? "%) has" : "%) have");
}

// "; only mem=RAM op=load|store"
std::string FiltersText(const v1::Summary& summary) {
  v1::QueryRequest all_cpu_time;
  CountAllCpuTime(all_cpu_time);
  const bool has_all_ops =
      IsCpuTime(summary) &&
      std::ranges::count(summary.filters(), "op", &v1::Filter::key) == all_cpu_time.filters_size() &&
      !std::ranges::any_of(summary.filters(), IsFilterForWatch);
  std::string text;
  absl::string_view last_key;
  for (const v1::Filter& filter : summary.filters()) {
    if (has_all_ops && filter.key() == "op") continue;
    const bool is_alternative = last_key == filter.key() && !filter.has_exclude();
    last_key = filter.has_exclude() ? absl::string_view() : filter.key();
    text += is_alternative ? "|" + OperandOf(filter) : (text.empty() ? "; only " : " ") + FilterText(filter);
  }
  return text;
}

}  // namespace

bool IsFilterForWatch(const v1::Filter& filter) {
  return filter.key() == "op" && absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(filter.value()), "watch");
}

std::string CannotTellKey(const v1::Source& source, absl::string_view key) {
  return absl::StrCat("this source (", source.abilities().title(), ") cannot tell ", key);
}

// No machine has been up for the thirty years from 1970 to 2000.
bool IsWallTime(const google::protobuf::Timestamp& time) { return time.seconds() > 946'684'800; }

std::string BriefSourceText(const v1::Source& source) {
  std::vector<std::string> parts;
  if (source.simulated()) parts.emplace_back("SIMULATED DATA");
  if (!source.host().empty()) parts.push_back(source.host());
  if (!source.abilities().title().empty()) parts.emplace_back(absl::StripPrefix(source.abilities().title(), "the "));
  return absl::StrJoin(parts, ", ");
}

std::string SourceText(const v1::Source& source) {
  std::vector<std::string> parts = {BriefSourceText(source)};
  std::erase(parts, "");
  if (source.period() != 0) {
    const bool is_time = source.abilities().cost() == v1::Abilities::COST_CPU_TIME;
    parts.push_back("period " + (is_time ? Rounded(absl::Nanoseconds(source.period())) : WithCommas(source.period())));
  }
  if (source.boosted()) parts.emplace_back("boosted");
  if (source.min_latency_cycles() != 0) parts.push_back(absl::StrCat("latency >= ", source.min_latency_cycles()));
  if (source.cpus_online() != 0 && (source.cpus() != 0 || source.recording().empty())) {
    parts.push_back(absl::StrCat(source.cpus(), " of ", source.cpus_online(), " CPUs"));
  }
  if (!source.recording().empty()) parts.push_back(absl::StrCat("from ", source.recording()));
  return absl::StrJoin(parts, ", ");
}

std::string TimeText(const google::protobuf::Timestamp& time, std::optional<int> decimals) {
  if (IsWallTime(time))
    return absl::FormatTime(absl::StrCat("%H:%M:%E", decimals.value_or(0), "S"), FromProto(time),
                            absl::LocalTimeZone());
  return absl::StrFormat("%.*fs", decimals.value_or(3), absl::ToDoubleSeconds(FromProto(time) - absl::UnixEpoch()));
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

std::string TimerLedgerText(const v1::Ledger& ledger) {
  const uint64_t samples = ledger.decoded() - std::min(ledger.decoded(), ledger.watchpoint_hits());
  std::vector<std::string> parts;
  if (ledger.no_address() > 0) parts.push_back(SamplesHave(ledger.no_address(), samples) + " no known address");
  if (ledger.no_instruction() > 0)
    parts.push_back(SamplesHave(ledger.no_instruction(), samples) + " no known instruction");
  if (ledger.watchpoint_hits() > 0) parts.push_back(WithCommas(ledger.watchpoint_hits()) + " watchpoint hits");
  return absl::StrJoin(parts, "; ");
}

double FoldedPercent(const v1::Summary& summary) {
  const uint64_t folded = summary.folded().samples();
  return Percent(folded, std::max(folded, summary.total().samples()));
}

bool IsThinned(const v1::Summary& summary) {
  return summary.has_row_samples() && summary.row_samples() < summary.total().samples();
}

std::vector<std::string> BasisLines(const v1::Summary& summary) {
  std::vector<std::string> lines;
  if (IsThinned(summary)) {
    lines.push_back(absl::StrCat("The rows are estimates from ", WithCommas(summary.row_samples()), " of the ",
                                 SamplesText(FromProto(summary.total())), " samples counted"));
  }
  if (summary.folded().samples() > 0) lines.push_back(FoldedText(summary));
  return lines;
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
  lines.insert(lines.begin() + 1, scope + FiltersText(summary));
  if (!summary.gaps().empty()) lines.insert(lines.begin() + 2, GapsText(summary));
  if (std::string timer = TimerLedgerText(summary.ledger()); !timer.empty()) lines.push_back(std::move(timer));
  for (std::string& line : BasisLines(summary)) lines.push_back(std::move(line));
  if (shown_rows < summary.row_count()) {
    lines.push_back(
        absl::StrCat(WithCommas(shown_rows), " of ", WithCommas(summary.row_count()), " rows; --limit 0 shows all"));
  }
  return lines;
}

}  // namespace memd

#include "client/backends/host_sum.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "profile/analysis/timeline.h"
#include "profile/query/missing_hosts.h"
#include "profile/schema/ledger.h"
#include "profile/schema/measures_proto.h"

namespace memd {

void HostSum::Add(const std::string& host, std::span<const HostAnswer> answers) {
  const auto host_column = static_cast<size_t>(std::ranges::find(keys_, KeyNamed("host")) - keys_.begin());
  std::vector<v1::Summary> summaries;
  for (const HostAnswer& answer : answers) {
    summaries.push_back(answer.summary());
    answer.ForEachRow([&](std::vector<absl::string_view>& values, const Measures& measures) {
      if (host_column < keys_.size() && host_column <= values.size())
        values.insert(values.begin() + static_cast<ptrdiff_t>(host_column), host);
      if (values.size() == keys_.size()) rows_.Add(values, measures);
    });
  }
  v1::Summary summary = Combined(summaries);
  if (!summary.has_row_samples()) summary.set_row_samples(summary.total().samples());  // memd 0.3 does not thin.
  for (const std::string& warning : summary.source().warnings()) warned_hosts_[warning].push_back(host);
  if (summary_.hosts() == 0) {
    summary_ = summary;
    summary_.set_hosts(1);
    return;
  }
  summary_.set_hosts(summary_.hosts() + 1);
  *summary_.mutable_ledger() += summary.ledger();
  const Measures total = FromProto(summary_.total()) += FromProto(summary.total());
  has_overflowed_ |=
      total.scaled_weight < summary.total().scaled_weight() || total.accesses < summary.total().accesses();
  *summary_.mutable_total() = ToProto(total);
  *summary_.mutable_folded() = ToProto(FromProto(summary_.folded()) += FromProto(summary.folded()));
  summary_.set_row_samples(summary_.row_samples() + summary.row_samples());
  AddSource(summary.source());
  AddTimes(summary);
}

void HostSum::AddSource(const v1::Source& source) {
  v1::Source& sum = *summary_.mutable_source();
  sum.set_cpus(sum.cpus() + source.cpus());
  sum.set_cpus_online(sum.cpus_online() + source.cpus_online());
  if (sum.period() != source.period()) sum.clear_period();
  if (sum.processor() != source.processor()) sum.set_processor("several");
  if (sum.recording() != source.recording()) sum.set_recording("recordings");
  sum.set_reports_hitm(sum.reports_hitm() && source.reports_hitm());
  if (sum.abilities().contention() != source.abilities().contention())
    sum.mutable_abilities()->set_contention(v1::Abilities::CONTENTION_PEER);
  sum.set_lacks_watchpoints(sum.lacks_watchpoints() || source.lacks_watchpoints());
  sum.set_boosted(sum.boosted() || source.boosted());
  if (!std::ranges::equal(sum.nodes_without_cpus(), source.nodes_without_cpus())) sum.clear_nodes_without_cpus();
}

// Hosts run side by side, so a rate is their sum over the time that one of them covers.
void HostSum::AddTimes(const v1::Summary& summary) {
  summary_.clear_gaps();
  summary_.clear_history();
  const auto widen = [](const auto& more, bool had_none, auto& range) {
    if (had_none || FromProto(more.start()) < FromProto(range.start())) *range.mutable_start() = more.start();
    if (had_none || FromProto(more.end()) > FromProto(range.end())) *range.mutable_end() = more.end();
  };
  if (summary.has_start()) widen(summary, !summary_.has_start(), summary_);
  if (const bool had_none = !summary_.has_kept(); summary.has_kept())
    widen(summary.kept(), had_none, *summary_.mutable_kept());
  if (FromProto(summary.covered()) > FromProto(summary_.covered())) *summary_.mutable_covered() = summary.covered();
  if (summary.longest_window().seconds() > summary_.longest_window().seconds())
    *summary_.mutable_longest_window() = summary.longest_window();
}

absl::StatusOr<v1::Summary> HostSum::Summary() const {
  if (has_overflowed_) return absl::OutOfRangeError("so many hosts' cycles overflow 64 bits; ask for a shorter time");
  v1::Summary summary = summary_;
  summary.mutable_source()->clear_warnings();
  for (const auto& [warning, hosts] : warned_hosts_)
    summary.mutable_source()->add_warnings(absl::StrCat(SomeNames(hosts), ": ", warning));
  return summary;
}

}  // namespace memd

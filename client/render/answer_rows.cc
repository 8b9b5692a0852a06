#include "client/render/answer_rows.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/render/numbers.h"
#include "profile/schema/measures_proto.h"

namespace memd {

AnswerRows::AnswerRows(const google::protobuf::RepeatedPtrField<std::string>& keys, Format format,
                       std::vector<Heading> lead)
    : for_people_(format == Format::kTable), headings_(std::move(lead)) {
  if (for_people_) {
    for (const char* name : {"share", "samples", "latency"}) headings_.push_back({name, true});
  }
  for (const std::string& key : keys) headings_.push_back({key});
  if (for_people_) return;
  for (const char* name : {"samples", "weight", "mean_latency", "accesses"}) headings_.push_back({name, true});
}

std::span<const absl::string_view> AnswerRows::Cells(const v1::Row& row, const v1::Summary& summary,
                                                     std::span<const absl::string_view> lead) {
  const Measures measures = FromProto(row.measures());
  cells_.assign(lead.begin(), lead.end());
  if (for_people_) {
    numbers_ = {absl::StrFormat("%.2f%%", measures.CostShare(FromProto(summary.total())).value),
                WithCommas(measures.samples), Tenths(ValueOf(measures.MeanLatency()))};
    cells_.insert(cells_.end(), numbers_.begin(), numbers_.begin() + 3);
  }
  cells_.insert(cells_.end(), row.values().begin(), row.values().end());
  if (!for_people_) {
    numbers_ = {absl::StrCat(measures.samples), absl::StrCat(measures.weight), Tenths(ValueOf(measures.MeanLatency())),
                absl::StrCat(measures.accesses)};
    cells_.insert(cells_.end(), numbers_.begin(), numbers_.end());
  }
  cells_.resize(headings_.size());  // In case a daemon sends too few values or too many.
  return cells_;
}

std::unique_ptr<RowWriter> NewRowWriter(Format format, const std::vector<Heading>& headings, Console& console) {
  return format == Format::kCsv ? NewCsvWriter(headings, console) : NewTextTable(headings, console);
}

}  // namespace memd

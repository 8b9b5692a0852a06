#include "client/commands/samples.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/render/answer_rows.h"
#include "client/render/json.h"
#include "client/render/numbers.h"

namespace memd {
namespace {

constexpr absl::string_view kTableKeys = "time,cpu,comm,tid,op,mem,snoop,tlb,local_weight,daddr,ip,symbol,dso";
constexpr absl::string_view kAllKeys =
    "time,cpu,comm,pid,tid,op,mem,hops,snoop,tlb,locked,blocked,event,period,local_weight,issue_latency,"
    "translation_latency,ip,dso,symbol,daddr,phys_daddr,dso_daddr,symbol_daddr,addr_to,data_src";

}  // namespace

absl::Status Samples(const Question& question, Backend& backend, Console& console) {
  const v1::QueryRequest query = question.QueryOr(question.format == Format::kTable ? kTableKeys : kAllKeys);
  if (query.keys().empty()) return absl::InvalidArgumentError("--fields needs a key; `memctl keys` lists them");
  v1::SamplesRequest request;
  *request.mutable_keys() = query.keys();
  *request.mutable_filters() = query.filters();
  if (query.has_since()) *request.mutable_since() = query.since();
  if (query.has_until()) *request.mutable_until() = query.until();
  request.set_no_demangle(query.no_demangle());

  request.set_as_csv(question.format == Format::kCsv);

  std::vector<Heading> headings;
  for (const std::string& key : request.keys()) headings.push_back({key});
  const bool as_json = question.format == Format::kJson;
  const std::unique_ptr<RowWriter> writer = as_json ? nullptr : NewRowWriter(question.format, headings, console);
  std::vector<absl::string_view> cells;
  uint64_t shown = 0;
  const auto has_enough = [&] { return query.limit() != 0 && shown == query.limit(); };
  const absl::Status status = backend.ListSamples(request, [&](const v1::Samples& samples) {
    for (const v1::Row& row : samples.rows()) {
      if (has_enough()) break;
      cells.assign(row.values().begin(), row.values().end());
      cells.resize(headings.size());
      as_json ? console.Write(ToJson(headings, cells) + "\n") : writer->Add(cells);
      ++shown;
    }
    if (!as_json) writer->Flush();
    size_t end = query.limit() == 0 ? samples.csv().size() : 0;
    for (; end < samples.csv().size() && !has_enough(); ++shown)
      end = std::min(samples.csv().find('\n', end), samples.csv().size() - 1) + 1;
    console.Write(absl::string_view(samples.csv()).substr(0, end));
    if (samples.skipped() > 0) {
      console.Note(absl::StrCat("warning: ", WithCommas(samples.skipped()), " samples came too fast to be listed"));
    }
    // Like `perf script`, standard output holds the samples alone.
    if (samples.has_summary()) WriteSummary(samples.summary(), shown, Format::kCsv, console);
    return has_enough() ? absl::CancelledError() : console.Flush();
  });
  return has_enough() ? absl::OkStatus() : status;
}

}  // namespace memd

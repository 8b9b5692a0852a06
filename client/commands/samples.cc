#include "client/commands/samples.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/render/json.h"
#include "client/render/numbers.h"
#include "client/views/answer_columns.h"

namespace memd {
namespace {

constexpr absl::string_view kKeysForPeople =
    "time,cpu,comm,tid,op,mem,snoop,tlb,local_weight,access_size,footprint,daddr,ip,symbol,dso";
constexpr absl::string_view kAllKeys =
    "time,cpu,comm,pid,tid,op,mem,hops,snoop,tlb,locked,blocked,event,period,local_weight,issue_latency,"
    "translation_latency,ip,dso,symbol,daddr,phys_daddr,dso_daddr,symbol_daddr,addr_to,data_src";
constexpr absl::string_view kCpuTimeKeys = "access_size,footprint";

constexpr int kTimeDecimals = 6;

bool IsRegularFile(const Question& question) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(question.file, ignored);
}

absl::StatusOr<std::string> DefaultKeys(const Question& question, Backend& backend) {
  // A recording tells its source only once it has been read. That is quick beside a table, unless it comes by pipe.
  const bool for_people = question.format == Format::kTable;
  const bool can_ask = !backend.HasAddresses() || (for_people && IsRegularFile(question));
  v1::Abilities abilities;
  for (const Key* key : Keys(kCpuTimeKeys)) abilities.add_unknown_keys(std::string(key->name));
  if (can_ask && !question.has_keys && !backend.HasManyHosts()) {
    ASSIGN_OR_RETURN(const v1::Status status, backend.GetStatus());
    abilities = status.source().abilities();
  }
  if (for_people) return TellableKeys(kKeysForPeople, abilities);
  if (abilities.cost() != v1::Abilities::COST_CPU_TIME) return std::string(kAllKeys);
  return TellableKeys(absl::StrCat(kAllKeys, ",", kCpuTimeKeys), abilities);
}

Heading HeadingOf(const Key& key, const Question& question) {
  // The default fields that a narrow table can do without, the least needed last.
  constexpr absl::string_view kSpareKeys[] = {"daddr", "tlb", "snoop",       "dso", "footprint",
                                              "tid",   "cpu", "access_size", "ip"};
  Heading heading = HeadingOfKey(key);
  if (question.has_keys) return heading;
  const auto* const spare = std::ranges::find(kSpareKeys, key.name);
  heading.spare = spare == std::end(kSpareKeys) ? 0 : static_cast<int>(spare - kSpareKeys) + 1;
  // A recording may lack the CPU. Through a pipe, only the samples show what else its source can tell.
  const KeyList doubtful = Keys(IsRegularFile(question) ? "cpu" : "cpu,mem,snoop,tlb,local_weight");
  heading.hide_if_unknown = !question.file.empty() && Contains(doubtful, &key);
  return heading;
}

v1::SamplesRequest RequestFor(const v1::QueryRequest& query, Format format) {
  v1::SamplesRequest request;
  *request.mutable_keys() = query.keys();
  *request.mutable_filters() = query.filters();
  if (query.has_since()) *request.mutable_since() = query.since();
  if (query.has_until()) *request.mutable_until() = query.until();
  request.set_no_demangle(query.no_demangle());
  request.set_as_csv(format == Format::kCsv);
  return request;
}

}  // namespace

absl::Status Samples(const Question& question, Backend& backend, Console& console) {
  ASSIGN_OR_RETURN(const std::string default_keys, DefaultKeys(question, backend));
  const v1::QueryRequest query = question.QueryOr(default_keys);
  if (query.keys().empty()) return absl::InvalidArgumentError("--fields needs a key; `memctl keys` lists them");
  const v1::SamplesRequest request = RequestFor(query, question.format);

  std::vector<Heading> headings;
  for (const std::string& key : request.keys()) headings.push_back(HeadingOf(*KeyNamed(key), question));
  // Only a table rewrites the time.
  const size_t time_column = question.format == Format::kTable
                                 ? std::ranges::find(request.keys(), "time") - request.keys().begin()
                                 : headings.size();
  std::string time;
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
      if (time_column < cells.size()) cells[time_column] = time = TimeCell(cells[time_column], kTimeDecimals);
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

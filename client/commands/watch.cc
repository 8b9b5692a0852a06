#include "client/commands/watch.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "client/views/answer_columns.h"
#include "client/views/window_line.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

// Writes one window after another. The first one's source decides the columns.
class WindowWriter {
 public:
  WindowWriter(const Question& question, const v1::QueryRequest& query, const v1::Summary& first, Backend& backend,
               Console& console)
      : query_(query),
        format_(question.format),
        cost_(first.source().abilities().cost()),
        shows_own_time_(question.has_keys && IsCpuTime(first) && !CountsWrites(first)),
        backend_(backend),
        console_(console) {
    const bool many_hosts = backend.HasManyHosts();
    AnswerColumns::Options options{
        .format = format_, .own_time = shows_own_time_ ? &own_time_ : nullptr, .shows_rates = true};
    if (format_ == Format::kJson) {
      columns_.emplace(query.keys(), first, options);
      return;
    }
    std::vector<Heading> headings = {{.name = "time", .cut = Heading::Cut::kNever}};
    if (question.has_keys) {
      options.lead = headings;
      headings = columns_.emplace(query.keys(), first, options).headings();
    } else {
      std::ranges::copy(line_.emplace(first.source(), format_).headings(), std::back_inserter(headings));
      if (many_hosts) headings.push_back({"host"});
      names_host_ = many_hosts;
    }
    if (format_ == Format::kCsv) {
      headings.push_back({"seconds", true});
      if (line_) std::ranges::copy(line_->error_headings(), std::back_inserter(headings));
    }
    writer_ = NewRowWriter(format_, headings, console);
    console_.Note(SourceText(first.source()));
    NoteWarnings(first.source(), {}, console_);
    NoteUntoldKeys(question, first.source(), console_);
  }

  // Whether its columns suit a window. Those of an earlier source, or of another host's, may not.
  bool Suits(const v1::Summary& summary) const {
    return format_ == Format::kJson || summary.source().abilities().cost() == cost_;
  }

  void Write(const v1::Answer& window, const std::string& cursor, bool late) {
    const v1::Summary& summary = window.summary();
    if (columns_) columns_->SetAnswer(summary);
    if (shows_own_time_ && !window.rows().empty()) AskOwnTime(window);
    if (format_ == Format::kJson) return WriteJson(window, cursor, late);
    const std::string seconds = absl::StrCat(absl::ToDoubleSeconds(FromProto(summary.covered())));
    const std::string mark = late ? "+" : (summary.covered().seconds() > 1 ? absl::StrCat("/", seconds, "s") : "");
    const std::string time =
        format_ == Format::kCsv ? absl::StrCat(summary.start().seconds()) : TimeText(summary.start()) + mark;
    if (line_) {
      auto [cells, errors] = line_->CellsOf(window);
      cells.insert(cells.begin(), time);
      if (names_host_) cells.push_back(summary.source().host());
      if (format_ == Format::kCsv) cells.push_back(seconds);
      std::ranges::move(errors, std::back_inserter(cells));
      writer_->Add(cells);
    }
    const absl::string_view lead[] = {time};
    for (int i = 0; columns_ && i < window.rows_size(); ++i) {
      const auto own = columns_->Cells(window.rows(i), lead);
      std::vector<absl::string_view> cells(own.begin(), own.end());
      if (format_ == Format::kCsv) cells.emplace_back(seconds);
      writer_->Add(cells);
    }
    writer_->Flush();
  }

 private:
  // If the answer cannot be had, the window's rows are still worth printing without their share of it.
  void AskOwnTime(const v1::Answer& window) {
    v1::QueryRequest query = query_;
    if (backend_.HasManyHosts()) {
      // The window is one host's, so the other hosts need not be asked.
      auto& filters = *query.mutable_filters();
      filters.erase(std::ranges::remove(filters, "host", &v1::Filter::key).begin(), filters.end());
      filters.Add()->set_key("host");
      const auto column = std::ranges::find(query.keys(), "host") - query.keys().begin();
      if (column < window.rows(0).values_size())
        filters.rbegin()->set_value(window.rows(0).values()[static_cast<int>(column)]);
    }
    own_time_ = OwnCpuTime::Ask(backend_, query, window.summary()).value_or(OwnCpuTime());
  }

  void WriteJson(const v1::Answer& window, const std::string& cursor, bool late) {
    std::vector<std::string> rows;
    for (int i = 0; columns_ && i < window.rows_size(); ++i)
      rows.push_back(ToJson(columns_->headings(), columns_->Cells(window.rows(i))));
    console_.Write(absl::StrCat(OpenJson(window.summary()), ",\"cursor\":", JsonString(cursor), ",\"late\":",
                                late ? "true" : "false", ",\"rows\":[", absl::StrJoin(rows, ","), "]}\n"));
  }

  const v1::QueryRequest query_;
  const Format format_;
  const v1::Abilities::Cost cost_;
  const bool shows_own_time_;
  OwnCpuTime own_time_;  // Of the current window.
  Backend& backend_;
  Console& console_;
  // One or the other.
  std::optional<AnswerColumns> columns_;
  std::optional<WindowLine> line_;
  bool names_host_ = false;
  std::unique_ptr<RowWriter> writer_;  // Null for JSON.
};

void WriteGap(const v1::WatchResponse::Gap& gap, Format format, Console& console) {
  if (format == Format::kJson) return console.Write(absl::StrCat("{\"gap\":", ToJson(gap), "}\n"));
  console.Note(absl::StrCat("warning: ", gap.windows() == 0 ? "some" : WithCommas(gap.windows()),
                            " windows are missing here: ", gap.reason()));
}

v1::QueryRequest QueryFor(const Question& question, bool is_cpu_time, bool many_hosts) {
  v1::QueryRequest query = question.QueryOr(is_cpu_time ? "op,locked,footprint" : "op,mem,hops,snoop,tlb");
  if (question.has_keys) {
    // Each window is one host's.
    if (many_hosts && std::ranges::count(query.keys(), "host") == 0) query.add_keys("host");
  } else if (question.format != Format::kJson) {
    query.clear_limit();  // Shares need every row.
    if (is_cpu_time) CountAllCpuTime(query);
  }
  return query;
}

}  // namespace

absl::Status Watch(const WatchOptions& options, const Question& question, Backend& backend, Console& console) {
  ASSIGN_OR_RETURN(const bool is_cpu_time, CostsCpuTime(question, backend));
  v1::WatchRequest request;
  *request.mutable_query() = QueryFor(question, is_cpu_time, backend.HasManyHosts());
  request.set_cursor(options.cursor);

  std::optional<WindowWriter> writer;
  v1::Answer window;
  uint64_t shown = 0;
  bool has_left_out = false;
  const auto has_enough = [&] { return options.count != 0 && shown == options.count; };
  const absl::Status status = backend.Watch(request, [&](const v1::WatchResponse& response) {
    if (response.has_gap()) WriteGap(response.gap(), question.format, console);
    window.MergeFrom(response.answer());
    if (response.cursor().empty()) return console.Flush();
    const v1::Answer whole = std::exchange(window, {});
    if (!writer && (question.format == Format::kJson || IsCpuTime(whole.summary()) == is_cpu_time))
      writer.emplace(question, request.query(), whole.summary(), backend, console);
    if (writer && writer->Suits(whole.summary())) {
      writer->Write(whole, response.cursor(), response.late());
      ++shown;
    } else if (!std::exchange(has_left_out, true)) {
      console.Note(absl::StrCat("warning: windows of another source (", SourceText(whole.summary().source()),
                                ") do not fit these columns and are left out; --format json has them"));
    }
    return has_enough() ? absl::CancelledError() : console.Flush();
  });
  return has_enough() ? absl::OkStatus() : status;
}

}  // namespace memd

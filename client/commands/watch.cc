#include "client/commands/watch.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/render/answer_rows.h"
#include "client/render/json.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"

namespace memd {
namespace {

// Writes one window after another.
class WindowWriter {
 public:
  WindowWriter(const Question& question, const v1::QueryRequest& query, bool many_hosts, Console& console)
      : format_(question.format),
        as_mix_(!question.has_keys && format_ != Format::kJson),
        names_host_(as_mix_ && many_hosts),
        rows_(query.keys(), format_,
              format_ == Format::kJson ? std::vector<Heading>() : std::vector<Heading>{{"time"}}),
        console_(console) {
    std::vector<Heading> headings = as_mix_ ? MixHeadings() : rows_.headings();
    if (names_host_) headings.push_back({"host"});
    if (format_ == Format::kCsv) headings.push_back({"seconds", true});
    if (format_ != Format::kJson) writer_ = NewRowWriter(format_, headings, console);
  }

  void Write(const v1::Answer& window, const std::string& cursor, bool late) {
    const v1::Summary& summary = window.summary();
    if (format_ == Format::kJson) return WriteJson(window, cursor, late);
    if (!std::exchange(introduced_, true)) {
      console_.Note(SourceText(summary.source()));
      NoteWarnings(summary.source(), {}, console_);
    }
    const std::string seconds = absl::StrCat(summary.covered().seconds());
    const std::string mark = late ? "+" : (summary.covered().seconds() > 1 ? absl::StrCat("/", seconds, "s") : "");
    const std::string time =
        format_ == Format::kCsv ? absl::StrCat(summary.start().seconds()) : TimeText(summary.start()) + mark;
    const auto add = [&](const auto& own) {
      std::vector<absl::string_view> cells(own.begin(), own.end());
      if (names_host_) cells.emplace_back(summary.source().host());
      if (format_ == Format::kCsv) cells.emplace_back(seconds);
      writer_->Add(cells);
    };
    if (as_mix_) {
      add(MixCells(window, time));
    } else {
      const absl::string_view lead[] = {time};
      for (const v1::Row& row : window.rows()) add(rows_.Cells(row, summary, lead));
    }
    writer_->Flush();
  }

 private:
  static std::vector<Heading> MixHeadings() {
    std::vector<Heading> headings = {{"time"}, {"samples", true}, {"lost", true}, {"latency", true}};
    for (const absl::string_view name : Mix::kNames) headings.push_back({std::string(name), true, 5});
    return headings;
  }

  static std::vector<std::string> MixCells(const v1::Answer& window, const std::string& time) {
    Mix mix;
    TypedRow typed(window.summary().keys());
    for (const v1::Row& row : window.rows()) {
      if (typed.Set(row)) mix.Add(typed);
    }
    const v1::Ledger& ledger = window.summary().ledger();
    std::vector<std::string> cells = {time, absl::StrCat(mix.total().samples),
                                      absl::StrCat(ledger.lost() + ledger.overrun()),
                                      Tenths(ValueOf(mix.total().MeanLatency()))};
    for (size_t part = 0; part < Mix::kPartCount; ++part) {
      cells.push_back(Tenths(ValueOf(mix.Share(static_cast<Mix::Part>(part), window.summary().source()))));
    }
    return cells;
  }

  void WriteJson(const v1::Answer& window, const std::string& cursor, bool late) {
    std::vector<std::string> rows;
    for (const v1::Row& row : window.rows())
      rows.push_back(ToJson(rows_.headings(), rows_.Cells(row, window.summary())));
    console_.Write(absl::StrCat(OpenJson(window.summary()), ",\"cursor\":", JsonString(cursor), ",\"late\":",
                                late ? "true" : "false", ",\"rows\":[", absl::StrJoin(rows, ","), "]}\n"));
  }

  const Format format_;
  const bool as_mix_;
  const bool names_host_;
  AnswerRows rows_;
  Console& console_;
  std::unique_ptr<RowWriter> writer_;
  bool introduced_ = false;
};

void WriteGap(const v1::WatchResponse::Gap& gap, Format format, Console& console) {
  if (format == Format::kJson) return console.Write(absl::StrCat("{\"gap\":", ToJson(gap), "}\n"));
  console.Note(absl::StrCat("warning: ", gap.windows() == 0 ? "some" : WithCommas(gap.windows()),
                            " windows are missing here: ", gap.reason()));
}

}  // namespace

absl::Status Watch(const WatchOptions& options, const Question& question, Backend& backend, Console& console) {
  v1::QueryRequest query = question.QueryOr(absl::StrCat("op,", absl::StrJoin(Mix::kKeys, ",")));
  if (!question.has_keys && question.format != Format::kJson) query.clear_limit();  // Shares need every row.
  // Each window is one host's.
  if (backend.HasManyHosts() && question.has_keys && std::ranges::count(query.keys(), "host") == 0)
    query.add_keys("host");
  v1::WatchRequest request;
  *request.mutable_query() = query;
  request.set_cursor(options.cursor);

  WindowWriter writer(question, query, backend.HasManyHosts(), console);
  v1::Answer window;
  uint64_t shown = 0;
  const auto has_enough = [&] { return options.count != 0 && shown == options.count; };
  const absl::Status status = backend.Watch(request, [&](const v1::WatchResponse& response) {
    if (response.has_gap()) WriteGap(response.gap(), question.format, console);
    window.MergeFrom(response.answer());
    if (!response.cursor().empty()) {
      writer.Write(window, response.cursor(), response.late());
      window.Clear();
      ++shown;
    }
    return has_enough() ? absl::CancelledError() : console.Flush();
  });
  return has_enough() ? absl::OkStatus() : status;
}

}  // namespace memd

#include "profile/query/window_query.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "profile/query/stream_part.h"
#include "profile/schema/abilities.h"
#include "profile/schema/ledger.h"
#include "profile/table/packed_table.h"
#include "profile/window/roles.h"
#include "profile/window/window_choice.h"

namespace memd {
namespace {

constexpr size_t kMaxListedGaps = 100;
// Compressed. Reading that much takes about 20 ms.
constexpr size_t kQuickBytes = size_t{2} << 20;
// Up to this much is read where longer windows would double the errors.
constexpr size_t kMostFineBytes = 8 * kQuickBytes;

// `windows`, or longer ones of `all` in their place where those are much quicker to read.
std::vector<WindowPtr> WorthReading(std::span<const WindowPtr> windows, std::span<const WindowPtr> all,
                                    const KeyList& keys) {
  const auto sum_of = [&](std::span<const WindowPtr> some, uint64_t StoredTable::* member) {
    uint64_t sum = 0;
    for (const WindowPtr& window : some) {
      if (const StoredTable* table = window->TableFor(keys)) sum += table->*member;
    }
    return sum;
  };
  const uint64_t bytes = sum_of(windows, &StoredTable::bytes);
  if (bytes > kQuickBytes && !all.empty()) {
    std::vector<WindowPtr> coarse = Coarsen(windows, all);
    const bool loses_little =
        4 * sum_of(coarse, &StoredTable::kept_samples) >= sum_of(windows, &StoredTable::kept_samples);
    if (loses_little || bytes > kMostFineBytes) return coarse;
  }
  return {windows.begin(), windows.end()};
}

// The keys that a window's table must have. The key `time` is in no table: it is the window's own.
KeyList StoredKeys(const Query& query) {
  KeyList keys = query.NeededKeys();
  std::erase(keys, KeyNamed("time"));
  return keys;
}

struct Parsers {
  TableParser for_rows;
  TableParser for_total;
};

// Takes the rows from the best table that has their keys, and their total from the best that has the filters'.
// `step_seconds` is the length of time that each value of the key `time` stands for.
absl::Status AddWindow(const Window& window, int64_t step_seconds, Parsers& parsers, Query& query) {
  const KeyList row_keys = StoredKeys(query);
  const KeyList total_keys = query.KeysOfTotal();
  const StoredTable* const for_rows = window.TableFor(row_keys);
  const StoredTable* const for_total = window.TableFor(total_keys);
  ASSIGN_OR_RETURN(Table* const rows, window.Unpack(for_rows, row_keys, parsers.for_rows));
  if (Contains(query.NeededKeys(), KeyNamed("time")))
    rows->AddColumn(KeyNamed("time"), absl::ToUnixNanos(absl::FromUnixSeconds(window.BoundOf(step_seconds))));
  // The tables of lines and of stacks have only some of the samples, so their own totals are never used.
  if (for_rows == nullptr || (for_rows->kept_samples >= for_total->kept_samples && !for_rows->Is(Role::Kind::kLines) &&
                              !for_rows->Is(Role::Kind::kStacks))) {
    query.Add(*rows);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Table* const total, window.Unpack(for_total, total_keys, parsers.for_total));
  query.Add(*rows, *total);
  return absl::OkStatus();
}

void Write(absl::Time start, absl::Time end, v1::TimeRange& out) {
  *out.mutable_start() = ToProto(start);
  *out.mutable_end() = ToProto(end);
}

// A command that `memctl run` sampled began and ended part of the way through a second.
absl::Duration TimeSampled(const Coverage& covered, const v1::Source& source) {
  if (!source.has_run()) return covered.total();
  absl::Duration total;
  for (const Coverage::Stretch stretch : covered.stretches()) {
    const absl::Time start = std::max(absl::FromUnixSeconds(stretch.begin), FromProto(source.run().start()));
    const absl::Time end = std::min(absl::FromUnixSeconds(stretch.end), FromProto(source.run().end()));
    total += std::max(end - start, absl::ZeroDuration());
  }
  return total;
}

void WriteTimes(std::vector<WindowPtr> windows, v1::Summary& summary) {
  const Coverage touched = CoverageOf(windows);
  std::erase_if(windows, [](const WindowPtr& window) { return window->late; });
  const Coverage covered = CoverageOf(windows);
  *summary.mutable_covered() = ToProto(TimeSampled(covered, summary.source()));
  if (touched.empty()) return;
  *summary.mutable_start() = ToProto(touched.start());
  *summary.mutable_end() = ToProto(touched.end());
  const std::span<const Coverage::Stretch> stretches = covered.stretches();
  for (size_t i = 1; i < std::min(stretches.size(), kMaxListedGaps + 1); ++i) {
    Write(absl::FromUnixSeconds(stretches[i - 1].end), absl::FromUnixSeconds(stretches[i].begin), *summary.add_gaps());
  }
}

}  // namespace

bool WindowsCanAnswer(const Key* key) {
  return !key->is_counted() || key->kind == Key::Kind::kTime || CheckKept({key}).ok();
}

v1::Source SourceOf(std::span<const WindowPtr> windows, const Origin& origin) {
  v1::Source source = windows.empty() || windows.back()->source == nullptr ? origin.source : *windows.back()->source;
  auto& warnings = *source.mutable_warnings();
  const int own = warnings.size();
  for (const std::string& warning : origin.warnings) source.add_warnings(warning);
  std::rotate(warnings.begin(), warnings.begin() + own, warnings.end());
  return source;
}

absl::StatusOr<WindowQuery> WindowQuery::Parse(const v1::QueryRequest& request) {
  ASSIGN_OR_RETURN(const Query query, Query::Parse(request));
  RETURN_IF_ERROR(CheckKept(StoredKeys(query)));
  return WindowQuery(request);
}

absl::Status WindowQuery::Answer(std::span<const WindowPtr> windows, const Origin& origin, AnswerSink sink) const {
  Query query = Query::Parse(request_).value();
  const std::vector<WindowPtr> fewer = WorthReading(windows, origin.all, StoredKeys(query));
  windows = fewer;
  // Rows by time compare only if they are all equally long.
  int64_t step_seconds = 1;
  for (const WindowPtr& window : windows) step_seconds = std::max(step_seconds, window->length_seconds);

  v1::Summary summary;
  v1::Source& source = *summary.mutable_source() = SourceOf(windows, origin);
  std::vector<WindowPtr> read;
  int64_t longest = 0;
  size_t damaged = 0;
  size_t foreign = 0;
  absl::Status difference;
  Parsers parsers;
  for (auto each = windows.rbegin(); each != windows.rend(); ++each) {
    RETURN_IF_ERROR(origin.still_wanted());
    const Window& window = **each;
    if (absl::Status alike = window.source == nullptr ? absl::OkStatus() : CheckAlike(*window.source, source);
        !alike.ok()) {
      difference.Update(alike);
      ++foreign;
      continue;
    }
    // The daemon adjusts the period all the time, so the answer omits it only if windows differ by over a factor of 2.
    const uint64_t period = window.source == nullptr ? source.period() : window.source->period();
    if (period > 2 * source.period() || 2 * period < source.period()) source.clear_period();
    if (!AddWindow(window, step_seconds, parsers, query).ok()) {
      ++damaged;
      continue;
    }
    query.KeepWithin(origin.max_row_bytes);
    *summary.mutable_ledger() += window.ledger;
    read.push_back(*each);
    longest = std::max(longest, window.length_seconds);
  }
  WriteTimes(std::move(read), summary);
  summary.set_history(origin.history);
  if (longest > 0) *summary.mutable_longest_window() = ToProto(absl::Seconds(longest));
  if (!origin.kept.empty()) Write(origin.kept.start(), origin.kept.end(), *summary.mutable_kept());
  if (damaged > 0) {
    source.add_warnings(absl::StrCat("stored windows that are damaged or unreadable were left out (", damaged, ")"));
  }
  if (foreign > 0) {
    source.add_warnings(absl::StrCat(foreign,
                                     " older windows were left out, since they do not add up with the newer ones (",
                                     difference.message(), "); ask for them with --until"));
  }
  return query.Finish(std::move(summary), sink);
}

absl::Status WindowQuery::AnswerAsStream(std::span<const WindowPtr> windows, const Origin& origin,
                                         const std::string& cursor, WatchSink sink) const {
  return Answer(windows, origin, [&](const v1::Answer& part, bool last) {
    return SendStreamPart(part, windows.back()->late && windows.size() == 1, last ? cursor : "", sink);
  });
}

absl::Status WindowQuery::AnswerInSlices(std::vector<WindowPtr> windows, uint32_t slices, const Origin& origin,
                                         WatchSink sink) const {
  std::ranges::stable_sort(windows, {},
                           [](const WindowPtr& window) { return std::pair(window->BoundOf(1), window->late); });
  const auto seconds_of = [](const WindowPtr& window) {
    return window->late ? 0 : absl::ToInt64Seconds(window->coverage.total());
  };
  int64_t total = 0;
  for (const WindowPtr& window : windows) total += seconds_of(window);
  const int64_t count = std::min(slices, kMaxSlices);
  const int64_t length = (total + count - 1) / count;
  for (size_t begin = 0, end = 0; begin < windows.size(); begin = end) {
    for (int64_t taken = 0; end < windows.size() && (taken < length || windows[end]->late); ++end)
      taken += seconds_of(windows[end]);
    RETURN_IF_ERROR(AnswerAsStream(std::span(windows).subspan(begin, end - begin), origin, absl::StrCat(end), sink));
  }
  return absl::OkStatus();
}

}  // namespace memd

#include "profile/query/query.h"

#include <algorithm>
#include <utility>

#include "base/demangle.h"
#include "base/status_macros.h"
#include "decoders/access.h"
#include "profile/analysis/mix.h"
#include "profile/table/fold.h"

namespace memd {
namespace {

// A message takes several times this in memory.
constexpr size_t kPartBytes = size_t{256} << 10;

// The first `limit` rows, costliest first. Ties go by value, so that an answer does not depend on the order of
// counting.
std::vector<uint32_t> Ranked(const Table& table, size_t limit, bool by_estimates) {
  struct Rank {
    uint64_t weight;
    uint64_t samples;
    uint32_t row;
  };
  std::vector<Rank> ranks(table.size());
  for (uint32_t row = 0; row < ranks.size(); ++row) {
    const Measures& own = table.measures(row);
    ranks[row] = by_estimates ? Rank{own.scaled_weight, own.accesses, row} : Rank{own.weight, own.samples, row};
  }
  const auto before = [&](const Rank& a, const Rank& b) {
    if (a.weight != b.weight) return a.weight > b.weight;
    if (a.samples != b.samples) return a.samples > b.samples;
    for (size_t k = 0; k < table.keys().size(); ++k) {
      const Code x = table.code(a.row, k);
      const Code y = table.code(b.row, k);
      if (x == y) continue;
      return table.keys()[k]->is_name() ? table.name(x) < table.name(y)
                                        : static_cast<uint64_t>(x) < static_cast<uint64_t>(y);
    }
    return false;
  };
  if (limit != 0 && limit < ranks.size()) {
    std::ranges::nth_element(ranks, ranks.begin() + static_cast<ptrdiff_t>(limit), before);
    ranks.resize(limit);
  }
  std::ranges::sort(ranks, before);
  std::vector<uint32_t> rows(ranks.size());
  std::ranges::transform(ranks, rows.begin(), &Rank::row);
  return rows;
}

// Returns about how many bytes that takes.
size_t WriteRow(const Table& table, uint32_t row, v1::Row& out) {
  size_t bytes = 48;
  for (size_t k = 0; k < table.keys().size(); ++k) {
    std::string& value = *out.add_values();
    const Code code = table.code(row, k);
    if (table.keys()[k]->is_name()) {
      value.assign(table.name(code).data(), table.name(code).size());
    } else {
      table.keys()[k]->Print(code, value);
    }
    bytes += value.size() + 3;
  }
  *out.mutable_measures() = ToProto(table.measures(row));
  return bytes;
}

}  // namespace

absl::StatusOr<Query> Query::Parse(const v1::QueryRequest& request) {
  ASSIGN_OR_RETURN(Selection selection, Selection::Parse(request.keys(), request.filters()));
  return Query(request, std::move(selection));
}

Query::Query(const v1::QueryRequest& request, Selection selection)
    : request_(request),
      selection_(std::move(selection)),
      memory_only_(std::ranges::count(NeededKeys(), Key::Kind::kEvents, &Key::kind) == 0 &&
                   !Contains(selection_.filtered_keys(), KeyNamed("op"))),
      rows_(selection_.keys()) {}

KeyList Query::NeededKeys() const { return selection_.KeysWith(KeyNamed("op")); }

void Query::Add(const v1::Table& table) {
  using Verdict = Selection::Verdict;
  const std::vector<Verdict> verdicts = selection_.Judge(table);
  const Code* ops = ColumnOf(table, KeyNamed("op"));
  const MeasureColumns table_measures(table);
  std::vector<uint32_t> counted;
  counted.reserve(verdicts.size());
  for (uint32_t row = 0; row < verdicts.size(); ++row) {
    const Measures measures = table_measures[row];
    if (memory_only_ && !IsMemory(static_cast<Op>(ops[row]))) {
      not_memory_ += measures.samples;
    } else if (verdicts[row] != Verdict::kMatch) {
      filtered_ += measures.samples;
      if (verdicts[row] == Verdict::kMaybe) maybe_ += measures;
    } else {
      counted.push_back(row);
      total_ += measures;
    }
  }
  rows_.Merge(table, counted);
}

void Query::KeepWithin(size_t max_bytes) {
  constexpr size_t kMaxWorkloads = 256;
  // Rows that are all classes cannot be folded, and should not be tried again and again.
  if (rows_.bytes() <= std::max(max_bytes, 2 * bytes_when_folded_)) return;
  Fold(rows_, max_bytes / 12, kMaxWorkloads);
  rows_.DropUnusedNames();
  bytes_when_folded_ = rows_.bytes();
}

Measures Query::Folded() const {
  Measures folded = maybe_;
  const KeyList& keys = rows_.keys();
  for (size_t row = 0; row < rows_.size(); ++row) {
    for (size_t k = 0; k < keys.size(); ++k) {
      if (rows_.code(row, k) != kFoldedCode || keys[k]->is_class() || keys[k]->kind == Key::Kind::kAddress) continue;
      folded += rows_.measures(row);
      break;
    }
  }
  return folded;
}

// Several symbols can demangle alike, a process can be called "other", and a sample has several events.
Table Query::Printed() const {
  const KeyList& keys = rows_.keys();
  const size_t event_column = std::ranges::find(keys, KeyNamed("event")) - keys.begin();
  Table printed(keys);
  std::vector<std::vector<Code>> printed_names(keys.size());  // By key, then by code counted from the lowest.
  std::vector<Code> codes(keys.size());
  for (size_t row = 0; row < rows_.size(); ++row) {
    for (size_t k = 0; k < keys.size(); ++k) {
      codes[k] = rows_.code(row, k);
      if (!keys[k]->is_name()) continue;
      const size_t index = codes[k] - kFoldedCode;
      if (index >= printed_names[k].size()) printed_names[k].resize(index + 1, kUnknownCode);
      Code& known = printed_names[k][index];
      if (known == kUnknownCode) {
        const std::string name(rows_.name(codes[k]));
        known = printed.Intern(keys[k]->kind == Key::Kind::kSymbol && !request_.no_demangle() ? Demangle(name) : name);
      }
      codes[k] = known;
    }
    Code events = event_column < keys.size() ? std::max<Code>(codes[event_column], 0) : 0;
    do {
      if (events != 0) codes[event_column] = events & -events;
      printed.Add(codes, rows_.measures(row));
      events &= events - 1;
    } while (events != 0);
  }
  return printed;
}

absl::Status Query::Finish(v1::Summary summary, AnswerSink sink) const {
  const Table table = Printed();
  for (const Key* key : table.keys()) summary.add_keys(std::string(key->name));
  *summary.mutable_filters() = request_.filters();
  *summary.mutable_total() = ToProto(total_);
  *summary.mutable_folded() = ToProto(Folded());
  v1::Ledger& ledger = *summary.mutable_ledger();
  ledger.set_counted(total_.samples);
  ledger.set_not_memory(ledger.not_memory() + not_memory_);
  ledger.set_filtered(ledger.filtered() + filtered_);
  return SendRanked(table, std::move(summary), request_.limit(), sink);
}

absl::Status SendRanked(const Table& table, v1::Summary summary, uint32_t limit, AnswerSink sink) {
  summary.set_row_count(table.size());
  // In windows, samples differ in how many they stand for.
  const std::vector<uint32_t> ranked = Ranked(table, limit, summary.has_longest_window());
  v1::Answer part;
  *part.mutable_summary() = std::move(summary);
  size_t bytes = 0;
  for (const uint32_t row : ranked) {
    if (bytes >= kPartBytes) {
      RETURN_IF_ERROR(sink(part, /*last=*/false));
      part.Clear();
      bytes = 0;
    }
    bytes += WriteRow(table, row, *part.add_rows());
  }
  return sink(part, /*last=*/true);
}

}  // namespace memd

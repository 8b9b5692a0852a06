#include "profile/query/query.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/status_macros.h"
#include "decoders/access.h"
#include "profile/query/calibration.h"
#include "profile/query/ranking.h"
#include "profile/schema/measures_proto.h"
#include "profile/schema/stack_text.h"

namespace memd {
namespace {

// A message takes several times this in memory.
constexpr size_t kPartBytes = size_t{256} << 10;

// Gives the codes in `printed` of the values of `rows`, as they are printed.
class PrintedNames {
 public:
  PrintedNames(const TableBuilder& rows, bool demangles, TableBuilder& printed)
      : rows_(rows), demangles_(demangles), printed_(printed), known_(rows.keys().size()) {}

  Code CodeOf(size_t key_index, Code code) {
    const Key& key = *rows_.keys()[key_index];
    if (!key.is_name() || code < 0) return code;
    std::vector<Code>& known = known_[key_index];
    if (code >= std::ssize(known)) known.resize(code + 1, kNotYet);
    if (known[code] == kNotYet) {
      const absl::string_view name = rows_.NameOf(code);
      known[code] = demangles_ ? InternPrinted(Demangled(key, name), printed_) : InternPrinted(name, printed_);
    }
    return known[code];
  }

 private:
  static constexpr Code kNotYet = kFoldedCode - 1;

  const TableBuilder& rows_;
  const bool demangles_;
  TableBuilder& printed_;
  std::vector<std::vector<Code>> known_;  // By key, then by code.
};

// `out` is new, or holds another row of the table. Returns about how many bytes it takes.
size_t WriteRow(const TableBuilder& table, uint32_t row, v1::Row& out) {
  constexpr size_t kMeasuresBytes = 72, kValueOverheadBytes = 3;
  size_t bytes = kMeasuresBytes;
  out.clear_values();
  for (size_t k = 0; k < table.keys().size(); ++k) {
    std::string& value = *out.add_values();
    const Code code = table.code(row, k);
    if (table.keys()[k]->is_name()) {
      value.assign(table.NameOf(code).data(), table.NameOf(code).size());
    } else {
      table.keys()[k]->Print(code, value);
    }
    bytes += value.size() + kValueOverheadBytes;
  }
  WriteProto(table.measures(row), *out.mutable_measures());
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
      is_about_lines_(Contains(selection_.keys(), KeyNamed("line"))),
      lists_watched_writes_(is_about_lines_ && Contains(selection_.keys(), KeyNamed("op"))),
      rows_(selection_.keys()) {}

KeyList Query::NeededKeys() const { return selection_.KeysWith(KeyNamed("op")); }

KeyList Query::KeysOfTotal() const {
  KeyList keys = selection_.filtered_keys();
  if (!Contains(keys, KeyNamed("op"))) keys.push_back(KeyNamed("op"));
  return keys;
}

Query::Matches Query::Match(const Table& table) const {
  using Verdict = Selection::Verdict;
  const std::vector<Verdict> verdicts = selection_.Judge(table);
  const Code* const ops = table.ColumnOf(KeyNamed("op"));
  Matches matches;
  double heaviest = 0;  // The weight of the cheapest sample or row that thinning has kept.
  matches.rows.reserve(verdicts.size());
  for (uint32_t row = 0; row < verdicts.size(); ++row) {
    const Measures& measures = table.measures[row];
    const auto op = static_cast<Op>(ops[row]);
    if (measures.dropped_samples > 0 && op != Op::kWatch)
      heaviest = std::max(heaviest, measures.accesses_variance / static_cast<double>(measures.accesses + 1));
    const bool is_evidence = op == Op::kWatch && memory_only_ && lists_watched_writes_;
    if (memory_only_ && !IsMemory(op) && !is_evidence) {
      matches.not_memory += measures.samples;
    } else if (verdicts[row] == Verdict::kMatch) {
      matches.rows.push_back(row);
      // Its `accesses` are writes, which do not add up with time.
      matches.total += is_evidence ? Measures{{.samples = measures.samples}, {}} : measures;
    } else if (verdicts[row] == Verdict::kMaybe) {
      matches.maybe += measures;
    }
  }
  matches.total.missable_accesses = heaviest;
  return matches;
}

void Query::AddTotal(const Matches& matches) {
  total_ += matches.total;
  not_memory_ += matches.not_memory;
}

void Query::AddRows(Table& table, const Matches& matches) {
  maybe_ += matches.maybe;
  missable_in_rows_ = std::max(missable_in_rows_, matches.total.missable_accesses);
  if (is_about_lines_) table.ForgetOutsideLines();
  rows_.Merge(table, matches.rows);
}

void Query::Add(Table& table) {
  const Matches matches = Match(table);
  AddTotal(matches);
  AddRows(table, matches);
}

void Query::Add(Table& for_rows, const Table& for_total) {
  const Matches rows = Match(for_rows);
  const Matches total = Match(for_total);
  // Version 1 folded each table in its own way, so there only the rows' own total agrees with them.
  AddTotal(total.maybe.samples + rows.maybe.samples > 0 ? rows : total);
  AddRows(for_rows, rows);
}

void Query::KeepWithin(size_t max_bytes) {
  if (rows_.bytes() <= max_bytes) return;
  // A row takes about six times as much here as it does serialized, so this leaves half of the room.
  constexpr size_t kMemoryPerStoredByte = 6;
  rows_.ThinToFit(max_bytes / kMemoryPerStoredByte / 2);
  rows_.DropUnusedNames();
}

// Several symbols can demangle alike, and a sample has several events.
TableBuilder Query::Printed(v1::Summary& summary) const {
  const KeyList& keys = rows_.keys();
  Calibration calibration(total_);
  Measures folded = maybe_;
  uint64_t kept_samples = 0;
  for (size_t row = 0; row < rows_.size(); ++row) {
    const Measures measures = rows_.measures(row);
    calibration.Note(measures);
    kept_samples += measures.kept_samples();
    if (IsFolded(rows_, row)) folded += measures;
  }
  summary.set_row_samples(kept_samples);
  *summary.mutable_folded() = ToProto(folded);

  const size_t event_column = std::ranges::find(keys, KeyNamed("event")) - keys.begin();
  TableBuilder printed(keys);
  PrintedNames names(rows_, !request_.no_demangle(), printed);
  std::vector<Code> codes(keys.size());
  for (size_t row = 0; row < rows_.size(); ++row) {
    for (size_t k = 0; k < keys.size(); ++k) codes[k] = names.CodeOf(k, rows_.code(row, k));
    Measures measures = rows_.measures(row);
    // Off the watched lines, rows have no keys for filters to match, and so may not add up to the total.
    if (!is_about_lines_) {
      calibration.Adjust(measures);
      measures.missable_accesses = missable_in_rows_;
    }
    Code events = event_column < keys.size() ? std::max<Code>(codes[event_column], 0) : 0;
    do {
      if (events != 0) codes[event_column] = events & -events;
      printed.Add(codes, measures);
      events &= events - 1;
    } while (events != 0);
  }
  if (const Measures rest = calibration.Unassigned(); rest.samples > 0 && !is_about_lines_)
    printed.Add(std::vector<Code>(keys.size(), kFoldedCode), rest);
  return printed;
}

absl::Status Query::Finish(v1::Summary summary, AnswerSink sink) {
  const TableBuilder table = Printed(summary);
  rows_ = TableBuilder(table.keys());  // Whoever prints the answer can use their memory.
  for (const Key* key : table.keys()) summary.add_keys(std::string(key->name));
  *summary.mutable_filters() = request_.filters();
  *summary.mutable_total() = ToProto(total_);
  // Under a filter, `counted` and `not_memory` may be estimates. With `filtered` they still add up to `decoded`.
  v1::Ledger& ledger = *summary.mutable_ledger();
  const uint64_t decoded = ledger.decoded();
  ledger.set_counted(std::min(total_.samples, decoded));
  ledger.set_not_memory(std::min(not_memory_, decoded - ledger.counted()));
  ledger.set_filtered(decoded - ledger.counted() - ledger.not_memory());
  return SendRanked(table, std::move(summary), request_.limit(), sink);
}

Code InternPrinted(absl::string_view value, TableBuilder& table) {
  if (value == kUnknownText) return kUnknownCode;
  return value == kFoldedText ? kFoldedCode : table.Intern(value);
}

absl::Status SendRanked(const TableBuilder& table, v1::Summary summary, uint32_t limit, AnswerSink sink) {
  summary.set_row_count(table.size());
  const std::vector<uint32_t> ranked = Ranked(table, limit);
  v1::Answer part;
  *part.mutable_summary() = std::move(summary);
  size_t bytes = 0;
  int written = 0;  // Each part overwrites the rows of the last, since clearing them would free their measures.
  const auto send = [&](bool last) {
    while (part.rows_size() > written) part.mutable_rows()->RemoveLast();
    bytes = written = 0;
    return sink(part, last);
  };
  for (size_t i = 0; i < ranked.size(); ++i) {
    constexpr size_t kRowsAhead = 8;
    if (i + kRowsAhead < ranked.size()) table.Prefetch(ranked[i + kRowsAhead]);
    if (bytes >= kPartBytes) {
      RETURN_IF_ERROR(send(/*last=*/false));
      part.clear_summary();
    }
    if (written == part.rows_size()) part.add_rows();
    bytes += WriteRow(table, ranked[i], *part.mutable_rows(written++));
  }
  return send(/*last=*/true);
}

}  // namespace memd

// Says in words where an answer comes from, and what it leaves out.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/render/console.h"
#include "proto/memd.pb.h"

namespace memd {

inline constexpr absl::string_view kCeilingNote =
    "A fix can save at most that much, because an access takes some time even when it hits the cache.";

// Whether it is op=watch, which selects watchpoints' hits.
bool IsFilterForWatch(const v1::Filter& filter);

// "this source (page faults) cannot tell mem"
std::string CannotTellKey(const v1::Source& source, absl::string_view key);

// "db-17, Arm SPE, period 4096, 192 of 192 CPUs"
std::string SourceText(const v1::Source& source);
// "db-17, Arm SPE"
std::string BriefSourceText(const v1::Source& source);

// Whether it is a time of day. A recording counts from its machine's boot instead.
bool IsWallTime(const google::protobuf::Timestamp& time);

// "03:10:00 to 03:15:00", or for a file, whose times are not those of any day, "5.000s to 15.000s".
std::string RangeText(const google::protobuf::Timestamp& start, const google::protobuf::Timestamp& end);
// By default a time of day has whole seconds, and a file's time has milliseconds.
std::string TimeText(const google::protobuf::Timestamp& time, std::optional<int> decimals = std::nullopt);

// "1,200 records: 900 counted, 300 not memory accesses; 0 lost"
std::string LedgerText(const v1::Ledger& ledger);

// What became of the timer's samples. Empty if there is nothing to add to the above.
std::string TimerLedgerText(const v1::Ledger& ledger);

// How much of what matches the filters was folded by memd 0.3, in percent.
double FoldedPercent(const v1::Summary& summary);
// Whether the rows are estimates from only some of the samples.
bool IsThinned(const v1::Summary& summary);

// What the rows rest on, unless that is all the samples that match.
std::vector<std::string> BasisLines(const v1::Summary& summary);

// Each thing that makes an answer less than whole: its cause, its share and its remedy.
std::vector<std::string> Warnings(const v1::Source& source, const v1::Ledger& ledger);
void NoteWarnings(const v1::Source& source, const v1::Ledger& ledger, Console& console);

// The lines under an answer of which `shown_rows` rows were printed.
std::vector<std::string> SummaryLines(const v1::Summary& summary, uint64_t shown_rows);

}  // namespace memd

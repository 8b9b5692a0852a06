// Says in words where an answer comes from, and what it leaves out.

#pragma once

#include <string>
#include <vector>

#include "client/render/console.h"
#include "proto/memd.pb.h"

namespace memd {

// "db-17, Arm SPE, period 4096, 192 of 192 CPUs"
std::string SourceText(const v1::Source& source);

// "03:10:00 to 03:15:00", or for a file, whose times are not those of any day, "5.000 s to 15.000 s".
std::string RangeText(const google::protobuf::Timestamp& start, const google::protobuf::Timestamp& end);
std::string TimeText(const google::protobuf::Timestamp& time);

// "1,200 records: 900 counted, 300 not memory accesses; 0 lost"
std::string LedgerText(const v1::Ledger& ledger);

// Each thing that makes an answer less than whole: its cause, its share and its remedy.
std::vector<std::string> Warnings(const v1::Source& source, const v1::Ledger& ledger);
void NoteWarnings(const v1::Source& source, const v1::Ledger& ledger, Console& console);

// The lines under an answer of which `shown_rows` rows were printed.
std::vector<std::string> SummaryLines(const v1::Summary& summary, uint64_t shown_rows);

}  // namespace memd

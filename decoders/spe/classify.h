// Turns an SPE record's operation, events and data source into an Access.

#pragma once

#include <cstdint>

#include "decoders/access.h"

namespace memd::spe {

// Data source codes are implementation defined.
enum class SourceTable : uint8_t { kNone, kNeoverse, kAmpereOne, kHiSilicon };

// What it takes to interpret one CPU's records.
struct Core {
  SourceTable table = SourceTable::kNone;
  // Whether the "data came by snoop" event exists, so that its absence means something.
  bool reports_snoops = false;

  // `event_filter` is the PMU's capability of that name, or 0 if that is not known.
  static Core Of(uint64_t midr, uint64_t event_filter);

  bool ReportsHitm() const { return reports_snoops || table == SourceTable::kHiSilicon; }
  bool operator==(const Core&) const = default;
};

// Takes the fields of a Record, each of which may be kUnknown.
Access Classify(Core core, uint64_t operation, uint64_t events, uint64_t source);

}  // namespace memd::spe

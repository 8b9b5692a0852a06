// Turns an SPE record's operation, events and data source into an Access.

#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "decoders/access.h"

namespace memd::spe {

// Data source codes are implementation defined.
enum class SourceTable : uint8_t { kNone, kNeoverse, kAmpereOne, kHiSilicon };
inline constexpr const char* kSourceTableNames[] = {"none", "neoverse", "ampereone", "hisilicon"};

std::optional<SourceTable> SourceTableNamed(absl::string_view name);

// What it takes to interpret one CPU's records.
struct Core {
  SourceTable table = SourceTable::kNone;
  // Whether the "data came by snoop" event exists, so that its absence means something.
  bool reports_snoops = false;
  // The table is that of a core from which this one derives, or the operator's choice.
  bool assumed = false;

  // `event_filter` is the PMU's capability of that name, or 0 if that is not known. `chosen` is for a core whose table
  // is not known for certain.
  static Core Of(uint64_t midr, uint64_t event_filter, std::optional<SourceTable> chosen = std::nullopt);

  bool ReportsHitm() const { return reports_snoops || table == SourceTable::kHiSilicon; }
  bool operator==(const Core&) const = default;
};

// The fields of a Record that decide its Access, in one word. Each is all ones if the record has no such packet.
struct Facts {
  uint32_t events;
  uint16_t operation;
  uint16_t source;
};

Access Classify(Core core, Facts facts);

}  // namespace memd::spe

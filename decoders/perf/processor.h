// The facts about a processor that change what its samples mean.

#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace memd::perf {

enum class Vendor : uint8_t { kUnknown, kIntel, kAmd, kPower, kArm };

// Zen 4 shares the family of Zen 3. The models up to the given one are the servers of Zen 3.
inline constexpr uint32_t kZen3Family = 0x19, kZen5Family = 0x1A, kLastZen3ServerModel = 0x0F;

struct Processor {
  Vendor vendor = Vendor::kUnknown;
  uint32_t family = 0;  // On POWER the generation: 8, 9, 10 or 11.
  uint32_t model = 0;
  uint64_t midr = 0;

  // From a recording's architecture and CPU id, such as "x86_64" and "GenuineIntel,6,143,8".
  static Processor Parse(absl::string_view architecture, absl::string_view cpu_id);

  // Intel from Sapphire Rapids and Alder Lake on: reports blocked loads, and times the cache access alone.
  bool HasSplitLatency() const;
  // Intel from Meteor Lake and Granite Rapids on. Before them, Linux 6.1 leaves the third weight uninitialized.
  bool HasRetireLatency() const;
  // Not Arm, whose cores differ, and not Zen 3.
  bool ReportsHitm() const;
};

}  // namespace memd::perf

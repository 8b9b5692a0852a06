#include "decoders/perf/processor.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace memd::perf {
namespace {

constexpr uint32_t kIntelCoreFamily = 6;

// perf writes the processor version register as "004e1202", or its halves in decimal as "78,4610".
uint32_t PowerGeneration(const std::vector<absl::string_view>& fields) {
  uint32_t version = 0;
  if (fields.size() == 1 && absl::SimpleHexAtoi(fields[0], &version)) {
    version >>= 16;  // The low half is the revision.
  } else if (!absl::SimpleAtoi(fields[0], &version)) {
    return 0;
  }
  constexpr uint32_t kPower8E = 0x4B, kPower8Nvlink = 0x4C, kPower8 = 0x4D, kPower9 = 0x4E, kPower10 = 0x80;
  switch (version) {
    case kPower8E:
    case kPower8Nvlink:
    case kPower8:
      return 8;
    case kPower9:
      return 9;
    case kPower10:
      return 10;
    default:
      return version > kPower10 ? 11 : 0;
  }
}

}  // namespace

Processor Processor::Parse(absl::string_view architecture, absl::string_view cpu_id) {
  const std::vector<absl::string_view> fields = absl::StrSplit(cpu_id, absl::ByAnyChar(",-"));
  Processor processor;
  if (absl::StartsWith(architecture, "ppc") || absl::StartsWith(architecture, "powerpc")) {
    processor.vendor = Vendor::kPower;
    processor.family = PowerGeneration(fields);
  } else if (architecture == "aarch64" || architecture == "arm64") {
    processor.vendor = Vendor::kArm;
    if (!absl::SimpleHexAtoi(cpu_id, &processor.midr)) processor.midr = 0;
  } else if (fields.size() >= 3 && absl::SimpleAtoi(fields[1], &processor.family) &&
             absl::SimpleAtoi(fields[2], &processor.model)) {
    if (fields[0] == "GenuineIntel") processor.vendor = Vendor::kIntel;
    if (fields[0] == "AuthenticAMD" || fields[0] == "HygonGenuine") processor.vendor = Vendor::kAmd;
  }
  return processor;
}

bool Processor::HasSplitLatency() const {
  constexpr uint32_t kSapphireRapids = 0x8F;
  // Older designs with higher model numbers: Tremont, Ice Lake, and Kaby, Comet and Rocket Lake.
  constexpr uint32_t kOlder[] = {0x96, 0x9C, 0x9D, 0x9E, 0xA5, 0xA6, 0xA7};
  if (vendor != Vendor::kIntel) return false;
  constexpr uint32_t kPentium4Family = 15;  // Any family above it is newer than all of Core.
  return family > kPentium4Family ||
         (family == kIntelCoreFamily && model >= kSapphireRapids && std::ranges::count(kOlder, model) == 0);
}

bool Processor::HasRetireLatency() const {
  // Sapphire and Emerald Rapids, Alder Lake, and Raptor Lake with its successor Bartlett Lake.
  constexpr uint32_t kGoldenCoveModels[] = {0x8F, 0xCF, 0x97, 0x9A, 0xBE, 0xB7, 0xBA, 0xBF, 0xD7};
  return HasSplitLatency() && (family != kIntelCoreFamily || std::ranges::count(kGoldenCoveModels, model) == 0);
}

bool Processor::ReportsHitm() const {
  constexpr uint32_t kFirstZen3ClientModel = 0x20, kLastZen3ClientModel = 0x5F;
  const bool is_zen3 = family == kZen3Family && (model <= kLastZen3ServerModel ||
                                                 (model >= kFirstZen3ClientModel && model <= kLastZen3ClientModel));
  return vendor == Vendor::kIntel || vendor == Vendor::kPower || (vendor == Vendor::kAmd && !is_zen3);
}

}  // namespace memd::perf

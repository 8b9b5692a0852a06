#include "profile/schema/keys.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/check.h"
#include "decoders/access.h"
#include "decoders/hazard.h"
#include "profile/schema/latency_bucket.h"

namespace memd {
namespace {

using enum Key::Kind;
using absl::string_view;

// In the order of the enums in access.h and hazard.h. Stored tables hold these positions, so a list only grows.
constexpr string_view kOps[] = {"other", "branch", "load", "store", "prefetch", "fault", "unknown", "watch"};
constexpr string_view kLevels[] = {"unknown", "L0",  "L1",   "LFB", "L2", "L2-MHB",   "L3",      "L4",      "MSC",
                                   "cache",   "RAM", "PMEM", "CXL", "IO", "uncached", "L1-miss", "L2-miss", "L3-miss"};
constexpr string_view kHops[] = {"unknown", "core", "node", "socket", "board", "local", "remote"};
constexpr string_view kSnoops[] = {"unknown", "hitm", "peer", "fwd", "hit", "miss", "none"};
constexpr string_view kTlbs[] = {"unknown", "hit", "l2-hit", "miss"};
constexpr string_view kLocks[] = {"unknown", "no", "yes"};
constexpr string_view kConcurrency[] = {"unknown", "yes"};
constexpr string_view kBlocks[] = {"unknown", "no", "data", "addr"};
constexpr string_view kFootprints[] = {"unknown", "64B",   "512B",   "4KiB", "32KiB", "256KiB",
                                       "2MiB",    "16MiB", "128MiB", "1GiB", "8GiB"};
static_assert(std::size(kFootprints) == kLargestFootprint + 1);
// clang-format off
constexpr string_view kEventBits[] = {
    "exception", "not-retired", "l1d-access", "l1d-miss", "tlb-access", "tlb-miss", "not-taken", "branch-miss",
    "llc-access", "llc-miss", "remote-access", "alignment", "", "", "", "",
    "transactional", "sve-pred-partial", "sve-pred-empty", "l2d-access", "l2d-miss", "modified", "recently-fetched",
    "snooped", "streaming-sve", "shared-sme"};
constexpr string_view kInstructionTypes[] = {"unknown", "load", "store", "branch", "float", "fixed", "system"};
constexpr string_view kFetchSources[] = {"unknown", "L1", "L2", "L3", "L3-miss"};
constexpr string_view kStages[] = {"unknown", "none", "isu", "lsu", "bru", "fxu", "vsu", "other"};
constexpr string_view kHazardReasons[] = {
    "unknown", "none", "direction-mispredict", "target-mispredict", "source-unavailable", "resource-collision",
    "erat-miss", "lmq-full", "load-hit-store", "mispredict", "derat-miss", "lmq-full-derat-miss",
    "load-hit-store-derat-miss", "mispredict-derat-miss"};
constexpr string_view kStallReasons[] = {
    "unknown", "none", "not-next-to-complete", "dcache-miss", "load-finish", "store-forward", "store", "multi-cycle",
    "finish-mispredict", "fixed-cycle"};
// clang-format on
constexpr string_view kNoEvents = "none";

constexpr BitField kWord{0, 64}, k32Bits{0, 32}, k16Bits{0, 16}, kId{0, location::kObject.bits};

// clang-format off
constexpr Key kKeys[] = {
    {"op", kChoice, Column::kAccess, Access::kOp, "The kind of operation", kOps},
    {"mem", kChoice, Column::kAccess, Access::kLevel, "The level that served it, or the last that it missed", kLevels},
    {"hops", kChoice, Column::kAccess, Access::kHops, "How far away that level is", kHops},
    {"snoop", kChoice, Column::kAccess, Access::kSnoop, "What other caches answered", kSnoops},
    {"tlb", kChoice, Column::kAccess, Access::kTlb, "The data TLB's result", kTlbs},
    {"locked", kChoice, Column::kAccess, Access::kLocked, "Whether the access was locked", kLocks},
    {"blocked", kChoice, Column::kAccess, Access::kBlocked, "Whether an earlier store blocked the load", kBlocks},
    {"footprint", kChoice, Column::kAccess, Access::kFootprint, "Timer: the instruction ranges over up to this much data", kFootprints},
    {"concurrent", kChoice, Column::kAccess, Access::kConcurrent, "Timer: another thread was on the same line at the time", kConcurrency},
    {"event", kEvents, Column::kAccess, Access::kEvents, "What SPE or IBS saw happen; rows overlap", kEventBits},
    {"events", kEvents, Column::kAccess, Access::kEvents, "The same, as one row for each set of them", kEventBits},
    {"latency", kLatencyRange, Column::kLatencyBucket, {0, 10}, "Latency in cycles, as a histogram bucket"},

    {"inst_type", kChoice, Column::kHazard, Hazard::kType, "POWER: the type of instruction", kInstructionTypes},
    {"icache", kChoice, Column::kHazard, Hazard::kFetch, "POWER: where it was fetched from", kFetchSources},
    {"hazard_stage", kChoice, Column::kHazard, Hazard::kHazardStage, "POWER: the unit that rejected it", kStages},
    {"hazard_reason", kChoice, Column::kHazard, Hazard::kHazardReason, "POWER: why", kHazardReasons},
    {"stall_stage", kChoice, Column::kHazard, Hazard::kStallStage, "POWER: the unit that it waited in last", kStages},
    {"stall_reason", kChoice, Column::kHazard, Hazard::kStallReason, "POWER: what for", kStallReasons},

    {"host", kHost, Column::kWorkload, kId, "The host's name; or its target, if it has none or shares it"},
    {"workload", kObjectName, Column::kWorkload, kId, "The pod's controller, the container or the systemd unit; else the command"},
    {"cgroup", kObjectName, Column::kCgroup, kId, "The path of the process's cgroup"},
    {"pod", kPod, Column::kCgroup, kId, "The Kubernetes pod, as namespace/name"},
    {"container", kContainer, Column::kCgroup, kId, "The container's name, or else its short id"},
    {"comm", kObjectName, Column::kComm, kId, "The thread's name"},
    {"pid", kNumber, Column::kPid, k32Bits, "The process id"},
    {"tid", kNumber, Column::kTid, k32Bits, "The thread id"},
    {"cpu", kNumber, Column::kCpu, k16Bits, "The CPU"},
    {"cpu_node", kNumber, Column::kCpuNode, k16Bits, "The CPU's NUMA node"},

    {"dso", kObjectName, Column::kCode, location::kObject, "The binary that holds the instruction"},
    {"symbol", kSymbol, Column::kCode, kWord, "The function"},
    {"code", kLocation, Column::kCode, kWord, "The instruction, as its binary and file offset"},
    {"binary", kBinary, Column::kCode, location::kObject, "That binary, as PATH@BUILD-ID"},
    {"srcline", kDebugInfo, Column::kCode, kWord, "The instruction's source file and line"},
    {"inlined", kDebugInfo, Column::kCode, kWord, "The functions that were inlined there, innermost first"},
    {"caller", kSymbol, Column::kCaller, kWord, "The function that called it"},
    {"stack", kStack, Column::kStack, kWord, "The functions from the outermost to the sampled one, joined by ;"},
    {"symbol_to", kSymbol, Column::kTargetCode, kWord, "The function that a branch goes to"},

    {"dso_daddr", kObjectName, Column::kData, location::kObject, "The mapping that holds the data"},
    {"symbol_daddr", kSymbol, Column::kData, kWord, "The global variable"},
    {"data_kind", kMemoryKind, Column::kData, location::kObject, "heap, stack, anon, shm, file or kernel"},
    {"data", kLocation, Column::kData, kWord, "The data's mapping, and within a binary its offset"},
    {"binary_daddr", kBinary, Column::kData, location::kObject, "That binary, as PATH@BUILD-ID"},
    {"type", kDebugInfo, Column::kData, kWord, "The global variable's type, or that of the object that the instruction accesses"},
    {"field", kDebugInfo, Column::kData, kWord, "The member, as in g_stats.slots[].hits or Order.price"},
    {"access_size", kNumber, Column::kAccessBytes, k16Bits, "Timer: the size of the access in bytes"},
    {"data_page_size", kNumber, Column::kPageSize, kWord, "The size of the data's page in bytes"},
    {"data_node", kNumber, Column::kDataNode, k16Bits, "The NUMA node of the physical address"},
    {"mapping_size", kNumber, Column::kMappingSize, kWord, "The mapping's size in bytes, rounded up to a power of two"},
    {"hot_range", kNumber, Column::kHotRange, k32Bits, "For a TLB miss or a timer sample, a hash of its 2 MiB range"},
    {"line", kNumber, Column::kLine, kWord, "A number for a contended 128-byte line; for others, detail is unknown"},
    {"line_offset", kNumber, Column::kLineOffset, {0, 8}, "The offset within that line"},
    {"line_place", kLocation, Column::kLinePlace, kWord, "For such a line, the data's mapping and offset"},

    {"time", kTime, Column::kTime, kWord, "When, in seconds"},
    {"period", kNumber, Column::kPeriod, kWord, "The number of events that the sample stands for"},
    {"ip", kAddress, Column::kIp, kWord, "The instruction's address"},
    {"addr_to", kAddress, Column::kTarget, kWord, "The address that a branch goes to"},
    {"daddr", kAddress, Column::kAddress, kWord, "The data's address"},
    {"phys_daddr", kAddress, Column::kPhysical, kWord, "The data's physical address"},
    {"dcacheline", kAddress, Column::kAddress, {6, 58}, "The address of the data's 64-byte line"},
    {"local_weight", kNumber, Column::kLatency, kWord, "Latency in cycles"},
    {"issue_latency", kNumber, Column::kIssueLatency, k32Bits, "Cycles spent waiting to issue"},
    {"translation_latency", kNumber, Column::kTranslationLatency, k32Bits, "Cycles spent translating the address"},
    {"retire_latency", kNumber, Column::kRetireLatency, k32Bits, "Cycles spent waiting to retire"},
    {"data_src", kAddress, Column::kRawSource, kWord, "The raw data source: perf_mem_data_src, or SPE's code"},
};
// clang-format on
static_assert(std::size(kKeys) <= KeySet::kCapacity);

constexpr uint64_t kNanosPerSecond = 1'000'000'000;

size_t EditDistance(string_view a, string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char from : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replace = diagonal + (from == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

void PrintEvents(uint64_t events, std::string& out) {
  if (events == 0) absl::StrAppend(&out, kNoEvents);
  for (uint64_t rest = events; rest != 0; rest &= rest - 1) {
    absl::StrAppend(&out, rest == events ? "" : "+", kEventBits[std::countr_zero(rest)]);
  }
}

void PrintLatencyRange(uint64_t bucket, std::string& out) {
  const uint64_t first = LatencyBucketStart(bucket);
  const uint64_t last = LatencyBucketStart(bucket + 1) - 1;
  absl::StrAppend(&out, first);
  if (last != first) absl::StrAppend(&out, "-", last);
}

// Writes 16 bytes, of which the digits are the first, so that their number takes no branch.
char* PrintHex(uint64_t value, char* out) {
  const int digits = (static_cast<int>(std::bit_width(value | 1)) + 3) / 4;
  value <<= 4 * (16 - digits);
  for (const int half : {0, 1}) {
    uint64_t word = static_cast<uint32_t>(value >> (32 - 32 * half));
    word = (word >> 16 | word << 32) & 0x0000FFFF0000FFFF;
    word = (word >> 8 | word << 16) & 0x00FF00FF00FF00FF;
    word = (word >> 4 | word << 8) & 0x0F0F0F0F0F0F0F0F;
    constexpr uint64_t kEach = 0x0101010101010101;
    word += '0' * kEach + (((word + 6 * kEach) >> 4) & kEach) * ('a' - '0' - 10);
    std::memcpy(out + 8 * half, &word, 8);
  }
  return out + digits;
}

std::optional<uint64_t> ParseNumber(string_view text, bool hex) {
  uint64_t number = 0;
  const bool parsed = hex ? absl::SimpleHexAtoi(text, &number) : absl::SimpleAtoi(text, &number);
  return parsed ? std::optional(number) : std::nullopt;
}

}  // namespace

Code Key::MaxCode() const {
  if (kind == kChoice) return std::ssize(values) - 1;
  if (kind == kEvents) return static_cast<Code>(LowBits(static_cast<int>(values.size())));
  return static_cast<Code>(kind == kLatencyRange ? LatencyBucket(kUnknown) : LowBits(std::min(field.bits, 63)));
}

void Key::Print(Code code, std::string& out) const {
  if (code < 0 || !is_class()) {
    std::array<char, kMaxNumberChars> text;
    out.append(text.data(), PrintNumber(code, text.data()));
  } else if (kind == kChoice) {
    absl::StrAppend(&out, values[code]);
  } else {
    kind == kEvents ? PrintEvents(code, out) : PrintLatencyRange(code, out);
  }
}

char* Key::PrintNumber(Code code, char* out) const {
  const auto value = static_cast<uint64_t>(code);
  char* const end = out + kMaxNumberChars;
  if (code == kUnknownCode) return static_cast<char*>(mempcpy(out, kUnknownText.data(), kUnknownText.size()));
  if (kind == kAddress) return PrintHex(value, std::copy_n("0x", 2, out));
  if (code == kFoldedCode) return static_cast<char*>(mempcpy(out, kFoldedText.data(), kFoldedText.size()));
  if (kind != kTime) return std::to_chars(out, end, value).ptr;
  // A 1 in front keeps the zeros, and then makes way for the point.
  char* const point = std::to_chars(out, end, value / kNanosPerSecond).ptr;
  out = std::to_chars(point, end, static_cast<uint32_t>(kNanosPerSecond + value % kNanosPerSecond)).ptr;
  *point = '.';
  return out;
}

absl::StatusOr<Code> Key::Parse(string_view text) const {
  const auto is = [text](string_view value) { return !value.empty() && absl::EqualsIgnoreCase(text, value); };
  if (const auto listed = std::ranges::find_if(values, is); listed != values.end()) {
    const auto index = static_cast<int>(listed - values.begin());
    return kind == kEvents ? static_cast<Code>(Bit(index)) : index;
  }
  if (kind != kChoice && is(kUnknownText)) return kUnknownCode;
  if (kind == kEvents && is(kNoEvents)) return 0;
  if (!values.empty()) {
    std::vector<string_view> names(values.begin(), values.end());
    std::erase(names, "");
    return absl::InvalidArgumentError(
        absl::StrCat(name, " is never '", text, "'; use one of ", absl::StrJoin(names, ", ")));
  }
  if (kind == kTime) return absl::InvalidArgumentError("time cannot be a filter; use --since and --until");
  if (kind == kNumber && is(kFoldedText)) return kFoldedCode;

  const std::optional<uint64_t> number =
      ParseNumber(kind == kLatencyRange ? text.substr(0, text.find('-')) : text, kind == kAddress);
  if (!number) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " takes a ", kind == kAddress ? "hexadecimal " : "", "number, not '", text, "'"));
  }
  return static_cast<Code>(kind == kLatencyRange ? LatencyBucket(*number) : *number & ~LowBits(field.shift));
}

std::span<const Key> AllKeys() { return kKeys; }

absl::StatusOr<const Key*> FindKey(string_view name) {
  const std::string wanted = absl::AsciiStrToLower(absl::StripAsciiWhitespace(name).substr(0, 64));
  if (const Key* key = KeyOrNull(wanted)) return key;
  const auto distance = [&](const Key& key) { return EditDistance(wanted, key.name); };
  const Key* nearest = std::ranges::min_element(kKeys, {}, distance);
  const bool close = distance(*nearest) <= nearest->name.size() / 2;
  return absl::InvalidArgumentError(absl::StrCat("there is no key '", wanted, "'; ",
                                                 close ? absl::StrCat("did you mean '", nearest->name, "'? ") : "",
                                                 "`memctl keys` lists them"));
}

const Key* KeyOrNull(string_view name) {
  static const auto& by_name = *new absl::flat_hash_map<string_view, const Key*>([] {
    absl::flat_hash_map<string_view, const Key*> keys;
    for (const Key& key : kKeys) keys[key.name] = &key;
    return keys;
  }());
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

const Key* KeyNamed(string_view name) {
  const Key* key = KeyOrNull(name);
  CHECK(key != nullptr);
  return key;
}

KeyList Keys(string_view names) {
  KeyList keys;
  for (const string_view name : absl::StrSplit(names, ',', absl::SkipEmpty())) keys.push_back(KeyNamed(name));
  return keys;
}

KeyList InputsOf(const Key* key) {
  return Keys(key->column == Column::kCode ? "code,binary" : "data,binary_daddr,code,binary,op");
}

bool Contains(const KeyList& keys, const Key* key) { return std::ranges::count(keys, key) > 0; }

std::string JoinNames(const KeyList& keys, string_view separator) {
  return absl::StrJoin(keys, separator, [](std::string* out, const Key* key) { absl::StrAppend(out, key->name); });
}

KeyList KeySet::List() const {
  KeyList keys;
  for (const Key& key : kKeys) {
    if (Has(&key)) keys.push_back(&key);
  }
  return keys;
}

}  // namespace memd

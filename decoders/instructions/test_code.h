// For tests: resolves samples in a function that is given as hex digits.

#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "decoders/instructions/planner.h"

namespace memd::instructions {

inline std::vector<uint8_t> FromHex(absl::string_view hex) {
  const std::string bytes = absl::HexStringToBytes(absl::StrReplaceAll(hex, {{" ", ""}, {"^", ""}}));
  return {bytes.begin(), bytes.end()};
}

// Such as "locked load 8 0x1000 at -4": the op, the size, the address, and the distance from `ip` to the instruction.
inline std::string Describe(const ResolvedSample& sample, uint64_t ip) {
  constexpr const char* kOps[] = {"other", "branch", "load", "store", "prefetch", "fault", "unknown"};
  std::string text = absl::StrCat(sample.locked == Locked::kYes ? "locked " : "", kOps[static_cast<int>(sample.op)]);
  if (IsMemory(sample.op) && sample.op != Op::kUnknown) {
    absl::StrAppend(&text, " ", sample.access_bytes, " ",
                    sample.address == kUnknown ? "?" : absl::StrCat("0x", absl::Hex(sample.address)));
  }
  if (sample.ip != ip) absl::StrAppend(&text, " at ", static_cast<int64_t>(sample.ip - ip));
  return text;
}

// In `hex`, a ^ marks the sample's instruction pointer. Without one it is at the start.
class TestCode {
 public:
  static constexpr uint64_t kAddress = 0x400000, kThreadPointer = 0x7000;
  // By the numbers of MachineState. The others are 0.
  using Registers = std::map<int, uint64_t>;

  explicit TestCode(Architecture architecture) : set_(OpenInstructionSet(architecture).value()) {}

  InstructionSet& set() { return *set_; }
  // What lies at `address`, outside the function.
  void SetData(uint64_t address, absl::string_view hex) { data_[address] = FromHex(hex); }

  std::string At(absl::string_view hex, const Registers& registers = {}) {
    return Resolve(hex, registers, SamplePosition::kAt, {});
  }
  std::string After(absl::string_view hex, const Registers& registers = {}) {
    return Resolve(hex, registers, SamplePosition::kAfter, {});
  }
  // For a watchpoint on 8 bytes.
  std::string Hit(SamplePosition position, absl::string_view hex, uint64_t watched, const Registers& registers) {
    return Resolve(hex, registers, position, watched);
  }

 private:
  std::string Resolve(absl::string_view hex, const Registers& registers, SamplePosition position,
                      std::optional<uint64_t> watched) {
    const size_t mark = hex.find('^');
    const auto offset = static_cast<uint32_t>(mark == hex.npos ? 0 : FromHex(hex.substr(0, mark)).size());
    const CodeRegion region =
        CodeRegion::OfFunction(*set_, FromHex(hex), kAddress, [&](uint64_t address, std::span<uint8_t> bytes) {
          const std::vector<uint8_t>& data = data_[address];
          std::ranges::copy(data, bytes.begin());
          return data.size();
        });
    std::vector<uint64_t> words(kRegisterCount);
    for (const auto& [reg, value] : registers) {
      const SampledAt at = set_->Locate(reg).value();
      words[at.index] |= value << at.bit;
    }
    const auto thread_pointer = [] { return std::optional(kThreadPointer); };
    const SampleContext context{words, thread_pointer};
    const AccessPlan plan = PlanAccess(*set_, region, offset, position);
    ResolvedSample sample{.ip = kAddress + offset};
    if (!watched) {
      plan.ResolveTimerSample(context, sample);
    } else if (!plan.ResolveWatchpointHit(context, *watched, sizeof(uint64_t), sample)) {
      return "no match";
    }
    return Describe(sample, kAddress + offset);
  }

  const std::unique_ptr<InstructionSet> set_;
  std::map<uint64_t, std::vector<uint8_t>> data_;
};

}  // namespace memd::instructions

// All that is known of one instruction pointer before a sample comes: which instructions the sample may stand for, how
// its registers tell them apart, and how they give the address.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "decoders/instructions/instruction_set.h"
#include "decoders/instructions/program.h"
#include "decoders/resolved_sample.h"

namespace memd::instructions {

struct PlannedAccess {
  AccessKind kind = {.op = Op::kOther};
  Slot address = kNoSlot;
  Slot is_exact = kNoSlot;  // If there is one, the address holds only when it is true.
};

// One way in which the thread may have come to the sample.
struct Candidate {
  enum class Role : uint8_t {
    kPlain,
    kUnseen,    // A call, a return or a jump that is not in sight. `distance` is 0.
    kFused,     // The access is that of a comparison, and the thread has also passed the branch after it.
    kUnderWay,  // A `rep` instruction at the sample itself. While it has elements left, it excludes all others.
  };

  Role role = Role::kPlain;
  Op op = Op::kUnknown;
  Slot is_possible = kNoSlot;  // If there is none, nothing rules it out.
  int32_t distance = 0;        // From the sample to the instruction.
  PlannedAccess first = {};
  PlannedAccess second = {};
  // For a load that overwrote its own address: the address that it loads next, or that its copy in an unrolled loop
  // does, and the distance to that instruction.
  PlannedAccess next = {};
  int32_t next_distance = 0;

  bool HasLostAddress() const { return IsMemory(first.kind.op) && first.address == kNoSlot; }
};

struct SampleContext {
  std::span<const uint64_t> registers;  // As SampledRegisterMask() lays them out.
  absl::FunctionRef<std::optional<uint64_t>()> thread_pointer;
};

// With no candidates, nothing is known.
struct AccessPlan {
  // These do what their namesakes in AccessResolver do.
  void ResolveTimerSample(const SampleContext& context, ResolvedSample& sample) const;
  bool ResolveWatchpointHit(const SampleContext& context, uint64_t watched, uint32_t watched_bytes,
                            ResolvedSample& sample) const;

  // Whether an access has lost its address, which more of the code might give.
  bool HasLostAddress() const;
  size_t bytes() const { return program.bytes() + candidates.capacity() * sizeof(Candidate); }

  Program program;
  std::vector<Candidate> candidates;
  uint64_t address_mask = ~uint64_t{0};
};

}  // namespace memd::instructions

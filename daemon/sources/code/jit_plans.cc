#include "daemon/sources/code/jit_plans.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "decoders/instructions/code_region.h"
#include "decoders/instructions/planner.h"

namespace memd {
namespace {

using instructions::AccessPlan;
using instructions::CodeRegion;

constexpr size_t kPlanCacheBytes = 1 << 20, kWindowCacheBytes = 512 << 10;
constexpr uint64_t kWindowBytes = 4096;
static_assert(kWindowBytes + uint64_t{2} * CodeRegion::kFarReach <= ProcessCode::kMaxReadBytes);
// On each side of an instruction. Other code in its place differs within these, while most patches of calls lie
// outside.
constexpr uint64_t kNearBytes = 64;
constexpr uint64_t kNoCode = 0;  // In place of a hash.
// Windows overlap, so that one of them has all that is near an instruction.
constexpr uint64_t kWindowStep = kWindowBytes - 2 * kNearBytes;

}  // namespace

JitPlans::JitPlans(instructions::InstructionSet& set, ProcessCode& code, WorkBudget& budget)
    : set_(set), code_(code), budget_(budget), plans_(kPlanCacheBytes), windows_(kWindowCacheBytes) {}

const AccessPlan* JitPlans::Find(uint64_t process, const CodeMapping& mapping, const ResolvedSample& sample,
                                 SamplePosition position) {
  const std::tuple key(process, sample.ip, position);
  Planned* known = plans_.Find(key);
  if (known != nullptr && sample.time_ns < known->read_at_ns + kFreshNs) return &known->plan;
  if (budget_.IsSpent()) return nullptr;
  if (known != nullptr) {
    const Window& window = WindowAt(process, mapping, sample, std::nullopt);
    if (window.Hash(sample.ip) == known->code_hash) {
      known->read_at_ns = window.read_at_ns;
      return &known->plan;
    }
  }

  // The code may be newer than any window.
  Window window = Read(mapping, sample, sample.ip - CodeRegion::kReach, uint64_t{2} * CodeRegion::kReach);
  const uint64_t hash = window.Hash(sample.ip);
  const auto offset = static_cast<uint32_t>(sample.ip - window.start);
  budget_.Spend(std::ssize(window.code));
  CodeRegion region = CodeRegion::Around(set_, std::move(window.code), offset);
  if (hash != kNoCode) region.AddJumpsTo(*WindowAt(process, mapping, sample, hash).far_jumps, window.start);
  AccessPlan plan = PlanAccess(set_, region, offset, position);
  budget_.SpendOnPlan(plan.candidates.size());
  const size_t bytes = plan.bytes();
  return &plans_.Put(key, {std::move(plan), hash, sample.time_ns}, bytes).plan;
}

uint64_t JitPlans::Window::Hash(uint64_t ip) const {
  const uint64_t offset = ip - start, before = std::min(offset, kNearBytes);
  if (offset >= code.size()) return kNoCode;
  return absl::Hash<absl::Span<const uint8_t>>()(
      absl::MakeConstSpan(code).subspan(offset - before, before + kNearBytes));
}

JitPlans::Window JitPlans::Read(const CodeMapping& mapping, const ResolvedSample& sample, uint64_t start,
                                uint64_t bytes) {
  budget_.Spend(WorkBudget::kLargeStep);
  const uint64_t end = std::min(start + bytes, mapping.end);
  // A start below address 0 has wrapped around.
  Window window{start > start + bytes ? mapping.start : std::max(start, mapping.start), {}, sample.time_ns};
  if (window.start >= end) return window;
  window.code.resize(end - window.start);
  if (!code_.Read(sample.pid, window.start, window.code)) window.code.clear();
  return window;
}

const JitPlans::Window& JitPlans::WindowAt(uint64_t process, const CodeMapping& mapping, const ResolvedSample& sample,
                                           std::optional<uint64_t> hash) {
  const std::pair key(process, sample.ip - (sample.ip - mapping.start) % kWindowStep);
  Window* known = windows_.Find(key);
  if (known != nullptr &&
      (hash ? known->far_jumps && known->Hash(sample.ip) == *hash : sample.time_ns < known->read_at_ns + kFreshNs)) {
    return *known;
  }
  Window window = Read(mapping, sample, key.second - kNearBytes, kWindowBytes);
  if (known != nullptr && known->code == window.code) window.far_jumps = std::move(known->far_jumps);
  if (hash && !window.far_jumps) window.far_jumps = FindFarJumps(mapping, sample, window);
  const size_t bytes = window.code.capacity() + (window.far_jumps ? window.far_jumps->size() * sizeof(uint64_t) : 0);
  return windows_.Put(key, std::move(window), bytes);
}

std::vector<uint64_t> JitPlans::FindFarJumps(const CodeMapping& mapping, const ResolvedSample& sample,
                                             const Window& window) {
  const uint64_t start = window.start - std::min<uint64_t>(window.start - mapping.start, CodeRegion::kFarReach);
  const uint64_t end = window.start + window.code.size();
  const std::vector<uint8_t> code = Read(mapping, sample, start, end + CodeRegion::kFarReach - start).code;
  budget_.Spend(std::ssize(code));
  return instructions::FindFarJumps(set_, code, start, window.start - kNearBytes, end);
}

}  // namespace memd

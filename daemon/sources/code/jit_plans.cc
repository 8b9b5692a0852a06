#include "daemon/sources/code/jit_plans.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "decoders/instructions/code_region.h"
#include "decoders/instructions/planner.h"

namespace memd {
namespace {

using instructions::AccessPlan;
using instructions::CodeRegion;

constexpr size_t kPlanCacheBytes = 1 << 20;
static_assert(2 * CodeRegion::kReach <= ProcessCode::kMaxReadBytes);

}  // namespace

JitPlans::JitPlans(instructions::InstructionSet& set, ProcessCode& code, WorkBudget& budget)
    : set_(set), code_(code), budget_(budget), plans_(kPlanCacheBytes) {}

const AccessPlan* JitPlans::Find(uint64_t process, const CodeMapping& mapping, const ResolvedSample& sample,
                                 SamplePosition position) {
  const std::tuple key(process, sample.ip, position);
  Planned* known = plans_.Find(key);
  // Samples of different CPUs come in any order.
  if (known != nullptr && sample.time_ns < known->read_at_ns + kFreshNs) return &known->plan;
  if (budget_.IsSpent()) return nullptr;

  budget_.Spend(WorkBudget::kLargeStep);
  const auto before = static_cast<uint32_t>(std::min<uint64_t>(sample.ip - mapping.start, CodeRegion::kReach));
  std::vector<uint8_t> code(before + std::min<uint64_t>(mapping.end - sample.ip, CodeRegion::kReach));
  if (!code_.Read(sample.pid, sample.ip - before, code)) code.clear();
  const uint64_t hash = absl::Hash<std::vector<uint8_t>>()(code);
  if (known != nullptr && known->code_hash == hash) {
    known->read_at_ns = sample.time_ns;
    return &known->plan;
  }
  budget_.Spend(std::ssize(code));
  AccessPlan plan = PlanAccess(set_, CodeRegion::Around(set_, std::move(code), before), before, position);
  const size_t bytes = plan.bytes();
  return &plans_.Put(key, {std::move(plan), hash, sample.time_ns}, bytes).plan;
}

}  // namespace memd

#include "decoders/instructions/access_plan.h"

#include <algorithm>

#include "base/bits.h"

namespace memd::instructions {
namespace {

using Role = Candidate::Role;

// A plan's program, run on one sample.
class Evaluation {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): Run() fills the results that are read.
  Evaluation(const AccessPlan& plan, const SampleContext& context, uint64_t ip)
      : context_(context), address_mask_(plan.address_mask) {
    plan.program.Run(context.registers, ip, results_);
  }

  bool Holds(Slot condition) const { return condition == kNoSlot || results_[condition] != 0; }

  uint64_t AddressOf(const PlannedAccess& access) const {
    if (access.address == kNoSlot || !Holds(access.is_exact)) return kUnknown;
    if (!access.kind.is_thread_relative) return results_[access.address] & address_mask_;
    const std::optional<uint64_t> thread_pointer = context_.thread_pointer();
    return thread_pointer ? *thread_pointer + results_[access.address] : kUnknown;
  }

 private:
  const SampleContext& context_;
  const uint64_t address_mask_;
  Program::Results results_;
};

void Report(const AccessKind& kind, uint64_t address, int32_t distance, ResolvedSample& sample) {
  sample.ip += distance;
  sample.op = kind.op;
  sample.address = address;
  sample.access_bytes = kind.is_masked ? 0 : kind.bytes;
  sample.locked = kind.is_locked ? Locked::kYes : Locked::kNo;
}

void ReportCandidate(const Candidate& candidate, const Evaluation& evaluation, ResolvedSample& sample) {
  if (!IsMemory(candidate.first.kind.op)) {
    sample.op = candidate.op;
    sample.ip += candidate.distance;
    return;
  }
  // `rep movs` waits for its source and for its destination, so each gets half of the samples.
  const bool takes_second = candidate.second.kind.is_repeated && (sample.time_ns * kHashMultiplier) >> 63 != 0;
  const PlannedAccess& access = takes_second ? candidate.second : candidate.first;
  const uint64_t address = evaluation.AddressOf(access);
  const uint64_t next = address == kUnknown ? evaluation.AddressOf(candidate.next) : kUnknown;
  if (next != kUnknown) return Report(candidate.next.kind, next, candidate.next_distance, sample);
  Report(access.kind, address, candidate.distance, sample);
}

// Whether an access at `address` may be the one that a watchpoint caught.
bool Touches(const AccessKind& kind, uint64_t address, uint64_t watched, uint32_t watched_bytes) {
  if (kind.is_repeated) {
    // It moves whole cache lines, and the processor reports a hit only after a group of them.
    constexpr uint64_t kMaxDelayBytes = 4096;
    return address - watched + kMaxDelayBytes < 2 * kMaxDelayBytes;
  }
  constexpr uint64_t kMaxVectorBytes = 256;  // Of SVE, whose sizes are unknown.
  return watched - address < (kind.bytes == 0 ? kMaxVectorBytes : kind.bytes) || address - watched < watched_bytes;
}

}  // namespace

bool AccessPlan::HasLostAddress() const {
  return std::ranges::any_of(candidates, [](const Candidate& it) { return it.HasLostAddress(); });
}

void AccessPlan::ResolveTimerSample(const SampleContext& context, ResolvedSample& sample) const {
  const Evaluation evaluation(*this, context, sample.ip);
  const Candidate* last = nullptr;
  int possible = 0;
  bool may_be_memory = false, are_all_branches = true;
  for (const Candidate& candidate : candidates) {
    if (!evaluation.Holds(candidate.is_possible)) continue;
    if (candidate.role == Role::kUnderWay) return ReportCandidate(candidate, evaluation, sample);
    last = &candidate;
    ++possible;
    may_be_memory |= IsMemory(candidate.op);
    are_all_branches &= candidate.op == Op::kBranch;
  }
  if (possible == 1) return ReportCandidate(*last, evaluation, sample);
  if (possible == 0 || may_be_memory) {
    sample.op = Op::kUnknown;
  } else {
    sample.op = are_all_branches ? Op::kBranch : Op::kOther;
  }
}

bool AccessPlan::ResolveWatchpointHit(const SampleContext& context, uint64_t watched, uint32_t watched_bytes,
                                      ResolvedSample& sample) const {
  const Evaluation evaluation(*this, context, sample.ip);
  // The hit proves that the instruction accessed memory. So one whose address is lost is it, if no other can be.
  const Candidate* unconfirmed = nullptr;
  int others = 0;
  for (const Candidate& candidate : candidates) {
    if (!evaluation.Holds(candidate.is_possible)) continue;
    // The second comes first, since it is the store where there are two.
    for (const PlannedAccess* access : {&candidate.second, &candidate.first}) {
      if (access->kind.op != Op::kLoad && access->kind.op != Op::kStore) continue;
      const uint64_t address = evaluation.AddressOf(*access);
      if (address != kUnknown && Touches(access->kind, address, watched, watched_bytes)) {
        Report(access->kind, access->kind.is_repeated ? watched : address, candidate.distance, sample);
        return true;
      }
      if (address != kUnknown || candidate.role == Role::kFused) continue;
      others += unconfirmed != nullptr || access != &candidate.first;
      unconfirmed = &candidate;
    }
    others += candidate.op == Op::kUnknown;
  }
  if (unconfirmed == nullptr || others > 0) return false;
  Report(unconfirmed->first.kind, kUnknown, unconfirmed->distance, sample);
  return true;
}

}  // namespace memd::instructions

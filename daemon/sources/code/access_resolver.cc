#include "daemon/sources/code/access_resolver.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "daemon/sources/code/bounded_cache.h"
#include "daemon/sources/code/file_plans.h"
#include "daemon/sources/code/jit_plans.h"
#include "daemon/sources/code/work_budget.h"
#include "decoders/instructions/planner.h"
#include "decoders/stacks/unwinder.h"

namespace memd {
namespace {

using instructions::AccessPlan;

constexpr size_t kProcessCacheBytes = 1 << 20, kThreadCacheBytes = 256 << 10;
// Large programs map a few hundred libraries, and some JIT compilers a mapping for each piece of code.
constexpr size_t kMaxMappings = 4096;
// Plans use none beyond this many of perf's registers.
constexpr int kPlannedRegisters = 33;
// How long it takes until a question that had no answer is asked again.
constexpr uint64_t kRetryNs = 100'000'000;
// A thread pointer changes only when a tid is used again, which ForgetThread() reports unless that record was lost.
constexpr uint64_t kThreadPointerFreshNs = 1'000'000'000;

class CachingResolver : public AccessResolver {
 public:
  CachingResolver(std::unique_ptr<instructions::InstructionSet> set, ProcessCode& code, SamplePosition position,
                  Architecture architecture)
      : set_(std::move(set)),
        code_(code),
        timer_position_(position == SamplePosition::kAfter ? position : SamplePosition::kAt),
        // arm64 stops before the access. x86 traps after it, and on POWER the kernel steps over it first.
        watchpoint_position_(architecture == Architecture::kArm64 ? SamplePosition::kAt : SamplePosition::kAfter),
        register_count_(std::popcount(SampledRegisterMask(architecture) & LowBits(kPlannedRegisters))) {}

  void ResolveTimerSample(const UserRegisters& registers, ResolvedSample& sample) override {
    sample.op = Op::kUnknown;
    if (const AccessPlan* plan = FindPlan(registers, sample, timer_position_)) {
      plan->ResolveTimerSample({registers.values, [&] { return ThreadPointer(sample); }}, sample);
    }
  }

  bool ResolveWatchpointHit(const UserRegisters& registers, uint64_t watched, uint32_t watched_bytes,
                            ResolvedSample& sample) override {
    const AccessPlan* plan = FindPlan(registers, sample, watchpoint_position_);
    return plan != nullptr && plan->ResolveWatchpointHit({registers.values, [&] { return ThreadPointer(sample); }},
                                                         watched, watched_bytes, sample);
  }

  StackEnd FindCallers(const RawStack& stack, const ResolvedSample& sample, std::vector<uint64_t>& callers) override {
    budget_.OnSample();
    Process* const process = FindProcess(sample);
    if (process == nullptr) return StackEnd::kCut;
    const auto find_rule = [&](uint64_t address) { return FindRule(sample.pid, *process, address); };
    return stacks::Unwind(stack, /*from_kernel=*/sample.mode == Mode::kKernel, find_rule, callers);
  }

  void OnCodeMapped(uint32_t pid) override {
    if (Process* process = processes_.Find(pid)) process->is_stale = true;
  }
  void ForgetProcess(uint32_t pid) override { processes_.Erase(pid); }
  void ForgetThread(uint32_t /*pid*/, uint32_t tid) override { threads_.Erase(tid); }

 private:
  struct Mapping : CodeMapping {
    bool is_identified = false;
    std::optional<FilePlans::FileId> file = {};

    // The code in a writable mapping may differ from that in its file.
    bool is_generated() const { return inode == 0 || is_writable || is_shared_memory; }
  };
  struct Process {
    uint64_t id = 0;  // No two address spaces have the same.
    uint64_t listed_at_ns = 0;
    bool is_stale = false;
    std::vector<Mapping> mappings = {};  // By start.

    Mapping* Find(uint64_t address) {
      const auto after = std::ranges::upper_bound(mappings, address, {}, &Mapping::start);
      return after != mappings.begin() && address < after[-1].end ? &after[-1] : nullptr;
    }
  };
  struct Thread {
    uint64_t process = 0;
    uint64_t fresh_until_ns = 0;
    std::optional<uint64_t> pointer;
  };

  // Null if its mappings are out of date, and the budget is spent.
  Process* FindProcess(const ResolvedSample& sample) {
    Process* const process = processes_.Find(sample.pid);
    if (process != nullptr && !process->is_stale &&
        (process->Find(sample.ip) != nullptr || sample.time_ns < process->listed_at_ns + kRetryNs)) [[likely]] {
      return process;
    }
    return budget_.IsSpent() ? nullptr : &ListMappings(sample, process);
  }

  // Returns false if the budget is spent.
  bool Identify(uint32_t pid, Mapping& mapping) {
    if (mapping.is_identified) [[likely]] {
      return true;
    }
    if (budget_.IsSpent()) return false;
    if (!mapping.is_generated()) mapping.file = file_plans_.Identify(pid, mapping);
    return mapping.is_identified = true;
  }

  const AccessPlan* FindPlan(const UserRegisters& registers, const ResolvedSample& sample, SamplePosition position) {
    budget_.OnSample();
    if (registers.abi != PERF_SAMPLE_REGS_ABI_64 || registers.values.size() < register_count_) return nullptr;
    Process* const process = FindProcess(sample);
    Mapping* const mapping = process == nullptr ? nullptr : process->Find(sample.ip);
    if (mapping == nullptr || !Identify(sample.pid, *mapping)) return nullptr;
    process_id_ = process->id;
    if (mapping->file) return file_plans_.Find(sample.pid, *mapping, *mapping->file, sample.ip, position);
    jit_budget_.OnSample();
    return jit_plans_.Find(process->id, *mapping, sample, position);
  }

  std::optional<stacks::FrameRule> FindRule(uint32_t pid, Process& process, uint64_t address) {
    Mapping* const mapping = process.Find(address);
    if (mapping == nullptr) return std::nullopt;
    if (mapping->is_generated()) return stacks::FrameRule{.kind = stacks::FrameRule::Kind::kFramePointer};
    if (!Identify(pid, *mapping) || !mapping->file) return stacks::FrameRule();
    return file_plans_.FindRule(pid, *mapping, *mapping->file, address);
  }

  // Keeps what `old` knows of the mappings that are still there.
  Process& ListMappings(const ResolvedSample& sample, Process* old) {
    std::vector<CodeMapping> listed = code_.Mappings(sample.pid);
    constexpr int64_t kWorkPerMapping = 256;
    budget_.Spend(WorkBudget::kLargeStep + kWorkPerMapping * std::ssize(listed));
    if (listed.size() > kMaxMappings) {
      const auto distance = [&](const CodeMapping& it) {
        return it.start > sample.ip ? it.start - sample.ip : sample.ip - it.start;
      };
      std::ranges::nth_element(listed, listed.begin() + kMaxMappings, {}, distance);
      listed.resize(kMaxMappings);
    }
    std::ranges::sort(listed, {}, &CodeMapping::start);
    Process process{.id = old == nullptr ? ++last_process_id_ : old->id, .listed_at_ns = sample.time_ns};
    process.mappings.reserve(listed.size());
    for (const CodeMapping& mapping : listed) {
      const Mapping* known = old == nullptr ? nullptr : old->Find(mapping.start);
      process.mappings.push_back(known != nullptr && mapping == *known ? *known : Mapping{mapping});
    }
    return processes_.Put(sample.pid, std::move(process), listed.size() * sizeof(Mapping));
  }

  // Of the sample that FindPlan() was last given.
  std::optional<uint64_t> ThreadPointer(const ResolvedSample& sample) {
    const Thread* known = threads_.Find(sample.tid);
    if (known != nullptr && known->process == process_id_ && sample.time_ns < known->fresh_until_ns)
      return known->pointer;
    if (budget_.IsSpent()) return std::nullopt;
    budget_.Spend(WorkBudget::kLargeStep);
    const Thread thread{process_id_, sample.time_ns + kThreadPointerFreshNs,
                        code_.ThreadPointer(sample.pid, sample.tid)};
    return threads_.Put(sample.tid, thread, 0).pointer;
  }

  const std::unique_ptr<instructions::InstructionSet> set_;
  ProcessCode& code_;
  const SamplePosition timer_position_;
  const SamplePosition watchpoint_position_;
  const size_t register_count_;
  WorkBudget budget_;
  // Only samples in JIT code add to this one. So an emulator, whose code is always new, spends nothing of what other
  // programs' samples have earned, and leaves them their addresses and their stacks.
  WorkBudget jit_budget_;
  FilePlans file_plans_{*set_, code_, budget_};
  JitPlans jit_plans_{*set_, code_, jit_budget_};
  BoundedCache<uint32_t, Process> processes_{kProcessCacheBytes};
  BoundedCache<uint32_t, Thread> threads_{kThreadCacheBytes};
  uint64_t last_process_id_ = 0;
  uint64_t process_id_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<AccessResolver>> AccessResolver::Create(ProcessCode& code, SamplePosition position,
                                                                       Architecture architecture) {
  ASSIGN_OR_RETURN(std::unique_ptr<instructions::InstructionSet> set, instructions::OpenInstructionSet(architecture));
  return std::make_unique<CachingResolver>(std::move(set), code, position, architecture);
}

}  // namespace memd

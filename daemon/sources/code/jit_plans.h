// Plans for code that has no file and may change at any time: that of JIT compilers, and the vDSO.

#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "daemon/sources/code/bounded_cache.h"
#include "daemon/sources/code/process_code.h"
#include "daemon/sources/code/work_budget.h"
#include "decoders/instructions/access_plan.h"
#include "decoders/instructions/architecture.h"
#include "decoders/instructions/instruction_set.h"
#include "decoders/resolved_sample.h"

namespace memd {

class JitPlans {
 public:
  // A plan is checked against the code again for a sample that is this much later than the last read. A JIT compiler
  // reuses memory only after a collection has found that no thread runs the old code any more.
  static constexpr uint64_t kFreshNs = 1'000'000'000;

  JitPlans(instructions::InstructionSet& set, ProcessCode& code, WorkBudget& budget);

  // `process` differs from that of any other address space. Null if the budget is spent. Code that cannot be read gets
  // a plan with no candidates. The result lasts until the next call.
  const instructions::AccessPlan* Find(uint64_t process, const CodeMapping& mapping, const ResolvedSample& sample,
                                       SamplePosition position);

 private:
  struct Planned {
    instructions::AccessPlan plan;
    uint64_t code_hash = 0;  // Of the bytes near its instruction.
    uint64_t read_at_ns = 0;
  };
  struct Window {
    uint64_t start = 0;
    std::vector<uint8_t> code;  // Empty if it could not be read.
    uint64_t read_at_ns = 0;
    std::optional<std::vector<uint64_t>> far_jumps = {};  // Into it, once they have been looked for.

    // Of the bytes near `ip`.
    uint64_t Hash(uint64_t ip) const;
  };

  // What `mapping` has of the range.
  Window Read(const CodeMapping& mapping, const ResolvedSample& sample, uint64_t start, uint64_t bytes);
  // One window serves all instructions near each other. `hash` is that of the code at the sample, if it is known; else
  // any window will do that is fresh.
  const Window& WindowAt(uint64_t process, const CodeMapping& mapping, const ResolvedSample& sample,
                         std::optional<uint64_t> hash);
  std::vector<uint64_t> FindFarJumps(const CodeMapping& mapping, const ResolvedSample& sample, const Window& window);

  instructions::InstructionSet& set_;
  ProcessCode& code_;
  WorkBudget& budget_;
  // Both by process and address.
  BoundedCache<std::tuple<uint64_t, uint64_t, SamplePosition>, Planned> plans_;
  BoundedCache<std::pair<uint64_t, uint64_t>, Window> windows_;
};

}  // namespace memd

// Plans for code that has no file and may change at any time: that of JIT compilers, and the vDSO.

#pragma once

#include <cstdint>
#include <tuple>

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
  // Code is read again for a sample that is this much later than the one for which it was last read. A JIT compiler
  // reuses memory only after a collection has found that no thread runs the old code any more.
  static constexpr uint64_t kFreshNs = 100'000'000;

  JitPlans(instructions::InstructionSet& set, ProcessCode& code, WorkBudget& budget);

  // `process` differs from that of any other address space. Null if the code cannot be read or the budget is spent. The
  // result lasts until the next call.
  const instructions::AccessPlan* Find(uint64_t process, const CodeMapping& mapping, const ResolvedSample& sample,
                                       SamplePosition position);

 private:
  struct Planned {
    instructions::AccessPlan plan;
    uint64_t code_hash = 0;
    uint64_t read_at_ns = 0;
  };

  instructions::InstructionSet& set_;
  ProcessCode& code_;
  WorkBudget& budget_;
  BoundedCache<std::tuple<uint64_t, uint64_t, SamplePosition>, Planned> plans_;  // By process and address.
};

}  // namespace memd

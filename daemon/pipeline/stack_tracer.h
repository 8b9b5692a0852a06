// Turns what a sample holds of its stack into places in binaries, and gives the stack a number.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "daemon/host/model.h"
#include "daemon/pipeline/stack_pool.h"
#include "daemon/pipeline/tally.h"
#include "decoders/access.h"
#include "decoders/raw_stack.h"

namespace memd {

// Serves one thread.
class StackTracer {
 public:
  // The values of Column::kStack and Column::kCaller.
  struct Traced {
    uint64_t stack = kUnknown;
    uint64_t caller = kUnknown;
  };
  // The location of an address in the sample's process or the kernel, or kUnknown if no code is mapped there.
  using LocateCode = absl::FunctionRef<uint64_t(uint64_t address)>;

  // Both must outlive it.
  StackTracer(const HostModel& model, const Plan& plan) : model_(model), plan_(plan) {}

  // `code` is the location of the sampled instruction.
  Traced Trace(const RawStack& stack, Mode mode, uint64_t code, LocateCode locate);

  StackPool& pool() { return pool_; }

 private:
  // Fills `callers_`, and those of `locations_` that it has had to look up.
  StackEnd FindCallers(const RawStack& stack, bool from_kernel, LocateCode locate);
  std::optional<stacks::FrameRule> RuleAt(uint64_t code);

  const HostModel& model_;
  const Plan& plan_;
  StackPool pool_;
  std::vector<uint64_t> callers_;
  std::vector<uint64_t> locations_;  // Of the sampled instruction, and then of each caller.
  size_t first_located_ = 0;         // Unwinding has located the callers from this one on.
  // For recordings that have copies of stacks. Both go by the ids of one epoch of the model.
  uint64_t epoch_ = 0;
  absl::flat_hash_map<ObjectId, Plan::FrameRules> binaries_;
  absl::flat_hash_map<uint64_t, stacks::FrameRule> rules_;  // By location.
};

}  // namespace memd

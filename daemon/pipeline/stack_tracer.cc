#include "daemon/pipeline/stack_tracer.h"

#include <algorithm>
#include <utility>

#include "decoders/stacks/chain.h"
#include "decoders/stacks/unwinder.h"

namespace memd {
namespace {

// Each binary holds a descriptor, and a rule takes about 64 bytes. Beyond these, it starts over.
constexpr size_t kMaxBinaries = 48, kMaxRules = 200'000;

}  // namespace

StackTracer::Traced StackTracer::Trace(const RawStack& stack, Mode mode, uint64_t code, LocateCode locate) {
  StackEnd end = FindCallers(stack, /*from_kernel=*/mode == Mode::kKernel, locate);
  if (end == StackEnd::kNoStack || mode == Mode::kGuest) return {};
  locations_.resize(1 + callers_.size());
  locations_[0] = code;
  for (size_t i = 0; i < callers_.size(); ++i) {
    if (i < first_located_) locations_[1 + i] = locate(callers_[i]);
    if (locations_[1 + i] != kUnknown) continue;
    locations_.resize(1 + i);
    break;
  }
  // A chain ends with a stray word even where it has reached the thread's first function.
  if (end == StackEnd::kComplete && locations_.size() <= callers_.size()) end = StackEnd::kCut;
  return {pool_.Intern(locations_, end), locations_.size() > 1 ? locations_[1] : kUnknown};
}

StackEnd StackTracer::FindCallers(const RawStack& stack, bool from_kernel, LocateCode locate) {
  callers_.clear();
  first_located_ = SIZE_MAX;
  if (stack.end != StackEnd::kNoStack) {
    for (ByteReader in(stack.callers, std::endian::native); !in.rest().empty();) callers_.push_back(in.U64());
    return stack.end;
  }
  if (stack.chain.empty() && stack.calls.empty() && stack.memory.empty()) return StackEnd::kNoStack;
  stacks::AppendKernelCallers(stack, callers_);
  // Without the kernel's part, the user's would pass for the callers of the sampled kernel function.
  if (from_kernel && callers_.empty()) return StackEnd::kCut;
  if (stack.memory.empty()) {
    stacks::AppendUserCallers(stack, from_kernel, callers_);
    return StackEnd::kUnverified;
  }
  first_located_ = callers_.size();
  locations_.resize(1 + std::max(callers_.size(), kMaxCallers) + 1);
  // The last address that it asks about before it adds a caller is that caller's.
  const auto find_rule = [&](uint64_t address) { return RuleAt(locations_[1 + callers_.size()] = locate(address)); };
  return stacks::Unwind(stack, from_kernel, find_rule, callers_);
}

std::optional<stacks::FrameRule> StackTracer::RuleAt(uint64_t code) {
  if (code == kUnknown) return std::nullopt;
  if (std::exchange(epoch_, model_.epoch()) != model_.epoch() || rules_.size() >= kMaxRules) {
    rules_.clear();
    binaries_.clear();
  }
  const auto [rule, is_new] = rules_.try_emplace(code);
  if (!is_new) [[likely]] {
    return rule->second;
  }
  const auto id = static_cast<ObjectId>(location::kObject.Get(code));
  if (id == kNoObject) return rule->second;
  const Object& object = model_.object(id);
  if (!object.file) return rule->second = {.kind = stacks::FrameRule::Kind::kFramePointer};
  if (binaries_.size() >= kMaxBinaries && !binaries_.contains(id)) binaries_.clear();
  const auto [binary, is_unopened] = binaries_.try_emplace(id);
  if (is_unopened && plan_.open_frame_rules) binary->second = plan_.open_frame_rules(*object.file);
  if (binary->second) rule->second = binary->second(location::kOffset.Get(code));
  return rule->second;
}

}  // namespace memd

#include "decoders/instructions/program.h"

#include <algorithm>

namespace memd::instructions {

Slot Program::Apply(Operator op, Slot left, Slot right) {
  return left == kNoSlot || right == kNoSlot ? kNoSlot : Add({.op = op, .left = left, .right = right});
}

Slot Program::Add(const Step& step) {
  const auto slot = static_cast<Slot>(std::ranges::find(steps_, step) - steps_.begin());
  if (slot == steps_.size() && slot != kNoSlot) steps_.push_back(step);
  return slot;
}

void Program::Run(std::span<const uint64_t> registers, uint64_t ip, Results& results) const {
  uint64_t* result = results.data();
  for (const Step& step : steps_) {
    switch (step.source) {
      case Source::kOperator:
        *result++ = Compute(step.op, results[step.left], results[step.right]);
        break;
      case Source::kConstant:
        *result++ = step.constant;
        break;
      case Source::kRegister:
        *result++ = registers[step.left];
        break;
      case Source::kIp:
        *result++ = ip;
        break;
    }
  }
}

}  // namespace memd::instructions

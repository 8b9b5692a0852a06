// A few arithmetic steps over a sample's registers. It is all that runs for a sample whose instruction was seen before.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "decoders/instructions/expression.h"

namespace memd::instructions {

// The result of a step.
using Slot = uint8_t;
inline constexpr Slot kNoSlot = 255;

class Program {
 public:
  using Results = std::array<uint64_t, kNoSlot>;

  // These give kNoSlot once the program is full, or for an operand that is kNoSlot.
  Slot Constant(uint64_t constant) { return Add({.source = Source::kConstant, .constant = constant}); }
  Slot Register(uint8_t index) { return Add({.source = Source::kRegister, .left = index}); }
  Slot Ip() { return Add({.source = Source::kIp}); }
  Slot Apply(Operator op, Slot left, Slot right);

  // `registers` has every index that was given to Register().
  void Run(std::span<const uint64_t> registers, uint64_t ip, Results& results) const;

  void ShrinkToFit() { steps_.shrink_to_fit(); }
  size_t bytes() const { return steps_.capacity() * sizeof(Step); }

 private:
  enum class Source : uint8_t { kOperator, kConstant, kRegister, kIp };
  struct Step {
    Source source = Source::kOperator;
    Operator op = Operator::kUnknown;
    uint8_t left = 0;
    uint8_t right = 0;
    uint64_t constant = 0;

    bool operator==(const Step&) const = default;
  };

  Slot Add(const Step& step);

  std::vector<Step> steps_;
};

}  // namespace memd::instructions

// Works out what samples at one instruction pointer stand for.

#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "decoders/instructions/access_plan.h"
#include "decoders/instructions/architecture.h"
#include "decoders/instructions/code_region.h"
#include "decoders/instructions/instruction_set.h"

namespace memd::instructions {

absl::StatusOr<std::unique_ptr<InstructionSet>> OpenInstructionSet(Architecture architecture);

// For samples at `offset`. The plan holds for that code at any address.
AccessPlan PlanAccess(InstructionSet& set, const CodeRegion& region, uint32_t offset, SamplePosition position);

}  // namespace memd::instructions

// Plans and unwinding rules for the code of ELF files. All processes that map a file share them.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "daemon/sources/code/bounded_cache.h"
#include "daemon/sources/code/code_file.h"
#include "daemon/sources/code/process_code.h"
#include "daemon/sources/code/work_budget.h"
#include "decoders/instructions/access_plan.h"
#include "decoders/instructions/architecture.h"
#include "decoders/instructions/code_region.h"
#include "decoders/instructions/instruction_set.h"

namespace memd {

class FilePlans {
 public:
  // Stands for one version of one file. No number is used twice.
  using FileId = uint64_t;

  FilePlans(instructions::InstructionSet& set, ProcessCode& code, WorkBudget& budget);

  // Nothing if the mapping has no ELF file that can be read.
  std::optional<FileId> Identify(uint32_t pid, const CodeMapping& mapping);

  // For samples at `ip`, in a mapping for which Identify() gave `id`. Null if the file is gone or the budget is spent.
  // The result lasts until the next call.
  const instructions::AccessPlan* Find(uint32_t pid, const CodeMapping& mapping, FileId id, uint64_t ip,
                                       SamplePosition position);
  // Likewise, and of an unknown kind in place of null.
  stacks::FrameRule FindRule(uint32_t pid, const CodeMapping& mapping, FileId id, uint64_t address);

 private:
  using Inode = std::pair<uint64_t, uint64_t>;  // With its device.
  struct Version {
    int64_t bytes = 0;
    int64_t changed_s = 0;
    int64_t changed_ns = 0;
    FileId id = 0;
  };

  // Gives a new id if the file has changed.
  FileId IdOf(const Fd& file);
  // Opens the file again if need be, and changes `id` if it has changed. Null if it is gone or the budget is spent.
  CodeFile* FileOf(uint32_t pid, const CodeMapping& mapping, FileId& id);
  instructions::AccessPlan Plan(CodeFile& file, FileId id, uint64_t address, SamplePosition position);
  // Without scanning the function again, where its jump targets are known and that is enough.
  std::optional<instructions::AccessPlan> PlanInBlock(const CodeFile& file, FileId id,
                                                      const CodeFile::Function& function, uint64_t address,
                                                      SamplePosition position);
  const instructions::CodeRegion& RegionOf(CodeFile& file, FileId id, const CodeFile::Function& function);
  const std::vector<uint64_t>& FarJumpsNear(const CodeFile& file, FileId id, uint64_t address);
  std::vector<uint8_t> Read(const CodeFile& file, uint64_t address, uint64_t bytes);

  instructions::InstructionSet& set_;
  ProcessCode& code_;
  WorkBudget& budget_;
  FileId last_id_ = 0;
  BoundedCache<Inode, Version> versions_;
  BoundedCache<FileId, std::unique_ptr<CodeFile>> files_;
  BoundedCache<std::pair<FileId, uint64_t>, instructions::CodeRegion> functions_;               // By address.
  BoundedCache<std::pair<FileId, uint64_t>, instructions::JumpTargets> targets_;                // By address.
  BoundedCache<std::pair<FileId, uint64_t>, std::vector<uint64_t>> far_jumps_;                  // By address.
  BoundedCache<std::tuple<FileId, uint64_t, SamplePosition>, instructions::AccessPlan> plans_;  // By file offset.
  BoundedCache<std::pair<FileId, uint64_t>, stacks::FrameRule> rules_;                          // By file offset.
};

}  // namespace memd

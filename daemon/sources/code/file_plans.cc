#include "daemon/sources/code/file_plans.h"

#include <algorithm>

#include "decoders/instructions/planner.h"

namespace memd {
namespace {

using instructions::AccessPlan;
using instructions::CodeRegion;

constexpr size_t kVersionCacheBytes = 128 << 10, kFileCacheBytes = 1 << 20, kFunctionCacheBytes = 1 << 20;
constexpr size_t kTargetCacheBytes = 2 << 20;  // For some 6 MiB of code.
constexpr size_t kFarJumpCacheBytes = 256 << 10;
constexpr size_t kPlanCacheBytes = 3 << 20;  // About 8,000 instructions.
constexpr size_t kRuleCacheBytes = 4 << 20;  // About 30,000 instructions and calls.
constexpr size_t kMaxOpenFiles = 128;
// The main loops of interpreters reach half of this.
constexpr uint64_t kMaxFunctionBytes = 128 << 10;
// A function has one part for its rare paths. Its other exits are tail calls.
constexpr size_t kMaxRareParts = 4;

}  // namespace

FilePlans::FilePlans(instructions::InstructionSet& set, ProcessCode& code, WorkBudget& budget)
    : set_(set),
      code_(code),
      budget_(budget),
      versions_(kVersionCacheBytes),
      files_(kFileCacheBytes),
      functions_(kFunctionCacheBytes),
      targets_(kTargetCacheBytes),
      far_jumps_(kFarJumpCacheBytes),
      plans_(kPlanCacheBytes),
      rules_(kRuleCacheBytes) {}

FilePlans::FileId FilePlans::IdOf(const Fd& file) {
  const struct stat status = StatusOf(file);
  const Inode inode(status.st_dev, status.st_ino);
  const Version* known = versions_.Find(inode);
  if (known != nullptr && known->bytes == status.st_size && known->changed_s == status.st_ctim.tv_sec &&
      known->changed_ns == status.st_ctim.tv_nsec) {
    return known->id;
  }
  return versions_.Put(inode, {status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec, ++last_id_}, 0).id;
}

std::optional<FilePlans::FileId> FilePlans::Identify(uint32_t pid, const CodeMapping& mapping) {
  // A file that is still open has kept its inode, so it is the one that was mapped. That spares asking the opener for
  // the C library of each new process, and works even once the process has exited.
  if (const Version* known = versions_.Find({mapping.device, mapping.inode})) {
    const FileId id = known->id;
    const std::unique_ptr<CodeFile>* file = files_.Find(id);
    budget_.Spend(WorkBudget::kSmallStep);
    if (file != nullptr && IdOf((*file)->fd()) == id) return id;
  }
  budget_.Spend(WorkBudget::kLargeStep);
  absl::StatusOr<Fd> fd = code_.OpenFile(pid, mapping);
  if (!fd.ok()) return std::nullopt;
  const FileId id = IdOf(*fd);
  if (files_.Find(id) != nullptr) return id;
  std::unique_ptr<CodeFile> file = CodeFile::Open(*std::move(fd));
  if (file == nullptr) return std::nullopt;
  const size_t bytes = file->bytes();
  budget_.Spend(WorkBudget::kLargeStep + static_cast<int64_t>(bytes));
  files_.Put(id, std::move(file), std::max(bytes, kFileCacheBytes / kMaxOpenFiles));
  return id;
}

const AccessPlan* FilePlans::Find(uint32_t pid, const CodeMapping& mapping, FileId id, uint64_t ip,
                                  SamplePosition position) {
  const uint64_t file_offset = ip - mapping.start + mapping.file_offset;
  if (const AccessPlan* plan = plans_.Find({id, file_offset, position})) [[likely]] {
    return plan;
  }
  CodeFile* const file = FileOf(pid, mapping, id);
  if (file == nullptr) return nullptr;
  const std::optional<uint64_t> address = file->AddressOf(file_offset);
  AccessPlan plan = address ? Plan(*file, id, *address, position) : AccessPlan{};
  budget_.SpendOnPlan(plan.candidates.size());
  const size_t bytes = plan.bytes();
  return &plans_.Put({id, file_offset, position}, std::move(plan), bytes);
}

stacks::FrameRule FilePlans::FindRule(uint32_t pid, const CodeMapping& mapping, FileId id, uint64_t address) {
  const uint64_t file_offset = address - mapping.start + mapping.file_offset;
  if (const stacks::FrameRule* rule = rules_.Find({id, file_offset})) [[likely]] {
    return *rule;
  }
  CodeFile* const file = FileOf(pid, mapping, id);
  if (file == nullptr) return {};
  constexpr int64_t kReadsPerRule = 4;
  budget_.Spend(kReadsPerRule * WorkBudget::kSmallStep);
  return rules_.Put({id, file_offset}, file->RuleAt(file_offset), 0);
}

CodeFile* FilePlans::FileOf(uint32_t pid, const CodeMapping& mapping, FileId& id) {
  if (budget_.IsSpent()) return nullptr;
  if (files_.Find(id) == nullptr) {
    const std::optional<FileId> reopened = Identify(pid, mapping);
    if (!reopened) return nullptr;
    id = *reopened;
  }
  return files_.Find(id)->get();
}

AccessPlan FilePlans::Plan(CodeFile& file, FileId id, uint64_t address, SamplePosition position) {
  if (const std::optional<CodeFile::Function> function = file.FindFunction(address);
      function && function->bytes <= kMaxFunctionBytes) {
    if (std::optional<AccessPlan> plan = PlanInBlock(file, id, *function, address, position)) return *std::move(plan);
    const CodeRegion& region = RegionOf(file, id, *function);
    const auto offset = static_cast<uint32_t>(address - function->address);
    // Where it is no boundary, the function has data among its instructions.
    if (region.IsBoundary(offset)) {
      AccessPlan plan = PlanAccess(set_, region, offset, position);
      // Each path searches the function's jumps, which is some twenty times as fast as scanning it.
      budget_.Spend(static_cast<int64_t>(plan.candidates.size() * region.bytes() / 20));
      return plan;
    }
  }
  const uint64_t start = address - std::min<uint64_t>(address - file.SegmentStart(address), CodeRegion::kReach);
  const auto offset = static_cast<uint32_t>(address - start);
  CodeRegion region = CodeRegion::Around(set_, Read(file, start, offset + CodeRegion::kReach), offset);
  region.AddJumpsTo(FarJumpsNear(file, id, address), start);
  return PlanAccess(set_, region, offset, position);
}

std::optional<AccessPlan> FilePlans::PlanInBlock(const CodeFile& file, FileId id, const CodeFile::Function& function,
                                                 uint64_t address, SamplePosition position) {
  const instructions::JumpTargets* targets = targets_.Find({id, function.address});
  const auto offset = static_cast<uint32_t>(address - function.address);
  const std::optional<uint32_t> start = targets == nullptr ? std::nullopt : targets->BlockStart(offset);
  if (!start) return std::nullopt;
  const uint32_t before = offset - *start;
  const CodeRegion block =
      CodeRegion::OfBlock(set_, Read(file, address - before, before + instructions::kMaxInstructionBytes), *targets);
  AccessPlan plan = PlanAccess(set_, block, before, position);
  if (plan.candidates.empty() || plan.HasLostAddress()) return std::nullopt;
  return plan;
}

const std::vector<uint64_t>& FilePlans::FarJumpsNear(const CodeFile& file, FileId id, uint64_t address) {
  constexpr uint64_t kStep = CodeRegion::kFarReach;
  const uint64_t segment = file.SegmentStart(address), begin = address - (address - segment) % kStep;
  if (const std::vector<uint64_t>* known = far_jumps_.Find({id, begin})) return *known;
  const uint64_t start = begin - std::min(begin - segment, kStep);
  std::vector<uint64_t> targets = FindFarJumps(set_, Read(file, start, begin - start + 2 * kStep), start,
                                               begin - CodeRegion::kReach, begin + kStep + CodeRegion::kReach);
  const size_t bytes = targets.size() * sizeof(uint64_t);
  return far_jumps_.Put({id, begin}, std::move(targets), bytes);
}

const CodeRegion& FilePlans::RegionOf(CodeFile& file, FileId id, const CodeFile::Function& function) {
  if (const CodeRegion* known = functions_.Find({id, function.address})) return *known;
  CodeRegion region = CodeRegion::OfFunction(set_, Read(file, function.address, function.bytes), function.address,
                                             [&](uint64_t address, std::span<uint8_t> bytes) {
                                               budget_.Spend(WorkBudget::kSmallStep);
                                               return file.Read(address, bytes);
                                             });
  std::vector<CodeFile::Function> parts;
  for (const int64_t exit : region.exits()) {
    const uint64_t target = function.address + exit;
    if (std::ranges::any_of(parts, [&](const CodeFile::Function& part) { return part.Contains(target); })) continue;
    if (parts.size() == kMaxRareParts) break;
    const CodeFile::Function& part =
        parts.emplace_back(file.FindFunction(target).value_or(CodeFile::Function{target, 1}));
    region.AddJumpsFrom(Read(file, part.address, std::min(part.bytes, kMaxFunctionBytes)),
                        static_cast<int64_t>(part.address - function.address));
  }
  // A small function is scanned about as fast as a block of it is read.
  constexpr uint64_t kSmallFunctionBytes = 256;
  if (function.bytes > kSmallFunctionBytes) targets_.Put({id, function.address}, region.targets(), function.bytes / 8);
  const size_t bytes = region.bytes();
  return functions_.Put({id, function.address}, std::move(region), bytes);
}

std::vector<uint8_t> FilePlans::Read(const CodeFile& file, uint64_t address, uint64_t bytes) {
  budget_.Spend(WorkBudget::kSmallStep + static_cast<int64_t>(bytes));
  std::vector<uint8_t> code(bytes);
  code.resize(file.Read(address, code));
  return code;
}

}  // namespace memd

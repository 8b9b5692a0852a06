#include "decoders/instructions/code_region.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "decoders/instructions/fields.h"

namespace memd::instructions {
namespace {

// How far before an anchor the decodings start. In compiled code nearly all are in step within 30 bytes.
constexpr uint32_t kAgreementBytes = 128;
// Bounds the reads for one function. Each address that it takes may be a table.
constexpr size_t kMaxJumpTables = 512;

// The first boundary that every decoding passes which starts near `begin` and reaches `anchor`. One of any
// kMaxInstructionBytes successive starts is a true one.
uint32_t FirstAgreedBoundary(const InstructionSet& set, Bytes code, uint32_t begin, uint32_t anchor) {
  std::array<uint8_t, kAgreementBytes> lengths{};  // Of the instructions that lead to the anchor; else 0.
  for (uint32_t offset = anchor; offset-- > begin;) {
    const uint32_t end = offset + set.Scan(code.subspan(offset)).bytes;
    if (end == anchor || (end < anchor && lengths[end - begin] != 0)) lengths[offset - begin] = end - offset;
  }
  // Data may end within the stretch, so that no start before it gets through. The starts then begin after it.
  uint32_t first = begin;
  while (first < anchor && lengths[first - begin] == 0) ++first;
  // Follows all decodings at once, always moving the one that is furthest behind, until only one is left.
  std::array<bool, kAgreementBytes + 1> is_reached{};
  uint32_t furthest = first;
  for (uint32_t offset = first; offset < anchor; ++offset) {
    const bool is_start = offset < first + kMaxInstructionBytes;
    if (!is_start && offset == furthest) return offset;
    if (lengths[offset - begin] == 0 || !(is_start || is_reached[offset - begin])) continue;
    const uint32_t next = offset + lengths[offset - begin];
    is_reached[next - begin] = true;
    furthest = std::max(furthest, next);
  }
  return anchor;
}

void ForEachJump(const InstructionSet& set, Bytes code,
                 absl::FunctionRef<void(int64_t source, int64_t distance)> take) {
  for (size_t at = 0; at < code.size();) {
    const Outline outline = set.Scan(code.subspan(at));
    if (outline.bytes != 0 && HasTarget(outline.flow)) take(static_cast<int64_t>(at), outline.distance);
    at += outline.bytes != 0 ? outline.bytes : set.alignment();
  }
}

}  // namespace

std::vector<uint64_t> FindFarJumps(const InstructionSet& set, Bytes code, uint64_t address, uint64_t begin,
                                   uint64_t end) {
  // The instructions that matter to a plan lie a little before the anchor.
  constexpr int64_t kMinDistance = CodeRegion::kReach - 2 * kAgreementBytes;
  std::vector<uint64_t> targets;
  ForEachJump(set, code, [&](int64_t source, int64_t distance) {
    const uint64_t target = address + source + distance;
    if (std::abs(distance) >= kMinDistance && target - begin < end - begin) targets.push_back(target);
  });
  std::ranges::sort(targets);
  return {targets.begin(), std::ranges::unique(targets).begin()};
}

std::optional<uint32_t> JumpTargets::BlockStart(uint32_t offset) const {
  if (offset >= is_target.size() || is_target[offset]) return std::nullopt;
  while (offset > 0 && !is_target[offset]) --offset;
  return offset;
}

CodeRegion::CodeRegion(const InstructionSet& set, std::vector<uint8_t> code)
    : set_(&set), code_(std::move(code)), is_boundary_(code_.size()), is_target_(code_.size()) {}

CodeRegion CodeRegion::OfFunction(const InstructionSet& set, std::vector<uint8_t> code, uint64_t address, Reader read) {
  CodeRegion region(set, std::move(code));
  if (region.code_.size() <= set.second_entry()) return region;
  region.AddJump(0, kElsewhere);
  region.AddJump(set.second_entry(), kElsewhere);
  region.is_closed_ = !region.Sweep(0, region.code_.size(), true);
  if (!region.is_closed_) {
    const std::vector<JumpTable> tables = set.FindJumpTables(region.code_, address);
    for (const JumpTable& table : std::span(tables).first(std::min(tables.size(), kMaxJumpTables))) {
      region.ReadJumpTable(table, address, read);
    }
  }
  return region;
}

CodeRegion CodeRegion::OfBlock(const InstructionSet& set, std::vector<uint8_t> code, const JumpTargets& targets) {
  CodeRegion region(set, std::move(code));
  if (region.code_.empty()) return region;
  region.AddJump(0, kElsewhere);
  region.Sweep(0, region.code_.size(), true);
  region.is_closed_ = targets.is_closed;
  return region;
}

CodeRegion CodeRegion::Around(const InstructionSet& set, std::vector<uint8_t> code, uint32_t anchor) {
  CodeRegion region(set, std::move(code));
  if (anchor >= region.code_.size()) return region;
  uint32_t agreed = anchor % set.alignment();
  if (set.alignment() == 1) {
    agreed = FirstAgreedBoundary(set, region.code_, anchor - std::min(anchor, kAgreementBytes), anchor);
  }
  // A false jump from the part that may be out of step only makes an answer less certain.
  region.Sweep(0, agreed, false);
  region.Sweep(agreed, region.code_.size(), true);
  return region;
}

bool CodeRegion::Sweep(uint32_t begin, uint32_t end, bool are_boundaries_certain) {
  bool has_indirect_jump = false;
  for (uint32_t offset = begin; offset < end;) {
    const Outline outline = OutlineAt(offset);
    if (outline.bytes == 0) {
      offset += set_->alignment();
      continue;
    }
    is_boundary_[offset] = are_boundaries_certain;
    has_indirect_jump |= outline.flow == Flow::kIndirectJump;
    if (HasTarget(outline.flow)) {
      const int64_t target = offset + outline.distance;
      if (target >= 0 && target < std::ssize(code_)) {
        AddJump(target, are_boundaries_certain ? offset : kElsewhere);
      } else if (outline.flow == Flow::kConditional) {
        exits_.push_back(target);
      }
    }
    offset += outline.bytes;
  }
  return has_indirect_jump;
}

void CodeRegion::ReadJumpTable(const JumpTable& table, uint64_t address, Reader read) {
  // Most candidates are no tables, and end at their first entry.
  constexpr size_t kPieceBytes = 256;
  std::array<uint8_t, kPieceBytes + sizeof(uint64_t)> piece{};
  size_t available = 0;
  // This bounds the memory that a function takes, however many tables it claims.
  for (size_t i = 0; i < table.entries && jumps_.size() < code_.size() / 2 + JumpTable::kMaxEntries; ++i) {
    const size_t at = i * table.entry_bytes % kPieceBytes;
    if (at == 0) available = read(table.address + i * table.entry_bytes, std::span(piece).first(kPieceBytes));
    if (at + table.entry_bytes > available) return;
    const int bits = 8 * table.entry_bytes;
    const auto word = Load<uint64_t>(&piece[at], std::endian::little);
    const uint64_t entry = table.is_signed ? SignExtended(word, bits) : word & LowBits(bits);
    const auto target = static_cast<int64_t>(table.base + entry * table.scale - address);
    if (IsBoundary(target)) {
      AddJump(target, kElsewhere);
    } else if (table.entries == JumpTable::kMaxEntries && !IsRarePath(target)) {
      return;
    }
  }
}

bool CodeRegion::IsRarePath(int64_t offset) const {
  constexpr uint64_t kNearBytes = 4096;  // More than the rare paths of nearly any function take.
  const auto is_near = [&](int64_t exit) { return static_cast<uint64_t>(offset) - exit + kNearBytes < 2 * kNearBytes; };
  return !exits_.empty() && (is_near(exits_.front()) || is_near(exits_.back()));
}

void CodeRegion::AddJumpsFrom(Bytes code, int64_t offset) {
  ForEachJump(*set_, code, [&](int64_t source, int64_t distance) {
    if (IsBoundary(offset + source + distance)) AddJump(offset + source + distance, kElsewhere);
  });
}

void CodeRegion::AddJumpsTo(std::span<const uint64_t> addresses, uint64_t start) {
  for (const uint64_t address : addresses) {
    const auto target = static_cast<int64_t>(address - start);
    if (IsBoundary(target)) AddJump(target, kElsewhere);
  }
}

void CodeRegion::AddJump(int64_t target, uint32_t source) {
  is_target_[target] = true;
  jumps_.push_back({static_cast<uint32_t>(target), source});
}

std::optional<uint32_t> CodeRegion::Previous(uint32_t offset) const {
  for (uint32_t bytes = 1; bytes <= std::min(offset, kMaxInstructionBytes); ++bytes) {
    if (!is_boundary_[offset - bytes]) continue;
    return OutlineAt(offset - bytes).bytes == bytes ? std::optional(offset - bytes) : std::nullopt;
  }
  return std::nullopt;
}

std::vector<uint32_t> CodeRegion::JumpsTo(uint32_t offset) const {
  std::vector<uint32_t> sources;
  if (!IsJumpedTo(offset)) return sources;
  bool has_elsewhere = false;
  for (const Jump& jump : jumps_) {
    if (jump.target != offset || (jump.source == kElsewhere && std::exchange(has_elsewhere, true))) continue;
    sources.push_back(jump.source);
  }
  return sources;
}

JumpTargets CodeRegion::targets() const {
  JumpTargets targets{is_target_, is_closed_};
  // A jump into the middle of an instruction is no place to start decoding from.
  for (const Jump& jump : jumps_) targets.is_target[jump.target] = is_boundary_[jump.target];
  // Many samples are at a function's entry. Only a loop back to it makes them need the whole function.
  if (!code_.empty()) targets.is_target[0] = JumpsTo(0).size() > 1;
  return targets;
}

size_t CodeRegion::bytes() const {
  return sizeof(*this) + code_.capacity() + 2 * is_boundary_.capacity() / 8 + jumps_.capacity() * sizeof(Jump) +
         exits_.capacity() * sizeof(int64_t);
}

}  // namespace memd::instructions

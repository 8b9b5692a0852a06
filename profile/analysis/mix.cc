#include "profile/analysis/mix.h"

namespace memd {

std::optional<Mix::Part> Mix::Served(const Access& access) {
  const Hops hops = access.hops;
  const Snoop snoop = access.snoop;
  if (hops != Hops::kUnknown && hops != Hops::kLocal && hops != Hops::kCore) return Part::kRemote;
  if (hops == Hops::kCore || snoop == Snoop::kHitm || snoop == Snoop::kPeer || snoop == Snoop::kFwd) return Part::kPeer;
  if (access.level == Level::kUnknown) return std::nullopt;
  if (access.level <= Level::kLfb) return Part::kL1;
  if (access.level <= Level::kL2Mhb) return Part::kL2;
  if (access.level <= Level::kCache) return Part::kL3;
  return access.level <= Level::kCxl ? Part::kRam : Part::kElsewhere;
}

void Mix::Add(const TypedRow& row) {
  const Access& access = row.access();
  const auto count = [&](Part part) { parts_[static_cast<size_t>(part)] += row.measures(); };
  total_ += row.measures();
  if (const std::optional<Part> place = Served(access)) {
    with_place_ += row.measures();
    count(*place);
  }
  if (access.snoop == Snoop::kHitm) count(Part::kHitm);
  if (access.tlb != Tlb::kUnknown) with_tlb_result_ += row.measures();
  if (access.tlb == Tlb::kMiss) count(Part::kTlbMiss);
}

Mix& Mix::operator+=(const Mix& other) {
  total_ += other.total_;
  with_place_ += other.with_place_;
  with_tlb_result_ += other.with_tlb_result_;
  for (size_t part = 0; part < kPartCount; ++part) parts_[part] += other.parts_[part];
  return *this;
}

std::optional<Estimate> Mix::SlowShare() const {
  if (with_place_.accesses == 0) return std::nullopt;
  Measures slow;
  for (auto place = static_cast<size_t>(Part::kPeer); place < kPlaceCount; ++place) slow += parts_[place];
  return slow.AccessShare(with_place_);
}

std::optional<Estimate> Mix::Share(Part part, const v1::Source& source) const {
  const Measures& own = parts_[static_cast<size_t>(part)];
  const Measures& known = part == Part::kTlbMiss ? with_tlb_result_ : with_place_;
  const bool tells_hitm = own.samples > 0 || source.abilities().contention() == v1::Abilities::CONTENTION_HITM;
  if (known.accesses == 0 || (part == Part::kHitm && !tells_hitm)) return std::nullopt;
  return own.AccessShare(known);
}

}  // namespace memd

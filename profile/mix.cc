#include "profile/mix.h"

#include "decoders/access.h"
#include "profile/keys.h"

namespace memd {
namespace {

using Part = Mix::Part;

std::optional<Part> Served(Level level, Hops hops, Snoop snoop) {
  if (hops != Hops::kUnknown && hops != Hops::kLocal && hops != Hops::kCore) return Part::kRemote;
  if (hops == Hops::kCore || snoop == Snoop::kHitm || snoop == Snoop::kPeer || snoop == Snoop::kFwd) return Part::kPeer;
  if (level == Level::kUnknown) return std::nullopt;
  if (level <= Level::kLfb) return Part::kL1;
  if (level <= Level::kL2Mhb) return Part::kL2;
  if (level <= Level::kCache) return Part::kL3;
  return level <= Level::kCxl ? Part::kRam : Part::kElsewhere;
}

}  // namespace

Measures FromProto(const v1::Measures& measures) {
  return {measures.samples(),       measures.weight(),       measures.timed_samples(),      measures.accesses(),
          measures.scaled_weight(), measures.issue_cycles(), measures.translation_cycles(), measures.retire_cycles()};
}

v1::Measures ToProto(const Measures& measures) {
  v1::Measures out;
  out.set_samples(measures.samples);
  out.set_weight(measures.weight);
  out.set_timed_samples(measures.timed_samples);
  out.set_accesses(measures.accesses);
  out.set_scaled_weight(measures.scaled_weight);
  out.set_issue_cycles(measures.issue_cycles);
  out.set_translation_cycles(measures.translation_cycles);
  out.set_retire_cycles(measures.retire_cycles);
  return out;
}

std::optional<double> MeanLatency(const Measures& measures) {
  if (measures.timed_samples == 0) return std::nullopt;
  return static_cast<double>(measures.weight) / static_cast<double>(measures.timed_samples);
}

double CostShare(const Measures& part, const Measures& whole) {
  const auto measure = whole.scaled_weight != 0 ? &Measures::scaled_weight : &Measures::accesses;
  return whole.*measure == 0 ? 0 : 100 * static_cast<double>(part.*measure) / static_cast<double>(whole.*measure);
}

void Mix::Add(const v1::Row& row) {
  static const std::array<const Key*, 4> keys = {KeyNamed(kKeys[0]), KeyNamed(kKeys[1]), KeyNamed(kKeys[2]),
                                                 KeyNamed(kKeys[3])};
  // A value from a newer daemon counts as unknown.
  const auto code = [&](int k) { return keys[k]->Parse(row.values(row.values_size() - 4 + k)).value_or(0); };
  const auto snoop = static_cast<Snoop>(code(2));
  const auto tlb = static_cast<Tlb>(code(3));
  const std::optional<Part> served = Served(static_cast<Level>(code(0)), static_cast<Hops>(code(1)), snoop);

  const Measures measures = FromProto(row.measures());
  total_ += measures;
  const auto count = [&](Part part, bool known, bool applies) {
    if (known) known_[static_cast<size_t>(part)] += measures.accesses;
    if (applies) counts_[static_cast<size_t>(part)] += measures.accesses;
  };
  for (size_t part = 0; part <= static_cast<size_t>(Part::kElsewhere); ++part) {
    count(static_cast<Part>(part), served.has_value(), served == static_cast<Part>(part));
  }
  count(Part::kHitm, served.has_value(), snoop == Snoop::kHitm);
  count(Part::kTlbMiss, tlb != Tlb::kUnknown, tlb == Tlb::kMiss);
}

Mix& Mix::operator+=(const Mix& other) {
  total_ += other.total_;
  for (size_t part = 0; part < kPartCount; ++part) {
    counts_[part] += other.counts_[part];
    known_[part] += other.known_[part];
  }
  return *this;
}

std::optional<double> Mix::Share(Part part, const v1::Source& source) const {
  const auto index = static_cast<size_t>(part);
  if (known_[index] == 0 || (part == Part::kHitm && counts_[index] == 0 && !source.reports_hitm())) return std::nullopt;
  return 100 * static_cast<double>(counts_[index]) / static_cast<double>(known_[index]);
}

}  // namespace memd

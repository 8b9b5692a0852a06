#include "profile/analysis/mix.h"

#include <algorithm>

#include "decoders/access.h"
#include "profile/schema/keys.h"

namespace memd {
namespace {

using Part = Mix::Part;

std::optional<Part> PlaceOf(Level level, Hops hops, Snoop snoop) {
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

std::optional<Part> Mix::Served(absl::string_view mem, absl::string_view hops, absl::string_view snoop) {
  static const std::array keys = {KeyNamed("mem"), KeyNamed("hops"), KeyNamed("snoop")};
  const auto code = [](const Key* key, absl::string_view text) {
    return (std::ranges::find(key->values, text) - key->values.begin()) % std::ssize(key->values);
  };
  return PlaceOf(static_cast<Level>(code(keys[0], mem)), static_cast<Hops>(code(keys[1], hops)),
                 static_cast<Snoop>(code(keys[2], snoop)));
}

void Mix::Add(const v1::Row& row) {
  const auto value = [&](int k) -> const std::string& { return row.values(row.values_size() - 4 + k); };
  Add(Served(value(0), value(1), value(2)), value(2), value(3), FromProto(row.measures()));
}

void Mix::Add(std::optional<Part> served, absl::string_view snoop, absl::string_view tlb, const Measures& measures) {
  if (served) cycles_[static_cast<size_t>(*served)] += measures.scaled_weight;
  total_ += measures;
  const auto count = [&](Part part, bool known, bool applies) {
    if (known) known_[static_cast<size_t>(part)] += measures.accesses;
    if (applies) counts_[static_cast<size_t>(part)] += measures.accesses;
  };
  for (size_t part = 0; part < kPlaceCount; ++part) {
    count(static_cast<Part>(part), served.has_value(), served == static_cast<Part>(part));
  }
  count(Part::kHitm, served.has_value(), snoop == "hitm");
  count(Part::kTlbMiss, tlb == "hit" || tlb == "l2-hit" || tlb == "miss", tlb == "miss");
}

Mix& Mix::operator+=(const Mix& other) {
  total_ += other.total_;
  for (size_t part = 0; part < kPartCount; ++part) {
    counts_[part] += other.counts_[part];
    known_[part] += other.known_[part];
  }
  for (size_t place = 0; place < kPlaceCount; ++place) cycles_[place] += other.cycles_[place];
  return *this;
}

std::optional<double> Mix::Share(Part part, const v1::Source& source) const {
  const auto index = static_cast<size_t>(part);
  if (known_[index] == 0 || (part == Part::kHitm && counts_[index] == 0 && !source.reports_hitm())) return std::nullopt;
  return 100 * static_cast<double>(counts_[index]) / static_cast<double>(known_[index]);
}

}  // namespace memd

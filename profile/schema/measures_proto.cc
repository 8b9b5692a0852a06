#include "profile/schema/measures_proto.h"

#include <algorithm>
#include <cmath>

namespace memd {
namespace {

// A reply may come from anywhere.
double Sane(float variance) { return std::isfinite(variance) && variance > 0 ? variance : 0; }

// Variances travel as their square roots, which fit a float whatever the sums are.
float Root(double variance) { return static_cast<float>(std::sqrt(std::max(variance, 0.0))); }
double Square(float root) { return Sane(root) * Sane(root); }

}  // namespace

Measures FromProto(const v1::Measures& proto) {
  Measures measures;
  measures.samples = proto.samples();
  measures.weight = proto.weight();
  measures.timed_samples = proto.timed_samples();
  measures.accesses = proto.accesses();
  measures.scaled_weight = proto.scaled_weight();
  if (!proto.has_errors()) {
    measures.timed_accesses = measures.Scaled(proto.timed_samples());
    measures.scaled_issue_cycles = measures.Scaled(proto.issue_cycles());
    measures.scaled_translation_cycles = measures.Scaled(proto.translation_cycles());
    measures.scaled_retire_cycles = measures.Scaled(proto.retire_cycles());
    measures.AssumeEqualSamples();
    return measures;
  }
  measures.timed_accesses = proto.timed_accesses();
  measures.dropped_samples = std::min(proto.dropped_samples(), proto.samples());
  measures.scaled_issue_cycles = proto.scaled_issue_cycles();
  measures.scaled_translation_cycles = proto.scaled_translation_cycles();
  measures.scaled_retire_cycles = proto.scaled_retire_cycles();
  measures.accesses_variance = Square(proto.errors().accesses());
  measures.cycles_variance = Square(proto.errors().scaled_weight());
  measures.timed_variance = Square(proto.errors().timed_accesses());
  measures.timed_cycles_covariance = Square(proto.errors().joint());
  measures.missable_accesses = Sane(proto.errors().missable_accesses());
  return measures;
}

v1::Measures ToProto(const Measures& measures) {
  v1::Measures proto;
  WriteProto(measures, proto);
  return proto;
}

void WriteProto(const Measures& measures, v1::Measures& proto) {
  proto.set_samples(measures.samples);
  proto.set_weight(measures.weight);
  proto.set_timed_samples(measures.timed_samples);
  proto.set_accesses(measures.accesses);
  proto.set_scaled_weight(measures.scaled_weight);
  proto.set_issue_cycles(measures.Unscaled(measures.scaled_issue_cycles));
  proto.set_translation_cycles(measures.Unscaled(measures.scaled_translation_cycles));
  proto.set_retire_cycles(measures.Unscaled(measures.scaled_retire_cycles));
  proto.set_timed_accesses(measures.timed_accesses);
  proto.set_dropped_samples(measures.dropped_samples);
  proto.set_scaled_issue_cycles(measures.scaled_issue_cycles);
  proto.set_scaled_translation_cycles(measures.scaled_translation_cycles);
  proto.set_scaled_retire_cycles(measures.scaled_retire_cycles);
  v1::Measures::Errors& errors = *proto.mutable_errors();
  errors.set_accesses(Root(measures.accesses_variance));
  errors.set_scaled_weight(Root(measures.cycles_variance));
  errors.set_timed_accesses(Root(measures.timed_variance));
  errors.set_joint(Root(measures.timed_cycles_covariance));
  errors.set_missable_accesses(static_cast<float>(measures.missable_accesses));
}

}  // namespace memd

// A performance monitoring unit, as sysfs describes it.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/kernel/machine.h"
#include "decoders/perf/attr.h"

namespace memd {

class Pmu {
 public:
  // Those whose names start with `prefix`. `machine` must outlive them.
  static std::vector<Pmu> List(const Machine& machine, absl::string_view prefix);

  const std::string& name() const { return name_; }
  // The online CPUs that it can sample.
  std::vector<uint32_t> Cpus() const;

  bool HasEvent(absl::string_view event) const;
  bool HasFormat(absl::string_view field) const;
  std::optional<int64_t> Capability(absl::string_view capability) const;

  // An event of this PMU, from terms in perf's notation: "mem-loads,ldlat=30". A later term overrides an earlier one.
  absl::StatusOr<perf::Attr> Encode(absl::string_view terms) const;
  // The bits of `config` that a field takes.
  uint64_t ConfigMask(absl::string_view field) const;

 private:
  Pmu(const Machine& machine, std::string name) : machine_(&machine), name_(std::move(name)) {}

  std::string PathOf(absl::string_view directory, absl::string_view file) const;
  absl::Status ApplyTerm(absl::string_view term, perf::Attr& attr) const;
  // The word that a field lies in, and its bits there from the lowest; no bits if there is no such field.
  std::pair<uint64_t perf::Attr::*, std::vector<uint32_t>> Format(absl::string_view field) const;

  const Machine* machine_;
  std::string name_;
};

}  // namespace memd

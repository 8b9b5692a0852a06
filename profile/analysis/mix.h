// The shares of levels, snoops and TLB misses in a set of rows: what `top` and `watch` show.

#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "profile/schema/measures.h"
#include "proto/memd.pb.h"

namespace memd {

Measures FromProto(const v1::Measures& measures);
v1::Measures ToProto(const Measures& measures);

// In cycles, unless no sample has a latency.
std::optional<double> MeanLatency(const Measures& measures);

// Of all latency, or where there is none, of all accesses; in percent, and allowing for each sample's period.
double CostShare(const Measures& part, const Measures& whole);

class Mix {
 public:
  // The keys that rows must end in.
  static constexpr absl::string_view kKeys[] = {"mem", "hops", "snoop", "tlb"};

  enum class Part : uint8_t {
    // Where accesses were served. Each counts in one of these at most.
    kL1,
    kL2,
    kL3,
    kPeer,  // Another core's cache on this node.
    kRam,
    kRemote,
    kElsewhere,  // I/O, or past a cache that is known to have missed.
    // These overlap with the rest.
    kHitm,
    kTlbMiss,
  };
  static constexpr size_t kPartCount = static_cast<size_t>(Part::kTlbMiss) + 1;
  static constexpr size_t kPlaceCount = static_cast<size_t>(Part::kElsewhere) + 1;
  static constexpr absl::string_view kNames[] = {"L1", "L2", "L3", "PEER", "RAM", "REMOTE", "ELSE", "HITM", "TLBMISS"};

  // These take the keys' printed values. One from a newer daemon counts as unknown.
  static std::optional<Part> Served(absl::string_view mem, absl::string_view hops, absl::string_view snoop);
  void Add(std::optional<Part> served, absl::string_view snoop, absl::string_view tlb, const Measures& measures);
  void Add(const v1::Row& row);
  Mix& operator+=(const Mix& other);

  const Measures& total() const { return total_; }
  // In percent of the accesses for which the hardware could tell, unless there are none.
  std::optional<double> Share(Part part, const v1::Source& source) const;
  // The latency of the accesses that were served there, scaled by period.
  uint64_t Cycles(Part place) const { return cycles_[static_cast<size_t>(place)]; }

 private:
  Measures total_;
  // Both in estimated accesses.
  std::array<uint64_t, kPartCount> counts_{};
  std::array<uint64_t, kPartCount> known_{};
  std::array<uint64_t, kPlaceCount> cycles_{};
};

}  // namespace memd

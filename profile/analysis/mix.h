// The shares of levels, snoops and TLB misses in a set of rows: what `top` and `watch` show.

#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "decoders/access.h"
#include "profile/analysis/typed_row.h"
#include "profile/schema/measures.h"
#include "proto/memd.pb.h"

namespace memd {

class Mix {
 public:
  // The keys that rows must have.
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

  // From the level, the hops and the snoop.
  static std::optional<Part> Served(const Access& access);

  void Add(const TypedRow& row);
  Mix& operator+=(const Mix& other);

  const Measures& total() const { return total_; }
  // In percent of the accesses for which the hardware could tell, unless there are none.
  std::optional<Estimate> Share(Part part, const v1::Source& source) const;
  // The accesses that were served there, or with kPlaceCount nobody knows where.
  Measures ServedAt(size_t place) const { return place < kPlaceCount ? parts_[place] : total_.Less(with_place_); }
  // The share of those that no local cache served.
  std::optional<Estimate> SlowShare() const;
  // The latency of the accesses that were served there, scaled by period.
  uint64_t Cycles(Part place) const { return parts_[static_cast<size_t>(place)].scaled_weight; }

 private:
  Measures total_;
  Measures with_place_;
  Measures with_tlb_result_;
  std::array<Measures, kPartCount> parts_{};
};

}  // namespace memd

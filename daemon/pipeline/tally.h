// What the pipeline is asked to count, and what it hands on.

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "daemon/host/catalog.h"
#include "daemon/host/timeline.h"
#include "daemon/pipeline/counted_table.h"
#include "daemon/pipeline/key_packer.h"
#include "daemon/pipeline/stack_pool.h"
#include "decoders/stacks/frame_rule.h"
#include "proto/memd.pb.h"

namespace memd {

struct Plan {
  // Which samples a table gets on a busy host. On a quiet one each gets all.
  enum class Samples : uint8_t {
    kAll,
    kMany,    // Its keys cost little to find, but it has too many rows to count every sample quickly.
    kFew,     // Its keys are dear, and are found only for these samples. They include the accesses to contended lines.
    kStacks,  // The same few, if they have stacks; or samples that were taken only for their stacks.
  };
  static constexpr size_t kKindsOfSamples = 4;
  // How to unwind the code at a file offset of one binary. Empty if the binary cannot be found.
  using FrameRules = std::function<stacks::FrameRule(uint64_t file_offset)>;
  struct TablePlan {
    KeyPacker packer;
    Samples samples = Samples::kAll;
    // Whether it takes part in what `has_extra_sums` and `slice_ns` below ask for.
    bool has_extra_sums = true;
    bool is_sliced = true;
  };

  // One table of sums for each.
  std::vector<TablePlan> tables;
  // Unless 0, the tables of few samples get about so many rows a second, from all threads together.
  double detail_rate = 0;
  // What to keep of single samples, and whether to in the coming round.
  std::optional<KeyPacker> listing;
  std::function<bool()> wants_listing = [] { return true; };
  // The most samples to list for one second on one thread.
  size_t max_listed = ~size_t{0};
  // Whether to count ExtraSums, which thinning and questions about stages need.
  bool has_extra_sums = false;
  // Whether to count each second apart. Otherwise all of time is second 0.
  bool by_second = false;
  // Otherwise, unless 0: the length of the slices to count apart, from `times.begin` on. Their numbers stand in for
  // seconds.
  uint64_t slice_ns = 0;
  // Whether it is run only to fill the watch list.
  bool only_finds_lines = false;
  // Goes into the hashes of addresses, so that they reveal nothing.
  std::array<uint64_t, 4> secret = {0x243F6A8885A308D3, 0x13198A2E03707345, 0xA4093822299F31D1, 0x082EFA98EC4E6C89};
  // For recordings that have copies of stacks. Any worker may call it.
  std::function<FrameRules(const MappedFile&)> open_frame_rules;
  // Samples at other times, by the source's clock, are filtered out.
  Interval times;
};

// One thread's counts for one second, or for a part of it. Names are still ids and offsets.
struct Tally {
  int64_t second = 0;  // Since 1970.
  v1::Ledger ledger;
  std::vector<CountedTable> tables;  // As in the plan.
  std::vector<uint64_t> listed;      // Packed samples, one after another.
  uint64_t unlisted = 0;
  Stacks stacks;  // Those that its tables and its listing refer to.
  // Of the samples, by the wall clock.
  absl::Time first = absl::InfiniteFuture();
  absl::Time last = absl::InfinitePast();

  size_t bytes() const {
    size_t bytes = sizeof(Tally) + listed.capacity() * sizeof(uint64_t);
    for (const CountedTable& table : tables) bytes += sizeof(CountedTable) + table.bytes();
    return bytes;
  }
};

struct Delivery {
  std::vector<Tally> tallies;
  // What their ids mean.
  Catalog::Snapshot catalog;
  // Everything from before this has been delivered, unless it comes late. In the last delivery it is infinite.
  absl::Time settled = absl::InfinitePast();
  v1::Source source;
  // The clock jumps after this, which has all that was counted before.
  bool ends_stretch = false;

  size_t bytes() const {
    size_t bytes = sizeof(Delivery);
    for (const Tally& tally : tallies) bytes += tally.bytes();
    return bytes;
  }
};

}  // namespace memd

// A few hundred samples, column by column: the unit of work of every stage of the pipeline.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "decoders/raw_stack.h"

namespace memd {

// What a column holds where the source did not say.
inline constexpr uint64_t kUnknown = ~uint64_t{0};

enum class Column : uint8_t {
  // Filled by decoders.
  kAccess,  // Access::Pack().
  kTime,    // Nanoseconds.
  kPeriod,
  kLatency,  // Cycles, like the next three.
  kIssueLatency,
  kTranslationLatency,
  kRetireLatency,
  kHazard,  // Hazard::Pack().
  kCpu,
  kPid,
  kTid,
  kIp,
  kAddress,
  kPhysical,
  kTarget,
  kPageSize,
  kAccessBytes,  // Only from a ResolvedSample.
  kCgroupId,     // Not from SPE.
  kRawSource,    // perf_mem_data_src, or SPE's data source code.
  // Derived from those by the pipeline.
  kComm,
  kWorkload,
  kCgroup,
  kCode,
  kData,
  kTargetCode,
  kStack,  // A number from a StackPool.
  kCaller,
  kCpuNode,
  kDataNode,
  kMappingSize,
  kHotRange,
  // Only for watched cache lines.
  kLine,
  kLineOffset,
  kLinePlace,
  kLatencyBucket,
};
inline constexpr size_t kColumnCount = static_cast<size_t>(Column::kLatencyBucket) + 1;

class ColumnSet {
 public:
  constexpr ColumnSet() = default;
  constexpr ColumnSet(std::initializer_list<Column> columns) {
    for (const Column column : columns) bits_ |= uint64_t{1} << static_cast<int>(column);
  }
  static constexpr ColumnSet All() { return ColumnSet(~uint64_t{0}); }

  constexpr bool Has(Column column) const { return HasAny({column}); }
  constexpr bool HasAny(ColumnSet other) const { return (bits_ & other.bits_) != 0; }
  constexpr ColumnSet& operator|=(ColumnSet other) {
    bits_ |= other.bits_;
    return *this;
  }

 private:
  explicit constexpr ColumnSet(uint64_t bits) : bits_(bits) {}

  uint64_t bits_ = 0;
};

class SampleBatch {
 public:
  static constexpr size_t kCapacity = 256;

  // Stages always fill access, period and latency, and may skip the other columns unless they are `wanted`. Times that
  // are not wanted still span the batch's first to its last.
  explicit SampleBatch(ColumnSet wanted = ColumnSet::All()) : wanted_(wanted) {}

  bool Wants(Column column) const { return wanted_.Has(column); }
  bool WantsAny(ColumnSet columns) const { return wanted_.HasAny(columns); }
  void set_wanted(ColumnSet wanted) { wanted_ = wanted; }
  uint64_t* operator[](Column column) { return columns_[static_cast<size_t>(column)].data(); }
  const uint64_t* operator[](Column column) const { return columns_[static_cast<size_t>(column)].data(); }

  // Decoders fill these if Column::kStack is wanted and their samples can have stacks.
  RawStack& stack(size_t index) { return stacks_[index]; }
  bool has_stacks() const { return has_stacks_; }
  void set_has_stacks(bool has_stacks) { has_stacks_ = has_stacks; }

  size_t size() const { return size_; }
  void set_size(size_t size) { size_ = size; }

 private:
  // The slack keeps one sample's values out of a single cache set.
  std::array<std::array<uint64_t, kCapacity + 8>, kColumnCount> columns_{};
  ColumnSet wanted_;
  size_t size_ = 0;
  bool has_stacks_ = false;
  std::array<RawStack, kCapacity> stacks_;
};

}  // namespace memd

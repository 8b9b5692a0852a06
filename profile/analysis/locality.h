// Whether memory served a row's accesses, and whether that memory is on the thread's own NUMA node.

#pragma once

#include <cstdint>
#include <optional>

#include "profile/analysis/mix.h"
#include "profile/analysis/typed_row.h"

namespace memd {

// On the timer, an instruction that ranges over more than this misses most last-level caches.
inline constexpr uint64_t kLastLevelCacheBytes = 32 << 20;

// By what the PMU says.
inline bool IsRemote(const TypedRow& row) { return Mix::Served(row.access()) == Mix::Part::kRemote; }

// Neoverse does not say whether another chip's cache or its memory answered, and it is mostly memory.
inline bool IsFromMemory(const TypedRow& row) {
  const Level level = row.access().level;
  return level == Level::kRam || level == Level::kCxl || level == Level::kPmem || level == Level::kL3Miss ||
         (level == Level::kUnknown && IsRemote(row)) ||
         (FootprintBytes(row.access().footprint) > kLastLevelCacheBytes && row.Number("data_node"));
}

// Physical addresses say more than the PMU does.
inline bool IsLocal(const TypedRow& row) {
  const std::optional<uint64_t> cpu_node = row.Number("cpu_node");
  const std::optional<uint64_t> data_node = row.Number("data_node");
  return cpu_node && data_node ? cpu_node == data_node : !IsRemote(row) && row.access().level != Level::kCxl;
}

}  // namespace memd

// Which NUMA node a CPU or a physical address belongs to.

#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "decoders/sample_batch.h"

namespace memd {

// Linux can be configured for half as many CPUs, and for just as many nodes.
inline constexpr uint32_t kMaxCpus = 16384;
inline constexpr uint32_t kMaxNodes = 1024;

// Parses the kernel's "0-3,8" notation.
std::optional<std::vector<uint32_t>> ParseCpuList(absl::string_view text);

class Topology {
 public:
  // These ignore numbers beyond any real machine's.
  void AddCpu(uint32_t node, uint32_t cpu);
  void AddMemoryBlock(uint32_t node, uint64_t block);
  void set_block_bytes(uint64_t bytes) { block_bytes_ = bytes; }

  // These take and return kUnknown.
  uint64_t NodeOfCpu(uint64_t cpu) const { return At(cpu_nodes_, cpu); }
  uint64_t NodeOfPhysical(uint64_t address) const {
    return block_bytes_ == 0 || address == kUnknown ? kUnknown : At(block_nodes_, address / block_bytes_);
  }
  std::vector<std::string> NodesWithoutCpus() const;

 private:
  // A negative node is unknown.
  static uint64_t At(const std::vector<int16_t>& nodes, uint64_t index) {
    return index < nodes.size() ? static_cast<uint64_t>(nodes[index]) : kUnknown;
  }

  std::vector<int16_t> cpu_nodes_;
  std::vector<int16_t> block_nodes_;
  std::set<uint32_t> nodes_with_cpus_;
  std::set<uint32_t> nodes_with_memory_;
  uint64_t block_bytes_ = 0;
};

}  // namespace memd

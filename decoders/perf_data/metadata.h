// What a recording says about its events and the machine that made it.

#pragma once

#include <bit>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/byte_reader.h"
#include "decoders/perf/event_set.h"
#include "decoders/perf/record.h"
#include "decoders/spe/decoder.h"
#include "decoders/topology.h"

namespace memd::perf_data {

enum class Feature : uint8_t {
  kBuildId = 2,
  kHostName = 3,
  kVersion = 5,
  kArchitecture = 6,
  kCpuCount = 7,
  kCpuDescription = 8,
  kCpuId = 9,
  kEventDescriptions = 12,
  kNumaTopology = 14,
  kPmuMappings = 16,
  kMemoryTopology = 22,
  kDirectoryFormat = 24,
  kClockData = 29,
};

// A recording whose writer's version starts with this holds made-up samples.
inline constexpr absl::string_view kSimulatedWriter = "memd-simulated";

// A file gives it in sections, a pipe in records; this collects both.
struct Metadata {
  explicit Metadata(std::endian order) : events(order) {}

  // Several times as many as the kernel has tracepoints.
  static constexpr size_t kMaxEvents = 16384;

  static bool IsUsed(uint64_t feature);

  // These return false for malformed input, and ignore what they do not know.
  bool AddFeature(uint64_t feature, Bytes content);
  bool AddRecord(const perf::Record& record);

  // How to decode the SPE trace of `cpu`, which is kUnknown for one that follows a thread. Requires `spe`.
  spe::Format SpeFormat(uint64_t cpu) const;

  perf::EventSet events;
  std::vector<std::string> event_names;
  absl::flat_hash_map<uint32_t, std::string> pmu_names;     // By attribute type.
  absl::flat_hash_map<std::string, std::string> build_ids;  // By path; empty where a path has several.
  std::string host;
  std::string writer_version;
  std::string architecture;
  std::string cpu_id;
  std::string cpu_description;
  uint32_t cpus_online = 0;
  Topology topology;
  bool is_directory = false;
  std::optional<int64_t> wall_clock_offset_ns;  // Add it to a record's time.
  std::optional<spe::TimeConversion> time_conversion;
  std::vector<uint32_t> cpus;  // Those that have a ring, in order.
  bool rings_follow_threads = false;

  struct Spe {
    uint32_t pmu_type = 0;
    absl::flat_hash_map<uint64_t, spe::Core> cores;  // By CPU. Empty in the first version of the metadata.
  };
  std::optional<Spe> spe;
  std::optional<spe::SourceTable> spe_table;  // The user's choice for cores that are not known. Set it first.
  bool has_other_trace = false;
  std::bitset<32> features_read;  // Those that are parsed all have numbers below 32.
};

}  // namespace memd::perf_data

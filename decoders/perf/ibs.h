// The registers of AMD's Instruction-Based Sampling, which its samples carry as raw data.

#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "base/byte_reader.h"
#include "decoders/access.h"
#include "decoders/perf/processor.h"
#include "decoders/perf/sample_layout.h"
#include "decoders/sample_batch.h"

namespace memd::perf::ibs {

// What data_src leaves out. Cycles and sizes are kUnknown where the registers do not hold them.
struct Details {
  Op op = Op::kOther;
  uint32_t events = 0;
  uint64_t issue_cycles = kUnknown;  // From tagging to completion, less any miss: an estimate.
  uint64_t translation_cycles = kUnknown;
  uint64_t retire_cycles = kUnknown;
  uint64_t page_bytes = kUnknown;
  uint64_t target = kUnknown;
};

// Gives nothing if `raw` is too short.
std::optional<Details> Decode(Bytes raw, std::endian order, const Processor& processor);

// Before Linux 6.1 the driver gives a load or store only its raw registers. If `fields` are like that, this fills in
// the data source, the latency and the addresses as Linux 7.2 would. Otherwise it changes nothing.
void FillMissingFields(const Attr& attr, std::endian order, const Processor& processor, SampleFields& fields);

}  // namespace memd::perf::ibs

// perf_mem_data_src: the kernel's description of an access, which every PMU fills in its own way.

#pragma once

#include <cstdint>

#include "decoders/access.h"
#include "decoders/perf/processor.h"

namespace memd::perf {

// Gives exactly one value for each aspect, from the old fields, the new ones or both.
Access DecodeDataSource(uint64_t data_src, const Processor& processor);

}  // namespace memd::perf

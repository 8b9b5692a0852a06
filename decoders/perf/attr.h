// perf_event_attr: what an event samples, and so how its records are laid out.

#pragma once

#include <bit>
#include <cstdint>

#include "base/byte_reader.h"
#include "decoders/perf/abi.h"

namespace memd::perf {

// Laid out as the kernel takes it. Any kernel accepts this size, as long as the fields that it lacks are zero.
struct Attr {
  uint32_t type = 0;
  uint32_t size = sizeof(Attr);
  uint64_t config = 0;
  uint64_t period = 0;  // Or a frequency, with flag::kFrequency.
  uint64_t sample_type = 0;
  uint64_t read_format = 0;
  uint64_t flags = 0;
  uint32_t wakeup_bytes = 0;  // With flag::kWatermark.
  uint32_t breakpoint_type = 0;
  uint64_t config1 = 0;
  uint64_t config2 = 0;
  uint64_t branch_sample_type = 0;
  uint64_t regs_user = 0;
  uint32_t stack_user_bytes = 0;
  int32_t clock_id = 0;
  uint64_t regs_intr = 0;
  uint32_t aux_wakeup_bytes = 0;
  uint32_t max_stack = 0;
  uint32_t aux_sample_bytes = 0;
  uint32_t aux_action = 0;
  uint64_t signal_data = 0;
  uint64_t config3 = 0;
  uint64_t config4 = 0;

  bool Samples(uint64_t field) const { return (sample_type & field) != 0; }
  bool Has(uint64_t flag) const { return (flags & flag) != 0; }
};
static_assert(sizeof(Attr) == 144);

// Reads the fields that decoding depends on. Those that `bytes` is too short for are zero.
Attr ParseAttr(Bytes bytes, std::endian order);

}  // namespace memd::perf

// perf sample records in, batches of samples out.

#pragma once

#include <cstdint>

#include "base/byte_reader.h"
#include "base/memo.h"
#include "decoders/perf/event_set.h"
#include "decoders/sample_batch.h"

namespace memd::perf {

// Whether the samples of any of them have call stacks.
bool HasStacks(const EventSet& events);

// Serves one thread, and events of one processor.
class SampleDecoder {
 public:
  // Replaces the contents of `batch` with samples from the front of `records`, until one is full or the other empty.
  // Skips other kinds of record. Returns the number of malformed ones.
  uint64_t Decode(const EventSet& events, Bytes& records, SampleBatch& batch);

 private:
  Memo accesses_;
  Memo power_accesses_;
};

}  // namespace memd::perf

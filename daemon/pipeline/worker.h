// One thread's share of the streams: decode, attribute, count. It takes no lock, and for a sample it makes no
// allocation, system call or string.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "daemon/host/model.h"
#include "daemon/pipeline/attributor.h"
#include "daemon/pipeline/counter.h"
#include "daemon/pipeline/footprints.h"
#include "daemon/pipeline/thinning_counter.h"
#include "daemon/sources/source.h"
#include "decoders/perf/sample_decoder.h"
#include "decoders/spe/decoder.h"

namespace memd {

class Worker {
 public:
  Worker(const Plan& plan, const HostModel& model, const WatchList& watched, size_t threads);

  // Starts a round, which must outlive the work on it.
  void Begin(const Round& round, bool list);
  void Assign(const Chunk& chunk) { chunks_.push_back(&chunk); }

  // Works until it is done(), or its tallies take `max_bytes`.
  void Work(size_t max_bytes);
  bool done() const { return rest_.empty() && next_ == chunks_.size(); }
  const absl::Status& status() const { return status_; }

  // Counts the records that the traces end in the middle of.
  void EndTraces();

  // Moves out the tallies of the seconds before `second`.
  void TakeTallies(int64_t second, std::vector<Tally>& tallies);

  Attributor& attributor() { return attributor_; }
  Counter& counter() { return counter_; }

 private:
  struct Trace {
    spe::Parser parser;
    uint64_t position = 0;  // Where its next chunk should start.
  };

  void OpenChunk(const Chunk& chunk);
  void ProcessBatch(const Chunk& chunk);
  // For a chunk of samples that were taken only for their stacks.
  void ProcessStacks(const Chunk& chunk);
  // Fills `batch_`, and returns how many records were malformed.
  uint64_t Decode(const Chunk& chunk, ColumnSet columns);
  SampleTimes Attribute(const Chunk& chunk);
  void CountUnresolved();
  void CountMalformed(uint64_t count);

  const Round* round_ = nullptr;
  bool list_ = false;
  std::vector<const Chunk*> chunks_;
  size_t next_ = 0;
  Bytes rest_;  // Of the chunk before `next_`.
  std::vector<uint8_t> file_buffer_;
  absl::Status status_;
  absl::Time latest_ = absl::UnixEpoch();  // About when the last batch was sampled.

  absl::flat_hash_map<uint32_t, Trace> traces_;
  spe::Decoder spe_decoder_;
  perf::SampleDecoder sample_decoder_;
  const ColumnSet all_columns_;
  const ColumnSet stack_columns_;
  Footprints footprints_;
  SampleBatch batch_;
  std::array<uint64_t, SampleBatch::kCapacity> times_{};
  Attributor attributor_;
  Counter counter_;
  ThinningCounter thinning_;
};

}  // namespace memd

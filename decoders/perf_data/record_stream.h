// Reads a recording's records in order, through a fixed buffer.

#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "base/byte_reader.h"
#include "base/input.h"
#include "decoders/perf/record.h"
#include "decoders/perf_data/inflater.h"

namespace memd::perf_data {

// Consecutive sample records.
struct SampleRun {
  Bytes bytes;
  Bytes last_body;
  // Where they can be read again: only in a file, and if they were not compressed.
  std::optional<uint64_t> file_offset;
  // Between the last run and this one lies data that is not made of records, such as a trace.
  bool follows_foreign_bytes = false;
  // If they were compressed, they stay valid for as long as this is shared.
  std::shared_ptr<const Inflater::Block> block = nullptr;
};

// A piece of hardware trace. In a file a large one is not read, only located.
struct TracePiece {
  uint32_t ring = 0;
  uint64_t cpu = 0;  // kUnknown for a ring that follows a thread.
  uint64_t tid = 0;
  uint64_t position = 0;  // Within all that the ring has produced.
  uint64_t size = 0;
  Bytes bytes;
  std::optional<uint64_t> file_offset;
};

struct EndOfRecords {};

using Item = std::variant<EndOfRecords, perf::Record, SampleRun, TracePiece>;

// For a record other than a sample: whether its type is far from any in use, or its size has taken in a sample.
bool LooksDamaged(const perf::Record& record, std::endian order);

class RecordStream {
 public:
  // No run or piece is longer, so that one fits a core's L2 cache.
  static constexpr size_t kMaxItemBytes = size_t{256} << 10;

  RecordStream(Input& input, std::endian order, uint64_t begin, std::optional<uint64_t> end);

  // The item's bytes stay valid until the next call. DataLoss means that what came before is sound, and that the rest
  // cannot be found.
  absl::StatusOr<Item> Next();

  // How far the input has been read.
  uint64_t offset() const { return offset_; }

 private:
  // These give nothing where Next() should go round again.
  absl::StatusOr<std::optional<Item>> NextInflated();
  absl::StatusOr<std::optional<Item>> NextPlain();
  absl::StatusOr<std::optional<Item>> Unwrap(const perf::Record& record);
  absl::StatusOr<std::optional<Item>> NextTracePiece();

  // Buffers at least `size` bytes from `offset_`, or all that is left.
  absl::Status Buffer(size_t size);
  Bytes buffered() const { return Bytes(buffer_).subspan(begin_, end_ - begin_); }
  // May go beyond what is buffered.
  void Advance(uint64_t size);

  Input& input_;
  const std::endian order_;
  const uint64_t limit_;
  uint64_t offset_;
  std::vector<uint8_t> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t read_ahead_;
  bool passed_foreign_bytes_ = false;
  TracePiece trace_;  // What is left of the current AUXTRACE record's data.
  std::unique_ptr<Inflater> inflater_;
};

}  // namespace memd::perf_data

// The records inside a recording's compressed records. All of those form one zstd stream, and an inner record may
// start in one and end in the next.

#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <deque>
#include <memory>

#include "absl/status/status.h"
#include "base/byte_reader.h"
#include "decoders/perf/record.h"

struct ZSTD_DCtx_s;

namespace memd::perf_data {

class Inflater {
 public:
  // Holds whole records and the start of one. Whoever shares a block may go on reading the output that lay in it.
  using Block = std::array<uint8_t, 4 * (perf::kMaxRecordSize + 1)>;

  Inflater();

  // Takes the next compressed record, whose bytes must stay in place until exhausted().
  absl::Status Feed(const perf::Record& record, std::endian order);

  // Appends to output() as much as its block has room for. Fails once the data has grown beyond belief.
  absl::Status Inflate();

  // Whether Inflate() has nothing more to give without Feed().
  bool exhausted() const { return exhausted_; }

  Bytes output() const { return Bytes(*block_).subspan(begin_, end_ - begin_); }
  const std::shared_ptr<Block>& block() const { return block_; }
  void Consume(size_t size) { begin_ += size; }

 private:
  void MoveToFreeBlock();

  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  Bytes input_;
  bool exhausted_ = true;
  std::shared_ptr<Block> block_;
  std::deque<std::shared_ptr<Block>> earlier_blocks_;  // From the oldest on.
  size_t begin_ = 0;
  size_t end_ = 0;
  uint64_t bytes_in_ = 0;
  uint64_t bytes_out_ = 0;
};

}  // namespace memd::perf_data

// The records inside a recording's compressed records. All of those form one zstd stream, and an inner record may
// start in one and end in the next.

#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "base/byte_reader.h"
#include "decoders/perf/record.h"

struct ZSTD_DCtx_s;

namespace memd::perf_data {

class Inflater {
 public:
  Inflater();

  // Takes the next compressed record, whose bytes must stay in place until exhausted().
  absl::Status Feed(const perf::Record& record, std::endian order);

  // Appends to output() as much as a fixed buffer has room for. Fails once the data has grown beyond belief.
  absl::Status Inflate();

  // Whether Inflate() has nothing more to give without Feed().
  bool exhausted() const { return exhausted_; }

  Bytes output() const { return Bytes(buffer_).subspan(begin_, end_ - begin_); }
  void Consume(size_t size) { begin_ += size; }

 private:
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  Bytes input_;
  bool exhausted_ = true;
  std::vector<uint8_t> buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  uint64_t bytes_in_ = 0;
  uint64_t bytes_out_ = 0;
};

}  // namespace memd::perf_data

#include "decoders/perf_data/inflater.h"

#include <zstd.h>

#include <cstring>

#include "absl/strings/str_cat.h"

namespace memd::perf_data {

// The buffer holds several of the largest records, so that the part of one that is left over is seldom moved.
Inflater::Inflater() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), buffer_(4 * (perf::kMaxRecordSize + 1)) {}

absl::Status Inflater::Feed(const perf::Record& record, std::endian order) {
  ByteReader in(record.body, order);
  input_ = record.type == perf::RecordType::kCompressed2 ? in.Take(in.U64()) : in.rest();
  if (!in.ok()) return absl::DataLossError("a compressed record claims more data than it holds");
  exhausted_ = false;
  return absl::OkStatus();
}

absl::Status Inflater::Inflate() {
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  ZSTD_outBuffer out{buffer_.data(), buffer_.size(), end_ - begin_};
  ZSTD_inBuffer in{input_.data(), input_.size(), 0};
  const size_t result = ZSTD_decompressStream(context_.get(), &out, &in);
  if (ZSTD_isError(result) != 0) {
    return absl::DataLossError(absl::StrCat("its compressed data is damaged (", ZSTD_getErrorName(result), ")"));
  }
  // Real recordings shrink 5 to 20 times, and with copies of idle stacks a few hundred. zstd can reach 32,768.
  constexpr uint64_t kMaxGrowth = 1000, kUncheckedBytes = uint64_t{16} << 20;
  bytes_in_ += in.pos;
  bytes_out_ += out.pos - (end_ - begin_);
  if (bytes_out_ > kUncheckedBytes + kMaxGrowth * bytes_in_) {
    return absl::DataLossError(absl::StrCat("its compressed data grows more than ", kMaxGrowth,
                                            " times, which is the limit; record it without -z"));
  }
  input_ = input_.subspan(in.pos);
  begin_ = 0;
  end_ = out.pos;
  exhausted_ = input_.empty() && out.pos < out.size;
  return absl::OkStatus();
}

}  // namespace memd::perf_data

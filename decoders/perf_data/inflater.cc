#include "decoders/perf_data/inflater.h"

#include <zstd.h>

#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"

namespace memd::perf_data {

Inflater::Inflater() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), block_(std::make_shared<Block>()) {}

// Blocks are used again, since new memory costs more than the data that fills it.
void Inflater::MoveToFreeBlock() {
  const Bytes rest = output();
  earlier_blocks_.push_back(std::move(block_));
  if (earlier_blocks_.front().use_count() == 1) {
    block_ = std::move(earlier_blocks_.front());
    earlier_blocks_.pop_front();
  } else {
    block_ = std::make_shared<Block>();
  }
  std::memmove(block_->data(), rest.data(), rest.size());
  begin_ = 0;
  end_ = rest.size();
}

absl::Status Inflater::Feed(const perf::Record& record, std::endian order) {
  ByteReader in(record.body, order);
  input_ = record.type == perf::RecordType::kCompressed2 ? in.Take(in.U64()) : in.rest();
  if (!in.ok()) return absl::DataLossError("a compressed record claims more data than it holds");
  exhausted_ = false;
  return absl::OkStatus();
}

absl::Status Inflater::Inflate() {
  if (end_ == block_->size()) MoveToFreeBlock();
  ZSTD_outBuffer out{block_->data(), block_->size(), end_};
  ZSTD_inBuffer in{input_.data(), input_.size(), 0};
  const size_t result = ZSTD_decompressStream(context_.get(), &out, &in);
  if (ZSTD_isError(result) != 0) {
    return absl::DataLossError(absl::StrCat("its compressed data is damaged (", ZSTD_getErrorName(result), ")"));
  }
  // Real recordings shrink 5 to 20 times, and with copies of idle stacks a few hundred. zstd can reach 32,768.
  constexpr uint64_t kMaxGrowth = 1000, kUncheckedBytes = uint64_t{16} << 20;
  bytes_in_ += in.pos;
  bytes_out_ += out.pos - end_;
  if (bytes_out_ > kUncheckedBytes + kMaxGrowth * bytes_in_) {
    return absl::DataLossError(absl::StrCat("its compressed data grows more than ", kMaxGrowth,
                                            " times, which is the limit; record it without -z"));
  }
  input_ = input_.subspan(in.pos);
  end_ = out.pos;
  exhausted_ = input_.empty() && out.pos < out.size;
  return absl::OkStatus();
}

}  // namespace memd::perf_data

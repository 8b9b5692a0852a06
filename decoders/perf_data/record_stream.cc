#include "decoders/perf_data/record_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status_macros.h"
#include "decoders/sample_batch.h"

namespace memd::perf_data {
namespace {

using perf::RecordType;
using MaybeItem = std::optional<Item>;

// Reading starts small after a skip, since the next record is likely to be skipped as well.
constexpr size_t kFirstReadAhead = 1024;
// Copying less than this is cheaper than the two system calls that it takes to skip it and come back.
constexpr size_t kLeastSkippedBytes = size_t{12} << 10;
// Far above the highest type in use. A larger one means that the bytes are not a record.
constexpr uint32_t kMaxRecordType = 255;

absl::Status CutShort() { return absl::DataLossError("it ends in the middle of a record"); }
absl::Status NotARecord() { return absl::DataLossError("what follows is not a record"); }

bool IsPlausibleHeader(Bytes bytes, std::endian order) {
  const auto type = Load<uint32_t>(bytes.data(), order);
  return type != 0 && type <= kMaxRecordType && perf::RecordSize(bytes.data(), order) >= perf::kHeaderSize;
}

// Takes a run of samples, or one record of another kind, from the front of `bytes`.
MaybeItem TakeItem(Bytes& bytes, std::endian order, std::optional<uint64_t> file_offset) {
  const Bytes start = bytes;
  std::optional<perf::Record> record = perf::TakeRecord(bytes, order);
  if (!record || record->type != RecordType::kSample) return record;
  Bytes last_body;
  Bytes rest = bytes;
  do {
    last_body = record->body;
    bytes = rest;
    record = perf::TakeRecord(rest, order);
  } while (record && record->type == RecordType::kSample);
  return SampleRun{start.first(start.size() - bytes.size()), last_body, file_offset};
}

uint64_t UnknownIfNegative(uint32_t value) { return std::bit_cast<int32_t>(value) < 0 ? kUnknown : value; }

}  // namespace

bool LooksDamaged(const perf::Record& record, std::endian order) {
  // The kernel has used 22 types, and perf about as many from 64 on.
  constexpr uint32_t kFirstPerfType = 64, kPlausibleTypes = 32;
  const auto type = static_cast<uint32_t>(record.type);
  if (type % kFirstPerfType >= kPlausibleTypes || type >= 2 * kFirstPerfType) return true;
  for (Bytes rest = record.body; rest.size() >= 2 * perf::kHeaderSize; rest = rest.subspan(perf::kHeaderSize)) {
    Bytes bytes = rest;
    if (Load<uint32_t>(rest.data(), order) != static_cast<uint32_t>(RecordType::kSample)) continue;
    const std::optional<perf::Record> inner = perf::TakeRecord(bytes, order);
    if (inner && inner->size() > perf::kHeaderSize && inner->size() % sizeof(uint64_t) == 0 &&
        perf::misc::kCpuMode.Get(inner->misc) != 0)
      return true;
  }
  return false;
}

RecordStream::RecordStream(Input& input, std::endian order, uint64_t begin, std::optional<uint64_t> end)
    : input_(input),
      order_(order),
      limit_(end.value_or(input.size().value_or(kUnknown))),
      offset_(begin),
      buffer_(kMaxItemBytes),
      read_ahead_(kFirstReadAhead) {}

absl::StatusOr<Item> RecordStream::Next() {
  while (true) {
    absl::StatusOr<MaybeItem> item = NextInflated();
    if (item.ok() && !*item) item = trace_.size > 0 ? NextTracePiece() : NextPlain();
    RETURN_IF_ERROR(item.status());
    if (*item) return **std::move(item);
  }
}

absl::StatusOr<MaybeItem> RecordStream::NextInflated() {
  while (inflater_ != nullptr) {
    Bytes bytes = inflater_->output();
    if (bytes.size() >= perf::kHeaderSize && !IsPlausibleHeader(bytes, order_)) return NotARecord();
    if (MaybeItem item = TakeItem(bytes, order_, std::nullopt)) {
      inflater_->Consume(inflater_->output().size() - bytes.size());
      if (auto* run = std::get_if<SampleRun>(&*item)) run->block = inflater_->block();
      return item;
    }
    if (inflater_->exhausted()) break;
    RETURN_IF_ERROR(inflater_->Inflate());
  }
  return std::nullopt;
}

absl::StatusOr<MaybeItem> RecordStream::NextPlain() {
  RETURN_IF_ERROR(Buffer(perf::kHeaderSize));
  if (offset_ > limit_) return CutShort();
  if (buffered().empty() && (inflater_ == nullptr || inflater_->output().empty())) return EndOfRecords{};
  if (buffered().size() < perf::kHeaderSize) return CutShort();
  if (!IsPlausibleHeader(buffered(), order_)) return NotARecord();
  RETURN_IF_ERROR(Buffer(perf::RecordSize(buffered().data(), order_)));

  Bytes bytes = buffered();
  MaybeItem item = TakeItem(bytes, order_, input_.size() ? std::optional(offset_) : std::nullopt);
  if (!item) return CutShort();
  Advance(buffered().size() - bytes.size());
  if (const auto* record = std::get_if<perf::Record>(&*item)) return Unwrap(*record);
  std::get<SampleRun>(*item).follows_foreign_bytes = std::exchange(passed_foreign_bytes_, false);
  return item;
}

// Deals with the records that hold other records, or are followed by data that their size leaves out.
absl::StatusOr<MaybeItem> RecordStream::Unwrap(const perf::Record& record) {
  ByteReader in(record.body, order_);
  switch (record.type) {
    case RecordType::kCompressed:
    case RecordType::kCompressed2:
      if (inflater_ == nullptr) inflater_ = std::make_unique<Inflater>();
      RETURN_IF_ERROR(inflater_->Feed(record, order_));
      break;
    case RecordType::kTracingData:
      Advance(in.U32());
      break;
    case RecordType::kAuxtrace:
      trace_.size = in.U64();
      trace_.position = in.U64();
      in.U64();  // A reference time.
      trace_.ring = in.U32();
      trace_.tid = UnknownIfNegative(in.U32());
      trace_.cpu = UnknownIfNegative(in.U32());
      break;
    default:
      return record;
  }
  if (!in.ok()) return NotARecord();
  passed_foreign_bytes_ = true;
  return std::nullopt;
}

absl::StatusOr<MaybeItem> RecordStream::NextTracePiece() {
  TracePiece piece = trace_;
  piece.size = std::min<uint64_t>({piece.size, kMaxItemBytes, limit_ - std::min(offset_, limit_)});
  if (input_.size() && piece.size >= kLeastSkippedBytes) {
    piece.file_offset = offset_;
  } else {
    RETURN_IF_ERROR(Buffer(piece.size));
    piece.size = std::min<uint64_t>(piece.size, buffered().size());
    piece.bytes = buffered().first(piece.size);
  }
  if (piece.size == 0) return CutShort();
  Advance(piece.size);
  trace_.position += piece.size;
  trace_.size -= piece.size;
  return piece;
}

absl::Status RecordStream::Buffer(size_t size) {
  if (end_ - begin_ >= size) return absl::OkStatus();
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= begin_;
  begin_ = 0;
  while (end_ < size && offset_ + end_ < limit_) {
    const size_t goal =
        std::min<uint64_t>(std::max(size, std::min(end_ + read_ahead_, buffer_.size())), limit_ - offset_);
    ASSIGN_OR_RETURN(const size_t read, input_.ReadAt(offset_ + end_, std::span(buffer_).subspan(end_, goal - end_)));
    if (read == 0) break;
    end_ += read;
    constexpr size_t kGrowth = 4;  // A reader that does not skip soon gets whole buffers.
    read_ahead_ = std::min(kGrowth * read_ahead_, buffer_.size());
  }
  return absl::OkStatus();
}

void RecordStream::Advance(uint64_t size) {
  offset_ += size;
  if (size > end_ - begin_) read_ahead_ = kFirstReadAhead;
  begin_ += std::min<uint64_t>(size, end_ - begin_);
}

}  // namespace memd::perf_data

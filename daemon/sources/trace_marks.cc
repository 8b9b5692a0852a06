#include "daemon/sources/trace_marks.h"

#include <algorithm>

namespace memd {
namespace {

// Moves the first `size` bytes of `chunk` into a chunk of their own.
Chunk TakeFront(Chunk& chunk, size_t size) {
  Chunk front = chunk;
  front.size = size;
  chunk.size -= size;
  chunk.position += size;
  chunk.file_offset += size;
  if (chunk.memory != nullptr) chunk.memory += size;
  return front;
}

}  // namespace

void TraceMarks::Mark(uint64_t position, uint64_t time_ns, bool cut_off) {
  Stop& stop = stops_[position];
  if (stop.time_ns == 0) stop.time_ns = time_ns;
  stop.cut_off |= cut_off;
}

void TraceMarks::Split(Chunk chunk, bool may_be_padded, std::vector<Chunk>& chunks) {
  const bool has_timestamps = std::get<spe::Format>(chunk.format).clock.has_value();
  const uint64_t end = chunk.position + chunk.size;
  auto stop = stops_.begin();
  for (; stop != stops_.end() && stop->first <= end; ++stop) {
    const auto& [position, mark] = *stop;
    settled_ns_ = std::max(settled_ns_, mark.time_ns);
    if (position <= chunk.position) continue;
    const auto next = std::next(stop);
    const bool is_last = next == stops_.end() || next->first > end;
    // A per-task event stops at every context switch. With timestamps, only the last of those stops matters.
    if (has_timestamps && !mark.cut_off && !is_last) continue;
    Chunk& piece = chunks.emplace_back(TakeFront(chunk, position - chunk.position));
    piece.cut_off = mark.cut_off;
    if (mark.time_ns != 0) piece.time_ns = mark.time_ns;
    if (is_last && may_be_padded && chunk.size < 8) chunk.size = 0;
  }
  if (stop != stops_.end() && stop->second.time_ns != 0) chunk.time_ns = stop->second.time_ns;
  stops_.erase(stops_.begin(), stop);
  if (chunk.size > 0) chunks.push_back(chunk);
}

void CountAuxFlags(uint64_t flags, v1::Ledger& ledger) {
  if ((flags & perf::aux::kTruncated) != 0) ledger.set_truncations(ledger.truncations() + 1);
  if ((flags & perf::aux::kCollision) != 0) ledger.set_collisions(ledger.collisions() + 1);
}

}  // namespace memd

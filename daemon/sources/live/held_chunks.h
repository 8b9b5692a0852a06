// Copies of samples that cannot be attributed yet. Left in their rings, they could crowd out the next ones.

#pragma once

#include <cstdint>
#include <vector>

#include "daemon/sources/source.h"

namespace memd {

class HeldChunks {
 public:
  // Moves the chunks out of `round`. Returns false instead if there is no room. A chunk refers to its CPU's events, so
  // it must be released before those are closed.
  bool Take(Round& round) {
    for (const Chunk& chunk : round.chunks) bytes_ += chunk.size;
    if (bytes_ > kMaxBytes) return false;
    for (Chunk& chunk : round.chunks) {
      chunk.memory = copies_.emplace_back(chunk.memory, chunk.memory + chunk.size).data();
      chunks_.push_back(chunk);
    }
    round.chunks.clear();
    return true;
  }

  // Puts all that it holds before the chunks of `round`. Their bytes last until the next call.
  void Release(Round& round) {
    if (chunks_.empty()) copies_.clear();
    round.chunks.insert(round.chunks.begin(), chunks_.begin(), chunks_.end());
    chunks_.clear();
  }

 private:
  // In all, since chunks are held only at startup. Caches and history are still empty then, so the memory is free.
  static constexpr size_t kMaxBytes = size_t{16} << 20;

  std::vector<Chunk> chunks_;
  std::vector<std::vector<uint8_t>> copies_;
  size_t bytes_ = 0;
};

}  // namespace memd

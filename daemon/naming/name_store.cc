#include "daemon/naming/name_store.h"

#include <zstd.h>

#include <algorithm>

namespace memd {

void NameStore::Append(absl::string_view bytes) {
  const absl::string_view plain = bytes.substr(0, max_plain_bytes_ - plain_.size());
  plain_.append(plain.data(), plain.size());
  tail_.append(bytes.data() + plain.size(), bytes.size() - plain.size());
  if (tail_.size() < kBlockBytes) return;
  std::string packed(ZSTD_compressBound(kBlockBytes), '\0');
  size_t done = 0;
  for (; tail_.size() - done >= kBlockBytes; done += kBlockBytes) {
    blocks_.emplace_back(packed, 0, ZSTD_compress(packed.data(), packed.size(), &tail_[done], kBlockBytes, 1));
    packed_bytes_ += sizeof(std::string) + blocks_.back().size();
  }
  tail_ = tail_.substr(done);
}

absl::string_view NameStore::PieceAt(uint64_t offset, std::string& buffer) const {
  if (offset < plain_.size()) return absl::string_view(plain_).substr(offset);
  const size_t block = (offset - plain_.size()) / kBlockBytes;
  const size_t within = (offset - plain_.size()) % kBlockBytes;
  if (block == blocks_.size()) return absl::string_view(tail_).substr(within);
  buffer.resize(kBlockBytes);
  ZSTD_decompress(buffer.data(), buffer.size(), blocks_[block].data(), blocks_[block].size());
  return absl::string_view(buffer).substr(within);
}

std::string NameStore::At(uint64_t offset) const {
  std::string name;
  std::string buffer;
  while (offset + name.size() < size() && name.size() < kMaxNameBytes) {
    const absl::string_view piece = PieceAt(offset + name.size(), buffer).substr(0, kMaxNameBytes - name.size());
    const size_t length = std::min(piece.find('\0'), piece.size());
    name.append(piece.data(), length);
    if (length < piece.size()) break;
  }
  return name;
}

}  // namespace memd

// A binary's string tables. A large C++ program has hundreds of megabytes of them, which compress well.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace memd {

class NameStore {
 public:
  static constexpr size_t kMaxNameBytes = 2048;

  // Whatever comes after `plain_bytes` is compressed.
  explicit NameStore(size_t plain_bytes = ~size_t{0}) : max_plain_bytes_(plain_bytes) {}

  void Append(absl::string_view bytes);
  void ShrinkToFit() { plain_.shrink_to_fit(); }

  // From `offset` up to a NUL.
  std::string At(uint64_t offset) const;

  uint64_t size() const { return plain_.size() + blocks_.size() * kBlockBytes + tail_.size(); }
  size_t bytes() const { return plain_.size() + packed_bytes_ + tail_.size(); }

 private:
  static constexpr size_t kBlockBytes = 16384;

  // From `offset` to the end of the piece that holds it. May use `buffer`.
  absl::string_view PieceAt(uint64_t offset, std::string& buffer) const;

  size_t max_plain_bytes_;
  std::string plain_;
  std::vector<std::string> blocks_;
  std::string tail_;  // Less than a block.
  size_t packed_bytes_ = 0;
};

}  // namespace memd

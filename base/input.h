// Bytes from a file, a stream or memory, for readers that make no system calls of their own.

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/status_macros.h"

namespace memd {

class Input {
 public:
  virtual ~Input() = default;

  // Fills `buffer` from `offset`, and returns how much of it. A file gives less only at its end; a stream gives what
  // has arrived, and 0 at its end.
  virtual absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<uint8_t> buffer) = 0;

  // The size of a file, which any thread may read anywhere. A stream has none, and must be read in order.
  virtual std::optional<uint64_t> size() const = 0;
};

// Like ReadAt(), but gives less only at the end of a stream too.
inline absl::StatusOr<size_t> ReadFully(Input& input, uint64_t offset, std::span<uint8_t> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    ASSIGN_OR_RETURN(const size_t size, input.ReadAt(offset + filled, buffer.subspan(filled)));
    if (size == 0) break;
    filled += size;
  }
  return filled;
}

// Fails with DATA_LOSS if the input ends first.
inline absl::StatusOr<std::string> ReadExactly(Input& input, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  ASSIGN_OR_RETURN(const size_t read, ReadFully(input, offset, {reinterpret_cast<uint8_t*>(bytes.data()), size}));
  if (read < size) return absl::DataLossError("it is cut short");
  return bytes;
}

class MemoryInput final : public Input {
 public:
  explicit MemoryInput(std::string bytes) : bytes_(std::move(bytes)) { bytes_.shrink_to_fit(); }

  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<uint8_t> buffer) override {
    return bytes_.copy(reinterpret_cast<char*>(buffer.data()), buffer.size(),
                       std::min<uint64_t>(offset, bytes_.size()));
  }
  std::optional<uint64_t> size() const override { return bytes_.size(); }

 private:
  std::string bytes_;
};

}  // namespace memd

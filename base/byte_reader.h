// Bounds-checked reading of bytes that were written in either byte order.

#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/strings/string_view.h"

namespace memd {

using Bytes = std::span<const uint8_t>;

inline Bytes BytesOf(absl::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }

// Reads an unsigned integer at any alignment. The caller has checked the bounds.
template <typename T>
T Load(const uint8_t* at, std::endian order) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  if (order == std::endian::native) [[likely]] {
    return value;
  }
  return static_cast<T>(__builtin_bswap64(value) >> (64 - 8 * sizeof(T)));
}

// Reading past the end gives zeros and clears ok(), so a parser checks once, when it is done.
class ByteReader {
 public:
  ByteReader(Bytes bytes, std::endian order) : rest_(bytes), order_(order) {}

  uint8_t U8() { return Read<uint8_t>(); }
  uint16_t U16() { return Read<uint16_t>(); }
  uint32_t U32() { return Read<uint32_t>(); }
  uint64_t U64() { return Read<uint64_t>(); }

  // The next `count` items of `item_size` bytes each. The count may come straight from the input.
  Bytes Take(uint64_t count, size_t item_size = 1) {
    uint64_t size = 0;
    if (__builtin_mul_overflow(count, item_size, &size) || size > rest_.size()) {
      ok_ = false;
      rest_ = rest_.last(0);
      return {};
    }
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  // A field of `size` bytes that holds text up to its first NUL.
  absl::string_view Text(uint64_t size) {
    const Bytes field = Take(size);
    const absl::string_view text(reinterpret_cast<const char*>(field.data()), field.size());
    return text.substr(0, text.find('\0'));
  }

  bool ok() const { return ok_; }
  Bytes rest() const { return rest_; }
  std::endian order() const { return order_; }

 private:
  template <typename T>
  T Read() {
    const Bytes field = Take(sizeof(T));
    return field.empty() ? 0 : Load<T>(field.data(), order_);
  }

  Bytes rest_;
  std::endian order_;
  bool ok_ = true;
};

}  // namespace memd

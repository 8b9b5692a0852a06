#pragma once

#include <cstddef>

namespace memd {

inline void PrefetchBytes(const void* memory, size_t size) {
  constexpr size_t kCacheLineBytes = 64;
  const auto* const bytes = static_cast<const char*>(memory);
  for (size_t at = 0; at < size; at += kCacheLineBytes) __builtin_prefetch(bytes + at);
  if (size > 0) __builtin_prefetch(bytes + size - 1);
}

}  // namespace memd

// Gives each distinct string a small number.

#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"

namespace memd {

class StringPool {
 public:
  int64_t Intern(absl::string_view text) {
    const int64_t next = std::ssize(strings_);
    return indexes_.lazy_emplace(text, [&](const auto& make) { make(Store(text), next); })->second;
  }

  absl::string_view operator[](int64_t index) const { return strings_[index]; }
  const std::vector<absl::string_view>& strings() const { return strings_; }
  size_t size() const { return strings_.size(); }
  size_t bytes() const { return bytes_; }

 private:
  static constexpr size_t kOverheadBytes = 56;
  static constexpr size_t kLeastBlockBytes = 256, kMostBlockBytes = 32 << 10;

  absl::string_view Store(absl::string_view text) {
    if (text.size() > room_) {
      room_ = std::max(text.size(), std::clamp(bytes_, kLeastBlockBytes, kMostBlockBytes));
      next_ = blocks_.emplace_back(std::make_unique_for_overwrite<char[]>(room_)).get();
    }
    const absl::string_view stored(next_, text.copy(next_, text.size()));
    next_ += text.size();
    room_ -= text.size();
    bytes_ += text.size() + kOverheadBytes;
    return strings_.emplace_back(stored);
  }

  std::vector<std::unique_ptr<char[]>> blocks_;
  char* next_ = nullptr;
  size_t room_ = 0;
  std::vector<absl::string_view> strings_;
  absl::flat_hash_map<absl::string_view, int64_t> indexes_;
  size_t bytes_ = 0;
};

}  // namespace memd

// Gives each distinct string a small number.

#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"

namespace memd {

class StringPool {
 public:
  StringPool() = default;
  // A copy's index would point into the original.
  StringPool(StringPool&&) noexcept = default;
  StringPool& operator=(StringPool&&) noexcept = default;

  int64_t Intern(absl::string_view text) {
    if (const auto found = indexes_.find(text); found != indexes_.end()) return found->second;
    bytes_ += text.size() + kOverheadBytes;
    const auto index = static_cast<int64_t>(strings_.size());
    indexes_.emplace(strings_.emplace_back(text), index);
    return index;
  }

  const std::string& operator[](int64_t index) const { return strings_[index]; }
  const std::deque<std::string>& strings() const { return strings_; }
  size_t bytes() const { return bytes_; }

 private:
  static constexpr size_t kOverheadBytes = 80;

  std::deque<std::string> strings_;  // They never move, so `indexes_` can point into them.
  absl::flat_hash_map<absl::string_view, int64_t> indexes_;
  size_t bytes_ = 0;
};

}  // namespace memd

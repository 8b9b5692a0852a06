#include "client/debug/debug_keys.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/printable.h"

namespace memd {
namespace {

constexpr std::pair<absl::string_view, std::string (DebugInfo::*)(uint64_t)> kLookUps[] = {
    {"srcline", &DebugInfo::SourceLine},
    {"inlined", &DebugInfo::Inlined},
    {"type", &DebugInfo::Type},
    {"field", &DebugInfo::Field}};

}  // namespace

DebugInfo& DebugKeys::InfoOf(const std::string& binary) {
  const auto [entry, added] = binaries_.try_emplace(binary, binary, symfs_);
  DebugInfo& info = entry->second;
  if (added && !info.has_dwarf()) lacking_.push_back(Printable(info.path().substr(info.path().rfind('/') + 1)));
  return info;
}

std::string DebugKeys::ValueOf(const Key* key, absl::string_view location, const std::string& binary) {
  if (binary == kFoldedText) return binary;
  const size_t plus = location.rfind('+');
  uint64_t offset = 0;
  if (binary == kUnknownText || plus == absl::string_view::npos ||
      !absl::SimpleHexAtoi(location.substr(plus + 1), &offset)) {
    return std::string(kUnknownText);
  }
  DebugInfo& info = InfoOf(binary);
  const auto* look_up = std::ranges::find_if(kLookUps, [&](const auto& each) { return each.first == key->name; });
  const std::string value = info.has_dwarf() ? (info.*look_up->second)(offset) : "";
  return value.empty() ? std::string(kUnknownText) : Printable(value);
}

std::string DebugKeys::Warning() const {
  constexpr ptrdiff_t kMaxNamed = 3;  // So that the warning fits a line or two.
  if (lacking_.empty()) return "";
  const ptrdiff_t named = std::min(std::ssize(lacking_), kMaxNamed);
  return absl::StrCat("no debug information was found for ",
                      absl::StrJoin(lacking_.begin(), lacking_.begin() + named, ", "),
                      named < std::ssize(lacking_) ? absl::StrCat(" and ", lacking_.size() - named, " more") : "",
                      "; install it, point --symfs at it, or set DEBUGINFOD_URLS");
}

}  // namespace memd

// Looks up the keys that come from debug information.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/debug/debug_info.h"
#include "profile/schema/keys.h"

namespace memd {

class DebugKeys {
 public:
  explicit DebugKeys(std::string symfs) : symfs_(std::move(symfs)) {}

  // Takes the values of InputsOf(key). Printable, and perhaps "unknown" or "other".
  std::string ValueOf(const Key* key, absl::string_view location, const std::string& binary);

  // Takes a value of the key `binary`.
  DebugInfo& InfoOf(const std::string& binary);

  // Which binaries had no debug information, and what to do. Empty if all had.
  std::string Warning() const;

 private:
  const std::string symfs_;
  std::map<std::string, DebugInfo> binaries_;
  std::vector<std::string> lacking_;  // In order of need.
};

}  // namespace memd

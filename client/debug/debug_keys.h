// Looks up the keys that come from debug information.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/string_view.h"
#include "client/debug/debug_info.h"
#include "profile/schema/keys.h"

namespace memd {

// The values of a sample's keys with these names, from which its type and field follow. Any may be "unknown".
struct SampledAccess {
  absl::string_view data;
  absl::string_view binary_daddr;
  absl::string_view code;
  absl::string_view binary;
  Op op;
};

struct LocatedData {
  DataAccess access = {};
  DebugInfo* info = nullptr;  // Of the binary that describes it, if any does.
  absl::string_view binary = {};
};

class DebugKeys {
 public:
  explicit DebugKeys(std::string symfs) : symfs_(std::move(symfs)) {}

  // Announces a call of ValueOf(). Those that are announced together take less time.
  void Expect(const Key* key, std::span<const absl::string_view> inputs);

  // Takes the values of InputsOf(key). What these three give is printable, and perhaps "unknown" or "other".
  std::string ValueOf(const Key* key, std::span<const absl::string_view> inputs);
  // Unlike `srcline`, it is the program's own line where the code of a library such as `std` was inlined.
  std::string SourceLineOf(absl::string_view code, absl::string_view binary);
  DataName NameOf(const SampledAccess& sample);

  // A global variable goes by its address, and anything else by the instruction.
  LocatedData Locate(const SampledAccess& sample);

  // Takes a value of the key `binary`.
  DebugInfo& InfoOf(absl::string_view binary);

  // Which binaries had no debug information, and what to do. Empty if all had.
  std::string Warning() const;

 private:
  struct Place {
    DebugInfo* info;
    uint64_t offset;
  };

  // Nothing unless the binary has DWARF.
  std::optional<Place> PlaceOf(absl::string_view location, absl::string_view binary, bool is_code);
  std::string CodeText(absl::string_view code, absl::string_view binary, std::string (DebugInfo::*look_up)(uint64_t));
  DebugInfo& Open(absl::string_view binary, bool is_code);

  const std::string symfs_;
  absl::node_hash_map<std::string, DebugInfo> binaries_;
  // By binary, the instructions that it has yet to be told of. It is not opened for those alone.
  absl::flat_hash_map<std::string, absl::flat_hash_set<uint64_t>> expected_;
  std::vector<std::string> lacking_;  // In order of need.
};

}  // namespace memd

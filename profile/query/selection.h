// The keys and filters of a request, checked.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "profile/query/name_filter.h"
#include "profile/schema/keys.h"
#include "profile/table/table.h"
#include "proto/memd.pb.h"

namespace memd {

class Selection {
 public:
  enum class Verdict : uint8_t {
    kMatch,
    kMaybe,  // A filtered key has been folded.
    kNoMatch,
  };

  static absl::StatusOr<Selection> Parse(const google::protobuf::RepeatedPtrField<std::string>& keys,
                                         const google::protobuf::RepeatedPtrField<v1::Filter>& filters);

  const KeyList& keys() const { return keys_; }
  const KeyList& filtered_keys() const { return filtered_keys_; }
  // Both of those, and `also`, each once.
  KeyList KeysWith(const Key* also) const;

  // A verdict for each row of `table`, which has all the filtered keys. Only one thread may call it at a time.
  std::vector<Verdict> Judge(const Table& table) const;

 private:
  // What the filters on one key allow: by name or by code, according to its kind.
  struct Allowed {
    bool Has(const Key& key, Code code) const;
    bool HasName(const Key& key, absl::string_view name) const;

    NameFilter names;
    std::vector<Code> wanted_codes;  // Empty if any will do.
    std::vector<Code> excluded_codes;
    // A query reads hundreds of windows with the same names, and testing a symbol means demangling it.
    mutable absl::flat_hash_map<std::string, bool> tested_names;
    mutable size_t tested_bytes = 0;
  };

  absl::Status AddFilter(const v1::Filter& filter);

  KeyList keys_;
  KeyList filtered_keys_;
  std::vector<Allowed> allowed_;  // For each filtered key.
};

}  // namespace memd

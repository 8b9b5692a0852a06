// A row of an answer, with its values as the types that they stand for. The API carries them as text, and this is the
// one place that reads it back.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "decoders/access.h"
#include "decoders/hazard.h"
#include "profile/schema/keys.h"
#include "profile/schema/measures.h"
#include "proto/memd.pb.h"

namespace memd {

class TypedRow {
 public:
  explicit TypedRow(const google::protobuf::RepeatedPtrField<std::string>& keys);

  // Returns false if it does not have a value for each key. `row` must outlive its use.
  bool Set(const v1::Row& row);

  // What was not asked for, was not kept, or comes from a newer daemon is unknown in each of these.
  const Access& access() const { return access_; }
  Hazard hazard() const;
  std::optional<uint64_t> latency_bucket() const { return latency_bucket_; }
  std::optional<uint64_t> Number(absl::string_view key) const;
  // The value of a name, or any other as it prints. Empty for a key that was not asked for.
  const std::string& operator[](absl::string_view key) const;

  const v1::Row& row() const { return *row_; }
  const Measures& measures() const { return measures_; }

 private:
  struct ClassColumn {
    const Key* key;
    int index;
    absl::flat_hash_map<std::string, Code> codes = {};  // Of the values seen so far.
  };

  absl::flat_hash_map<std::string, int> indexes_;
  std::vector<ClassColumn> class_columns_;
  const v1::Row* row_ = nullptr;
  Access access_;
  uint64_t hazard_ = 0;
  std::optional<uint64_t> latency_bucket_;
  Measures measures_;
};

inline bool IsKnown(absl::string_view value) { return !value.empty() && value != kUnknownText && value != kFoldedText; }

}  // namespace memd

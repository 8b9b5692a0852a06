// A struct's members, and what was sampled in each.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/schema/measures.h"
#include "proto/memd.pb.h"

namespace memd {

struct MemberProfile {
  // Where the language lets a member lie.
  enum class Position : uint8_t {
    kFree,
    kFirst,  // A base class, or the pointer to the virtual table.
    kLast,   // An array without a length.
  };

  std::string name = {};  // Bit fields that share bytes are one member, "a|b".
  std::string type = {};
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t alignment = 1;
  Position position = Position::kFree;

  // The samples whose access begins in this member. A page fault is neither a load nor a store, and an atomic update
  // is both.
  Measures all = {};
  Measures loads = {};
  Measures stores = {};
  // The samples of wide accesses that begin in an earlier member and reach this one.
  Measures reached = {};
  // Not 0 if it is written on a falsely shared line. Members have the same number if one thread alone writes them all.
  uint32_t writer_group = 0;
};

struct TypeProfile {
  std::string name = {};  // A value of the key `type`.
  std::string qualified_name = {};
  std::string binary = {};  // A value of that key.
  uint64_t bytes = 0;
  uint64_t alignment = 1;
  std::vector<MemberProfile> members = {};  // By offset.

  Measures total = {};
  // The values of these keys that cost most in it.
  std::string workload = {};
  std::string symbol = {};
};

struct TypeProfiles {
  v1::Summary summary = {};
  uint32_t line_bytes = 64;
  // Costliest first. A struct within another counts for both.
  std::vector<TypeProfile> types = {};
};

// Only memctl has one, since it takes debug information.
class TypeProfiler {
 public:
  virtual ~TypeProfiler() = default;

  // Takes the times and filters of `query`. With a `name` it gives the structs of that name, even if none was sampled.
  // Without one it gives all sampled structs, except those of the standard library.
  virtual absl::StatusOr<TypeProfiles> ProfileTypes(const v1::QueryRequest& query, const std::string& name) = 0;
};

}  // namespace memd

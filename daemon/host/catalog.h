// Numbers for the things that have names, so that no string is on the path of a sample.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/host/object.h"
#include "profile/schema/keys.h"

namespace memd {

using ObjectId = uint32_t;
inline constexpr ObjectId kNoObject = LowBits(location::kObject.bits);

// Belongs to the thread that applies side band.
class Catalog {
 public:
  // Indexed by id. It never changes, so any thread may read it.
  using Snapshot = std::shared_ptr<const std::vector<std::shared_ptr<const Object>>>;

  // Gives kNoObject once 16 million are in use.
  ObjectId Intern(Object object);

  const Object& operator[](ObjectId id) const { return *objects_[id]; }

  Snapshot TakeSnapshot();

  // Frees the ids that are not `in_use`, for reuse. Snapshots keep their meaning.
  void Sweep(const std::vector<bool>& in_use);

  size_t size() const { return ids_.size(); }
  size_t id_limit() const { return objects_.size(); }

 private:
  std::vector<std::shared_ptr<const Object>> objects_;
  absl::flat_hash_map<std::string, ObjectId> ids_;
  std::vector<ObjectId> free_ids_;
  Snapshot snapshot_;  // Null when it is out of date.
};

}  // namespace memd

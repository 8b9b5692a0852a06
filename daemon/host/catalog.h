// Numbers for the things that have names, so that no string is on the path of a sample.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "decoders/perf/side_band.h"
#include "profile/keys.h"

namespace memd {

using ObjectId = uint32_t;
inline constexpr ObjectId kNoObject = LowBits(location::kObject.bits);

// A command, a kind of memory such as "[heap]", or a mapped file.
struct Object {
  std::string name;  // Printable.
  // For a file, what it takes to find it again.
  std::string path;
  perf::FileId file = {};
  uint32_t mapped_by_pid = 0;
  uint64_t mapped_start = 0;
  uint64_t mapped_end = 0;

  // Equal for objects that are the same thing.
  std::string Identity() const;
};

// Belongs to the thread that applies side band.
class Catalog {
 public:
  // Indexed by id. It never changes, so any thread may read it.
  using Snapshot = std::shared_ptr<const std::vector<std::shared_ptr<const Object>>>;

  // Gives kNoObject once 16 million are in use.
  ObjectId Intern(Object object);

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

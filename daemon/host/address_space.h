// What a process has mapped, and what it had mapped a little while ago.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "daemon/host/catalog.h"
#include "daemon/host/timeline.h"

namespace memd {

struct Mapping {
  Interval addresses;
  ObjectId object = kNoObject;
  bool executable = false;
  uint64_t offset = 0;  // Of its first address, within the object; or kUnknown.
  uint64_t since_ns = 0;
  bool shared = false;

  // The part of it that lies in `range`, which it overlaps.
  Mapping Within(Interval range) const;
};

// The kernel does not report munmap, so a mapping lasts until another replaces it.
class AddressSpace {
 public:
  // Twice the kernel's default limit. Beyond it, most must be gone, and the older data mappings are dropped.
  static constexpr size_t kMaxMappings = 131072;

  struct Found {
    // Its addresses are those around the one asked for that have the same answer. For a gap, the object is kNoObject.
    Mapping mapping;
    Interval valid;
  };

  // What a forked child starts with. The two share memory until either changes.
  AddressSpace Inherit() const;

  // Mappings come in time order. Returns about how many more that holds in memory, with any that it had shared.
  size_t Map(const Mapping& mapping);
  void Forget(uint64_t before_ns);
  // Drops half of what it holds, also for those that share it. Code goes last, and before it what is large or new.
  void Halve();

  Found Find(uint64_t address, uint64_t time_ns) const;

  // Where it now has `offset` of a shared object mapped, among its first few thousand mappings.
  std::vector<uint64_t> AddressesOf(ObjectId object, uint64_t offset) const;

  // Rises whenever an answer may have changed.
  uint64_t version() const { return version_; }

  // Once for each mapping. `seen` is for the calls on all spaces, so that what they share is visited once.
  void ForEachObject(absl::flat_hash_set<const void*>& seen, absl::FunctionRef<void(ObjectId)> visit) const;

 private:
  struct Replaced {
    Mapping mapping;
    uint64_t until_ns;
  };
  using Mappings = absl::btree_map<uint64_t, Mapping>;  // By their end.

  void HalveCurrent();
  void HalveReplaced();

  std::shared_ptr<Mappings> current_ = std::make_shared<Mappings>();
  std::vector<Replaced> replaced_;  // In order of `until_ns`.
  uint64_t version_ = 0;
};

}  // namespace memd

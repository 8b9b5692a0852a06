#include "daemon/host/catalog.h"

#include <utility>

namespace memd {

ObjectId Catalog::Intern(Object object) {
  std::string identity = object.Identity();
  if (const auto found = ids_.find(identity); found != ids_.end()) return found->second;
  if (free_ids_.empty()) {
    if (objects_.size() == kNoObject) return kNoObject;
    free_ids_.push_back(static_cast<ObjectId>(objects_.size()));
    objects_.emplace_back();
  }
  const ObjectId id = free_ids_.back();
  free_ids_.pop_back();
  objects_[id] = std::make_shared<const Object>(std::move(object));
  ids_.emplace(std::move(identity), id);
  snapshot_ = nullptr;
  return id;
}

Catalog::Snapshot Catalog::TakeSnapshot() {
  if (snapshot_ == nullptr) snapshot_ = std::make_shared<const decltype(objects_)>(objects_);
  return snapshot_;
}

void Catalog::Sweep(const std::vector<bool>& in_use) {
  for (ObjectId id = 0; id < objects_.size(); ++id) {
    if (in_use[id] || objects_[id] == nullptr) continue;
    ids_.erase(objects_[id]->Identity());
    objects_[id] = nullptr;
    free_ids_.push_back(id);
  }
  snapshot_ = nullptr;
}

}  // namespace memd

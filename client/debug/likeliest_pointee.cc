#include "client/debug/likeliest_pointee.h"

#include <algorithm>

namespace memd {
namespace {

// How much a type tells, least first. Any memory may be addressed as bytes, and a buffer may hold any object.
enum class Detail : uint8_t { kBytes, kScalar, kLibraryMember, kBuffer, kMember };

struct Candidate {
  const Pointee* pointee;
  const MemberPaths* paths;
  Detail detail;
};

Detail DetailOf(const MemberPaths& paths) {
  Detail most = Detail::kBytes;
  for (const MemberPath& path : paths) {
    const bool is_byte = path.leaf->bytes() == 1;
    if (!is_byte) most = std::max(most, Detail::kScalar);
    const bool is_buffer = is_byte && !path.steps.empty() && path.steps.back().member == nullptr;
    for (const MemberPath::Step& step : path.steps) {
      if (step.member == nullptr) continue;
      most = std::max(
          most, step.owner->is_library() ? Detail::kLibraryMember : (is_buffer ? Detail::kBuffer : Detail::kMember));
    }
  }
  return most;
}

// An inlined method of a member has a `this` that points into the outer object.
bool IsPartOf(const Candidate& inner, const Candidate& outer) {
  const MemberPath& path = inner.paths->front();
  const uint64_t offset = path.steps.empty() ? path.offset_in_leaf : path.steps[0].offset;
  return !inner.pointee->type->IsSame(*outer.pointee->type) &&
         std::ranges::any_of(*outer.paths,
                             [&](const MemberPath& each) { return each.Passes(*inner.pointee->type, offset); });
}

}  // namespace

const Pointee* LikeliestPointee(std::span<const Pointee> pointees, uint64_t bytes, FactRules& rules,
                                absl::FunctionRef<int(const DataType&)> depth_of) {
  absl::InlinedVector<Candidate, 4> all;
  for (const Pointee& pointee : pointees) {
    // A wider access through a pointer to bytes is a cast or a copy, and what lies there may be anything.
    if (pointee.type->bytes() == 1 && bytes > 1 && !pointee.type->is_open_ended()) continue;
    const MemberPaths& paths = rules.PathsOf(pointee, bytes);
    if (!paths.empty()) all.push_back({&pointee, &paths, DetailOf(paths)});
  }
  if (all.size() < 2) return all.empty() ? nullptr : all[0].pointee;

  const Detail most = std::ranges::max(all, {}, &Candidate::detail).detail;
  const Candidate* best = nullptr;
  bool is_contradicted = false;
  for (const Candidate& each : all) {
    if (each.detail < most ||
        std::ranges::any_of(
            all, [&](const Candidate& outer) { return outer.detail == most && IsPartOf(each, outer); })) {
      continue;
    }
    if (best == nullptr) {
      best = &each;
    } else if (NameOfObject(*each.paths) == NameOfObject(*best->paths)) {
      // A whole node says more about where its links lead than the links alone.
      if (each.pointee->type->bytes() > best->pointee->type->bytes()) best = &each;
    } else if (const int deeper = depth_of(*each.pointee->type) - depth_of(*best->pointee->type); deeper >= 0) {
      // After a cast, the variable of the inner block is the one that the code means.
      is_contradicted = deeper == 0;
      best = &each;
    }
  }
  return best == nullptr || is_contradicted ? nullptr : best->pointee;
}

}  // namespace memd

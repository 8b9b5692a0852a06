#include "client/debug/member_path.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace memd {
namespace {

using Kind = DataType::Kind;
using Member = DataType::Member;
using Step = MemberPath::Step;

// Unions within unions multiply the ways to an offset. A search that visits more types than this finds nothing.
constexpr int kMaxVisits = 4096;
// Of the members that share some bytes, up to this many are listed.
constexpr size_t kMaxListed = 4;

class PathSearch {
 public:
  explicit PathSearch(uint64_t bytes) : bytes_(bytes) {}

  MemberPaths Run(const DataType& type, uint64_t offset, uint64_t stride) && {
    if (offset < type.bytes() || (type.is_open_ended() && static_cast<int64_t>(offset) >= 0))
      Visit(type, offset, stride, /*is_array_next=*/false);
    if (visits_ > kMaxVisits) return {};
    // Of a union's members, those that hold the whole access are the ones that it can mean.
    const auto holds_access = [&](const MemberPath& path) {
      const bool is_bit_field = !path.steps.empty() && path.steps.back().member != nullptr &&
                                path.steps.back().member->kind == Member::kBitField;
      return is_bit_field || path.offset_in_leaf + bytes_ <= path.leaf->bytes();
    };
    if (std::ranges::any_of(found_, holds_access)) std::erase_if(found_, std::not_fn(holds_access));
    return std::move(found_);
  }

 private:
  void Visit(const DataType& type, uint64_t offset, uint64_t stride, bool is_array_next) {
    if (++visits_ > kMaxVisits || std::ssize(path_.steps) == kMaxDieDepth) return;
    if (type.kind() == Kind::kArray) return VisitArray(type, offset, stride, is_array_next);
    if (type.kind() == Kind::kStruct) return VisitStruct(type, offset, stride, is_array_next);
    // One instruction may copy several members, but it then starts where the first does.
    if (stride != 0 || offset >= type.bytes() || (offset != 0 && offset + bytes_ > type.bytes())) return;
    Found(type, offset);
  }

  void VisitArray(const DataType& array, uint64_t offset, uint64_t stride, bool is_array_next) {
    const uint64_t element = array.target().bytes();
    if (element == 0) return;
    if (stride != 0 && !array.is_open_ended() && array.bytes() > element) {
      // `next[i - 1]` looks like the last element of the array before `next`.
      if (is_array_next && offset + element >= array.bytes()) return;
      if (stride >= array.bytes()) return;
    }
    path_.steps.push_back({&array, nullptr, offset});
    Visit(array.target(), offset % element, stride % element == 0 ? 0 : stride, /*is_array_next=*/false);
    path_.steps.pop_back();
  }

  void VisitStruct(const DataType& type, uint64_t offset, uint64_t stride, bool is_array_next) {
    const std::span<const Member> members = type.members();
    uint64_t bit_fields_end = 0;  // An access to one bit field may be meant for any other that it covers.
    for (const Member& member : members) {
      if (member.offset > offset && member.offset >= bit_fields_end) break;
      const bool is_last = &member == &members.back();
      const bool is_within = member.offset <= offset &&
                             (offset - member.offset < member.bytes || (is_last && member.type->is_open_ended()));
      path_.steps.push_back({&type, &member, offset});
      if (member.kind == Member::kBitField) {
        if (is_within) bit_fields_end = offset + (bytes_ != 0 ? bytes_ : member.type->bytes());
        if (stride == 0 && (is_within || member.offset > offset)) Found(*member.type, 0);
      } else if (is_within) {
        Visit(*member.type, offset - member.offset, stride, is_last ? is_array_next : IsArray(*(&member)[1].type));
      }
      path_.steps.pop_back();
    }
  }

  static bool IsArray(const DataType& type) {
    return type.kind() == Kind::kArray || type.role() == LibraryRole::kArray;
  }

  void Found(const DataType& leaf, uint64_t offset) {
    path_.leaf = &leaf;
    path_.offset_in_leaf = offset;
    found_.push_back(path_);
  }

  const uint64_t bytes_;
  int visits_ = 0;
  MemberPath path_;
  MemberPaths found_;
};

bool IsOwnStruct(const Step& step) { return step.member != nullptr && !step.owner->is_library(); }

// One that means nothing to a reader, as against what it holds.
bool IsWrapper(const Step& step) {
  const LibraryRole::Kind role = step.owner->role();
  return step.member == nullptr || role == LibraryRole::kArray || role == LibraryRole::kStorage ||
         role == LibraryRole::kNode;
}

// Such as {"slots", "[]", "hits"}.
using Parts = std::vector<absl::string_view>;

Parts PartsOf(std::span<const Step> steps) {
  Parts parts;
  for (const Step& step : steps) {
    if (step.member == nullptr) {
      parts.emplace_back("[]");
    } else if (!step.owner->is_library()) {
      if (!step.member->name.empty()) parts.emplace_back(step.member->name);
    } else if (step.owner->role() != LibraryRole::kArray) {
      break;
    }
  }
  return parts;
}

// In a library's type only the innermost member has a name worth reading.
Parts InnermostPart(std::span<const Step> steps) {
  for (size_t i = steps.size(); i-- > 0;) {
    if (!IsWrapper(steps[i]) && !steps[i].member->name.empty()) return {steps[i].member->name};
  }
  return {};
}

// What all have in common. Bit fields, and the members of an anonymous union, are then listed as "a|b".
std::string Joined(const std::vector<Parts>& all, bool lists_rest) {
  std::string text;
  for (size_t i = 0;; ++i) {
    Parts next;
    for (const Parts& parts : all) {
      if (i == parts.size()) return text;
      if (std::ranges::count(next, parts[i]) == 0) next.push_back(parts[i]);
    }
    if (next.size() > 1 && !lists_rest && i > 0) return text;
    if (next.size() > kMaxListed) next = {next.front(), "...", next.back()};
    absl::StrAppend(&text, next[0] == "[]" ? "" : ".", absl::StrJoin(next, "|"));
    if (next.size() > 1) return text;
  }
}

// Whether the paths part within a union that is itself a named member, which then says enough.
bool PartInNamedUnion(const MemberPaths& paths) {
  const Member* last = nullptr;
  for (size_t i = 0; i < paths[0].steps.size(); ++i) {
    const Member* member = paths[0].steps[i].member;
    const auto is_alike = [&](const MemberPath& path) {
      return i < path.steps.size() && path.steps[i].member == member;
    };
    if (!std::ranges::all_of(paths, is_alike))
      return member != nullptr && member->kind != Member::kBitField && (last == nullptr || !last->name.empty());
    last = member;
  }
  return false;
}

}  // namespace

bool MemberPath::Passes(const DataType& type, uint64_t offset) const {
  return (leaf->IsSame(type) && offset_in_leaf == offset) || std::ranges::any_of(steps, [&](const Step& step) {
           return step.offset == offset && step.owner->IsSame(type);
         });
}

MemberPaths PathsTo(const DataType& type, uint64_t offset, uint64_t stride, uint64_t bytes) {
  return PathSearch(bytes).Run(type, offset, stride);
}

DataName NameOfObject(const MemberPaths& paths) {
  if (paths.empty()) return {};
  // A library's union may offer the same object in several ways, or the program's own beside mere bytes.
  const bool has_own =
      std::ranges::any_of(paths, [](const MemberPath& path) { return std::ranges::any_of(path.steps, IsOwnStruct); });
  const DataType* root = nullptr;
  std::vector<Parts> all;
  for (const MemberPath& path : paths) {
    const auto* first =
        has_own ? std::ranges::find_if(path.steps, IsOwnStruct) : std::ranges::find_if_not(path.steps, IsWrapper);
    if (first == path.steps.end()) continue;
    if (root != nullptr && !root->IsSame(*first->owner)) return {};
    root = first->owner;
    const std::span<const Step> rest(first, path.steps.end());
    Parts parts = has_own ? PartsOf(rest) : Parts();
    all.push_back(parts.empty() ? InnermostPart(rest) : std::move(parts));
  }
  if (root == nullptr) return {paths[0].leaf->name(), ""};
  const std::string suffix = Joined(all, !PartInNamedUnion(paths));
  return {root->name(), suffix.empty() ? "" : root->name() + suffix};
}

std::string SuffixOfVariable(const MemberPaths& paths) {
  std::vector<Parts> all;
  for (const MemberPath& path : paths) all.push_back(PartsOf(path.steps));
  return all.empty() ? "" : Joined(all, !PartInNamedUnion(paths));
}

}  // namespace memd

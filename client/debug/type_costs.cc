#include "client/debug/type_costs.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "client/debug/enrich.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

using Member = DataType::Member;
using Position = MemberProfile::Position;

std::string DeclaredType(const Member& member) {
  const std::optional<Dwarf_Die> type = member.die ? TypeOf(*member.die) : std::nullopt;
  if (member.kind == Member::kVirtualTable) return "void*";
  std::string name = type ? DeclaredName(*type) : member.type->name();
  const uint64_t element_bytes = member.type->kind() == DataType::Kind::kArray ? member.type->target().bytes() : 0;
  if (element_bytes != 0 && member.bytes != 0 && absl::EndsWith(name, "[]"))
    name.insert(name.size() - 1, absl::StrCat(member.bytes / element_bytes));
  return name;
}

MemberProfile ProfileOf(const Member& member, const DataType& owner) {
  MemberProfile profile{member.name, Printable(DeclaredType(member)), member.offset, member.bytes};
  if (member.name.empty()) profile.name = member.kind == Member::kBase ? "(base)" : "(anonymous)";
  profile.name = Printable(profile.name);
  const uint64_t declared = member.die ? NumberAt(*member.die, DW_AT_alignment).value_or(1) : 1;
  profile.alignment = std::min(std::max(member.type->alignment(), declared), owner.alignment());
  if (member.offset % profile.alignment != 0) profile.alignment = 1;
  if (member.kind == Member::kBase || member.kind == Member::kVirtualTable) profile.position = Position::kFirst;
  if (member.type->is_open_ended()) profile.position = Position::kLast;
  return profile;
}

// Members that share bytes become one, as they can only be moved together.
std::vector<MemberProfile> MembersOf(const DataType& type) {
  std::vector<MemberProfile> members;
  const Member* previous = nullptr;
  for (const Member& member : type.members()) {
    MemberProfile next = ProfileOf(member, type);
    const bool continues_bits = previous != nullptr && previous->kind == Member::kBitField &&
                                member.kind == Member::kBitField && member.offset % member.type->alignment() != 0;
    const bool overlaps = previous != nullptr && member.offset < members.back().offset + members.back().bytes;
    if (overlaps && previous->kind == Member::kBase) {  // It lies in the padding at the base's end.
      members.back().bytes = member.offset - members.back().offset;
      members.push_back(std::move(next));
    } else if (overlaps || continues_bits) {
      MemberProfile& group = members.back();
      absl::StrAppend(&group.name, "|", next.name);
      if (group.type != next.type) group.type = "(several)";
      group.bytes = std::max(group.bytes, next.offset + next.bytes - group.offset);
      if (next.offset == group.offset) group.alignment = std::max(group.alignment, next.alignment);
    } else {
      members.push_back(std::move(next));
    }
    previous = &member;
  }
  return members;
}

// Takes "Order", "shop::Order", "struct Order", or "Slot" for "Slot<int>".
bool IsNamed(const TypeProfile& type, absl::string_view name) {
  const absl::string_view whole = type.qualified_name;
  const absl::string_view bare =
      absl::EndsWith(whole, ">") ? whole.substr(0, whole.rfind(type.name) + type.name.find('<')) : whole;
  return std::ranges::any_of(std::array{whole, bare}, [&](absl::string_view each) {
    return each == name || absl::EndsWith(each, absl::StrCat("::", name));
  });
}

class Counter {
 public:
  explicit Counter(DebugKeys& keys) : keys_(keys) {}

  static constexpr absl::string_view kKeys = "data,binary_daddr,code,binary,op,locked,workload,symbol";
  void Add(const TypedRow& row) {
    const Access& access = row.access();
    const Measures& measures = row.measures();
    if (IsKnown(row["binary"])) binaries_[row["binary"]] += measures;
    const LocatedData data = keys_.Locate({row["data"], row["binary_daddr"], row["code"], row["binary"], access.op});
    ForEachMember(data, [&](Struct& owner, size_t index, uint64_t offset) {
      std::vector<MemberProfile>& members = owner.profile.members;
      owner.profile.total += measures;
      owner.workloads.Add(row["workload"], measures.CostWithin(measures));
      owner.symbols.Add(row["symbol"], measures.CostWithin(measures));
      members[index].all += measures;
      if (access.op == Op::kLoad) members[index].loads += measures;
      if (access.Writes()) members[index].stores += measures;
      for (size_t next = index + 1; next < members.size() && members[next].offset < offset + data.access.bytes; ++next)
        members[next].reached += measures;
    });
  }

  // Returns whether it found any member that is written on a falsely shared line.
  bool MarkContended(const v1::SharingReport& report) {
    bool has_any = false;
    for (const v1::SharingReport::Line& line : report.rows()) {
      if (line.verdict() != "false" && line.verdict() != "mixed") continue;
      for (const v1::SharingReport::Offset& at : line.offsets()) {
        if (at.stores() == 0) continue;
        ForEachMember(keys_.Locate(AccessAt(at)), [&](Struct& owner, size_t index, uint64_t /*offset*/) {
          owner.writers[index];
          has_any = true;
        });
      }
    }
    return has_any;
  }

  static constexpr absl::string_view kWriterKeys = "line,line_place,binary_daddr,code,binary,op,locked,tid";
  void AddWriter(const TypedRow& row) {
    if (!row.Number("line") || !row.access().Writes()) return;
    const SampledAccess sample{row["line_place"], row["binary_daddr"], row["code"], row["binary"], row.access().op};
    ForEachMember(keys_.Locate(sample), [&](Struct& owner, size_t index, uint64_t /*offset*/) {
      if (const auto marked = owner.writers.find(index); marked != owner.writers.end())
        marked->second.insert(row["tid"]);
    });
  }

  std::vector<TypeProfile> Finish(absl::string_view name) {
    std::vector<Struct*> chosen;
    for (auto& [id, each] : structs_) {
      if (name.empty() ? !each.is_library : IsNamed(each.profile, name)) chosen.push_back(&each);
    }
    if (chosen.empty() && !name.empty()) chosen = Search(name);
    std::vector<TypeProfile> profiles;
    for (Struct* each : chosen) profiles.push_back(Finished(*each));
    std::ranges::stable_sort(profiles, std::ranges::greater(),
                             [](const TypeProfile& each) { return each.total.rank(); });
    return profiles;
  }

 private:
  struct Struct {
    TypeProfile profile;
    bool is_library = false;
    Votes workloads;
    Votes symbols;
    std::map<size_t, std::set<std::string>> writers;  // The threads that write each contended member.
  };

  Struct& StructOf(const DataType& type, DebugInfo& info, absl::string_view binary) {
    Struct*& known = by_type_[&type];
    if (known != nullptr) return *known;
    const std::string qualified_name = Printable(info.QualifiedName(type));
    const auto [entry, is_new] = structs_.try_emplace({qualified_name, type.bytes(), std::string(binary)});
    known = &entry->second;
    if (is_new) {
      known->profile = {Printable(type.name()), qualified_name,   std::string(binary),
                        type.bytes(),           type.alignment(), MembersOf(type)};
      known->is_library = type.is_library();
    }
    return *known;
  }

  // For each struct that the access is sure to lie in.
  void ForEachMember(const LocatedData& data, absl::FunctionRef<void(Struct&, size_t index, uint64_t offset)> visit) {
    if (data.access.paths == nullptr) return;
    const MemberPaths& paths = *data.access.paths;
    for (const MemberPath::Step& step : paths[0].steps) {
      const auto passes = [&](const MemberPath& path) { return path.Passes(*step.owner, step.offset); };
      if (step.member == nullptr || !std::ranges::all_of(paths, passes)) continue;
      Struct& owner = StructOf(*step.owner, *data.info, data.binary);
      const std::vector<MemberProfile>& members = owner.profile.members;
      const auto after = std::ranges::upper_bound(members, step.offset, {}, &MemberProfile::offset);
      if (after != members.begin()) visit(owner, after - members.begin() - 1, step.offset);
    }
  }

  // For a typedef's name, or a struct without samples: in the sampled binaries, from the costliest on.
  std::vector<Struct*> Search(absl::string_view name) {
    std::vector<std::pair<std::string, Measures>> binaries(binaries_.begin(), binaries_.end());
    std::ranges::stable_sort(binaries, std::ranges::greater(), [](const auto& each) { return each.second.rank(); });
    const size_t scope_end = name.substr(0, name.find('<')).rfind("::");
    const bool is_qualified = scope_end != absl::string_view::npos;
    std::vector<Struct*> found;
    for (const auto& [binary, cost] : binaries) {
      DebugInfo& info = keys_.InfoOf(binary);
      if (!info.has_dwarf()) continue;
      for (const DataType* type : info.StructsNamed(is_qualified ? name.substr(scope_end + 2) : name)) {
        Struct* each = &StructOf(*type, info, binary);
        if ((!is_qualified || IsNamed(each->profile, name)) && std::ranges::count(found, each) == 0)
          found.push_back(each);
      }
      if (!found.empty()) break;
    }
    return found;
  }

  static TypeProfile Finished(const Struct& counted) {
    TypeProfile profile = counted.profile;
    profile.workload = counted.workloads.Winner();
    profile.symbol = counted.symbols.Winner();
    std::map<std::string, uint32_t> groups;  // By the one thread that writes their members.
    for (const auto& [index, threads] : counted.writers) {
      const auto own = static_cast<uint32_t>(index + 1);
      profile.members[index].writer_group =
          threads.size() == 1 ? groups.emplace(*threads.begin(), own).first->second : own;
    }
    return profile;
  }

  DebugKeys& keys_;
  std::map<std::tuple<std::string, uint64_t, std::string>, Struct> structs_;  // By name, size and binary.
  absl::flat_hash_map<const DataType*, Struct*> by_type_;
  std::map<std::string, Measures> binaries_;
};

absl::string_view WithoutKeyword(absl::string_view name) {
  name = absl::StripAsciiWhitespace(name);
  for (const absl::string_view keyword : {"struct ", "class ", "union ", "::"}) absl::ConsumePrefix(&name, keyword);
  return absl::StripAsciiWhitespace(name);
}

}  // namespace

absl::StatusOr<TypeProfiles> CountCostsByMember(const v1::QueryRequest& query, absl::string_view name, Backend& backend,
                                                DebugKeys& keys) {
  Counter counter(keys);
  TypeProfiles profiles;
  ASSIGN_OR_RETURN(profiles.summary, AskRows(backend, WithOnlyKeys(query, Counter::kKeys),
                                             [&](const TypedRow& row) { counter.Add(row); }));
  const v1::Abilities& abilities = profiles.summary.source().abilities();
  if (abilities.line_bytes() != 0) profiles.line_bytes = abilities.line_bytes();

  if (abilities.contention() != v1::Abilities::CONTENTION_NONE) {
    v1::AnalysisRequest request;
    *request.mutable_query() = OverTimeOf(profiles.summary, WithOnlyKeys(query, ""));
    ASSIGN_OR_RETURN(const v1::SharingReport sharing, AnalyzeSharing(request, backend));
    if (counter.MarkContended(sharing)) {
      RETURN_IF_ERROR(AskRows(backend, WithOnlyKeys(request.query(), Counter::kWriterKeys), [&](const TypedRow& row) {
                        counter.AddWriter(row);
                      }).status());
    }
  }
  profiles.types = counter.Finish(WithoutKeyword(name));
  return profiles;
}

}  // namespace memd

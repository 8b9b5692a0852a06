#include "profile/window/roles.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/check.h"

namespace memd {
namespace {

constexpr absl::string_view kClass = "op,mem,hops,snoop,tlb,locked,blocked,footprint";
constexpr absl::string_view kEvents =
    "event,events,inst_type,icache,hazard_stage,hazard_reason,stall_stage,stall_reason";
constexpr absl::string_view kProcess = "workload,cgroup,pod,container,comm,pid";
constexpr absl::string_view kMapping = "dso_daddr,data_kind,mapping_size,data_page_size";

// Enough for thirty classes in each of 256 workloads, so that their totals stay exact in the smallest window.
constexpr size_t kLeastWorkloadBytes = 256 << 10;
// A few dozen rows.
constexpr size_t kLeastBytes = 1 << 10;
// There are a few hundred classes at most, so their table never reaches this size. The ledger needs that table to be
// exact.
constexpr size_t kAllClassesBytes = 16 << 20;

KeyList Union(std::initializer_list<absl::string_view> lists) {
  KeySet all;
  for (const absl::string_view names : lists) {
    for (const Key* key : Keys(names)) all.Add(key);
  }
  return all.List();
}

std::vector<Role> MakeRoles() {
  using enum Role::Kind;
  std::vector<Role> roles = {
      {"classes", kTotals, Union({kClass}), 0, kAllClassesBytes},
      {"symbols", kTotals, Union({kClass, kEvents, "dso,symbol"}), 16, kLeastBytes},
      {"workloads", kTotals, Union({kClass, "workload"}), 4, kLeastWorkloadBytes},
      {"events", kTotals, Union({kClass, kEvents, "workload"}), 3, kLeastBytes},
      {"latencies", kTotals, Union({"workload,op,mem,hops,snoop,latency"}), 5, kLeastBytes},
      {"processes", kTotals, Union({kClass, kEvents, kProcess}), 11, kLeastBytes},
      {"cpus", kTotals, Union({kClass, kEvents, "cpu,cpu_node"}), 11, kLeastBytes},
      {"kinds", kSummary, Union({kClass, kEvents, "data_kind"}), 1},
      {"lines", kLines,
       Union(
           {kClass, kProcess,
            "line,line_offset,line_place,concurrent,access_size,tid,dso,symbol,code,binary,symbol_daddr,binary_daddr"}),
       6, kLeastBytes},
      {"mappings", kSummary, Union({kClass, kProcess, kMapping, "symbol_daddr,cpu_node,data_node"}), 6},
      {"ranges", kSummary, Union({kProcess, kMapping, "op,tlb,footprint,access_size,hot_range"}), 4},
      {"functions", kSummary, Union({kClass, kEvents, "workload,comm,dso,symbol,dso_daddr,data_kind,symbol_daddr"}), 13,
       kLeastBytes},
      {"instructions", kSummary, Union({kClass, kEvents, "workload,comm,dso,symbol,code,binary,symbol_to"}), 8},
  };
  KeySet all(Keys("data"));
  for (const Role& role : roles) {
    for (const Key* key : role.keys) all.Add(key);
  }
  // Stacks repeat so much that they compress to a twentieth, and so their share can be this large.
  constexpr absl::string_view kStackKeys =
      "tid,dso,symbol,code,binary,caller,stack,dso_daddr,data_kind,symbol_daddr,data,binary_daddr";
  roles.push_back({"stacks", kStacks, Union({kClass, kEvents, kProcess, kStackKeys}), 100, kLeastBytes});
  roles.push_back({"detail", kDetail, all.List(), 12, 2 * kLeastBytes});
  return roles;
}

}  // namespace

std::span<const Role> Roles() {
  static const auto& roles = *new std::vector<Role>(MakeRoles());
  return roles;
}

const Role* RoleOrNull(absl::string_view name) {
  const auto found = std::ranges::find(Roles(), name, &Role::name);
  return found == Roles().end() ? nullptr : &*found;
}

const Role& RoleNamed(absl::string_view name) {
  const Role* const role = RoleOrNull(name);
  CHECK(role != nullptr);
  return *role;
}

bool AsksForStacks(const KeyList& keys) {
  return Contains(keys, KeyNamed("stack")) || Contains(keys, KeyNamed("caller"));
}

absl::Status CheckKept(const KeyList& keys) {
  const KeyList& with_stacks = RoleNamed("stacks").keys;
  const bool asks_for_stacks = AsksForStacks(keys);
  for (const Key* key : keys) {
    if (asks_for_stacks && Contains(with_stacks, key)) continue;
    if (Contains(Roles().back().keys, key)) {
      if (!asks_for_stacks) continue;
      return absl::FailedPreconditionError(
          absl::StrCat("a daemon or snapshot does not keep ", key->name,
                       " together with stacks; leave one of them out, or ask a perf.data file with -i"));
    }
    return absl::FailedPreconditionError(
        absl::StrCat("a daemon or snapshot does not keep ", key->name,
                     "; ask a perf.data file with -i, or list it with `memctl samples`"));
  }
  return absl::OkStatus();
}

}  // namespace memd

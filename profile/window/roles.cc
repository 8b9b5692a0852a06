#include "profile/window/roles.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "profile/table/table.h"

namespace memd {
namespace {

constexpr absl::string_view kClass = "op,mem,hops,snoop,tlb,locked,blocked";
constexpr absl::string_view kProcess = "workload,cgroup,pod,container,comm,pid";
constexpr absl::string_view kHazards = "inst_type,icache,hazard_stage,hazard_reason,stall_stage,stall_reason";

KeyList WithClass(absl::string_view names) { return Keys(absl::StrCat(names, ",", kClass)); }

bool HasAll(const KeyList& all, const KeyList& some) {
  return std::ranges::all_of(some, [&](const Key* key) { return Contains(all, key); });
}

// The largest subsets of `keys` that some table has.
std::vector<std::string> PossibleCombinations(const KeyList& keys) {
  std::vector<KeyList> subsets;
  for (const TableType& type : TableTypes()) {
    if (!Serves(KeySet(type.keys), keys)) continue;
    KeyList& subset = subsets.emplace_back(keys);
    std::erase_if(subset, [&](const Key* key) { return !Contains(type.keys, key) || key == KeyNamed("op"); });
  }
  std::ranges::stable_sort(subsets, std::greater(), &KeyList::size);
  std::vector<std::string> combinations;
  for (auto subset = subsets.begin(); subset != subsets.end(); ++subset) {
    const auto covers = [&](const KeyList& larger) { return HasAll(larger, *subset); };
    if (std::none_of(subsets.begin(), subset, covers)) combinations.push_back(JoinNames(*subset, ","));
  }
  return combinations;
}

}  // namespace

const std::vector<TableType>& TableTypes() {
  static const auto& types = *new std::vector<TableType>{
      {WithClass("workload"), 0, 256},
      {Keys("workload,op,event,events"), 2},
      {Keys("workload,op,mem,hops,snoop,latency"), 7},
      {WithClass(absl::StrCat(kProcess, ",dso_daddr,data_kind,symbol_daddr,data_page_size,cpu_node,data_node")), 7},
      {WithClass(absl::StrCat(kProcess, ",tid,cpu,cpu_node")), 8},
      {Keys(absl::StrCat(kProcess, ",dso_daddr,data_kind,mapping_size,data_page_size,op,tlb,hot_range")), 4},
      {WithClass("workload,comm,dso,symbol,dso_daddr,data_kind,symbol_daddr"), 31},
      {Keys(absl::StrCat("workload,comm,dso,symbol,op,tlb,locked,blocked,event,events,", kHazards)), 8},
      {WithClass(absl::StrCat(kProcess, ",dso,symbol,dso_daddr,data_kind,symbol_daddr,cpu_node,data_node")), 10},
      {WithClass(absl::StrCat("workload,comm,dso,symbol,code,binary,symbol_to,event,events,", kHazards)), 11},
      {WithClass("workload,comm,dso,symbol,dso_daddr,data_kind,symbol_daddr,data,binary_daddr"), 4},
      {WithClass(
           absl::StrCat(kProcess, ",line,line_offset,line_place,tid,dso,symbol,code,binary,symbol_daddr,binary_daddr")),
       8},
  };
  return types;
}

const KeyList& DetailKeys() {
  static const KeyList& keys = *new KeyList([] {
    KeySet all;
    for (const TableType& type : std::span(TableTypes()).subspan(kTotalsTables)) {
      for (const Key* key : type.keys) all.Add(key);
    }
    return all.List();
  }());
  return keys;
}

KeyList LineOnlyKeys(const KeyList& keys) {
  using enum Column;
  constexpr ColumnSet kOfEverySample = {kAccess, kHazard, kLatencyBucket, kWorkload, kCgroup, kComm, kPid};
  KeyList detail = Contains(keys, KeyNamed("line")) && keys != DetailKeys() ? keys : KeyList();
  std::erase_if(detail, [&](const Key* key) { return kOfEverySample.Has(key->column); });
  return detail;
}

void KeepToLines(const KeyList& keys, v1::Table& table) {
  const KeyList detail = LineOnlyKeys(keys);
  for (v1::Table::Column& column : *table.mutable_columns()) {
    if (!Contains(detail, KeyNamed(column.key()))) continue;
    const Code* line = ColumnOf(table, KeyNamed("line"));
    for (Code& code : *column.mutable_codes()) code = *line++ == kUnknownCode ? kUnknownCode : code;
  }
}

bool Serves(KeySet table, const KeyList& keys) {
  static const KeyList& line_keys = *new KeyList(Keys("line,line_offset,line_place"));
  return !table.Has(line_keys[0]) || table.Has(KeyNamed("hot_range")) ||
         std::ranges::any_of(line_keys, [&](const Key* key) { return Contains(keys, key); });
}

absl::StatusOr<size_t> ChooseTable(const KeyList& keys) {
  const std::vector<TableType>& types = TableTypes();
  const auto found = std::ranges::find_if(
      types, [&](const TableType& type) { return HasAll(type.keys, keys) && Serves(KeySet(type.keys), keys); });
  if (found != types.end()) return found - types.begin();
  for (const Key* key : keys) {
    if (std::ranges::none_of(types, [&](const TableType& type) { return Contains(type.keys, key); })) {
      return absl::FailedPreconditionError(
          absl::StrCat("a daemon or snapshot does not keep ", key->name,
                       "; ask a perf.data file with -i, or list it with `memctl samples`"));
    }
  }
  return absl::FailedPreconditionError(
      absl::StrCat("a daemon or snapshot does not keep these keys together; sort and filter by ",
                   absl::StrJoin(PossibleCombinations(keys), " or by ")));
}

}  // namespace memd

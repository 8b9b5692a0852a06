// Findings of cache misses, TLB misses and remote memory.

#pragma once

#include "absl/status/statusor.h"
#include "profile/explain/find_sharing.h"

namespace memd {

// All keys that it asks for itself.
inline constexpr absl::string_view kMissKeys =
    "workload,symbol,dso_daddr,symbol_daddr,cpu_node,data_node,op,mem,hops,snoop,tlb";

absl::StatusOr<Findings> FindMisses(const Survey& survey, const SharingFindings& sharing);

}  // namespace memd

// What DWARF says about a function's instructions: where its variables are, and which functions it calls.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/debug/flow_graph.h"
#include "client/debug/value_facts.h"

namespace memd {

// A register, or else the canonical frame address, points into an object.
struct Binding {
  std::optional<int> reg;
  Pointee pointee;
  // The part of the object that is really there. A compiler may keep the rest in registers.
  Interval part = {};
  size_t scope = 0;
  bool is_variable = false;  // The object is the variable itself, and not what that points to.
};

struct LocalVariables {
  struct Scope {
    std::vector<Interval> ranges;
    int depth;  // 0 within the standard library, whose variables say least about what the program means.
  };

  static LocalVariables Of(Dwarf_Die function, const FlowGraph& graph, const CallingConvention& convention,
                           DwarfIndex& index, TypeTable& types, FactRules& rules);

  // How many blocks and inlined calls lie around the variable, counting the function; 0 if `address` is outside them.
  int DepthAt(const Binding& binding, uint64_t address) const;

  std::vector<Scope> scopes;
  std::vector<Binding> bindings;
  std::vector<std::vector<uint32_t>> bindings_by_step;  // Those that hold just before each step.
  absl::flat_hash_map<size_t, Dwarf_Die> callees;       // By step.
};

}  // namespace memd

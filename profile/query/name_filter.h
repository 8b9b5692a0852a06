// Tests names against the filters on one key: exact values, patterns with `*`, and exclusions.

#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "profile/schema/keys.h"
#include "proto/memd.pb.h"

namespace memd {

// The value or pattern that a filter has, whichever kind it is.
const std::string& OperandOf(const v1::Filter& filter);
// As it is typed: "mem=RAM" or "symbol!=*memset*".
std::string FilterText(const v1::Filter& filter);

// Whether the key's values are functions, types or stacks, which tables shorten. A filter accepts the short form too.
bool HoldsCppNames(const Key& key);
// ShortName() of one such name, or of each frame of a stack.
std::string ShortFrames(absl::string_view stack);

// Whether `text` has a `*` that is meant as a wildcard. Those of "f(char*)" and "operator*" are part of the name.
bool HasWildcard(absl::string_view text);
// In `pattern`, each `*` stands for any text.
bool MatchesPattern(absl::string_view pattern, absl::string_view text);

class NameFilter {
 public:
  void Add(const v1::Filter& filter);

  // Whether a sample with this value of `key` passes. A symbol is given as its ELF file has it, and matches mangled,
  // demangled, without its parameters, and as tables shorten it.
  bool Allows(const Key& key, const std::string& name) const;
  // The same for something that goes by several names, such as a host. One of them must match, and none be excluded.
  bool AllowsAnyOf(std::initializer_list<absl::string_view> names) const;

 private:
  struct Test {
    bool Matches(absl::string_view name) const;

    std::string text;
    bool is_pattern;
  };

  bool Passes(const auto& matches) const;

  std::vector<Test> wanted_;  // Empty if any name will do.
  std::vector<Test> excluded_;
};

}  // namespace memd

// Adds what debug information tells to findings: members and source lines.

#pragma once

#include <string>

#include "profile/analysis/type_profile.h"
#include "profile/explain/finding.h"

namespace memd {

// Only memctl has one. The daemon reads no debug information.
class SourceNames {
 public:
  virtual ~SourceNames() = default;

  // These give "unknown" if they cannot tell.
  virtual std::string FieldOf(const Site& site) = 0;
  virtual std::string SourceLineOf(const Site& site) = 0;
  virtual TypeProfiler& types() = 0;
};

// Sets the sites' fields and source lines, and uses them in `where`, `code` and `advice`.
void AddSourceNames(SourceNames& names, Finding& finding);

}  // namespace memd

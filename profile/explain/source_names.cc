#include "profile/explain/source_names.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "profile/analysis/typed_row.h"

namespace memd {
namespace {

// "Writes to +0x30 slow..." becomes "Writes to config.epoch slow...", where the names tell the offsets apart.
void NameOffsetsInAdvice(Finding& finding) {
  std::vector<std::pair<std::string, std::string>> names;
  for (const Site& site : finding.sites()) {
    const auto is_same_name_elsewhere = [&](const Site& other) {
      return other.field() == site.field() && other.line_offset() != site.line_offset();
    };
    if (site.has_line_offset() && IsKnown(site.field()) &&
        std::ranges::none_of(finding.sites(), is_same_name_elsewhere))
      names.emplace_back(absl::StrFormat("+0x%02x", site.line_offset()), site.field());
  }
  absl::StrReplaceAll(names, finding.mutable_advice());
}

}  // namespace

void AddSourceNames(SourceNames& names, Finding& finding) {
  if (finding.sites().empty()) return;
  for (Site& site : *finding.mutable_sites()) {
    if (!IsKnown(site.code()) && !IsKnown(site.data())) continue;
    site.set_field(names.FieldOf(site));
    site.set_srcline(names.SourceLineOf(site));
  }
  NameFromSites(finding);
  NameOffsetsInAdvice(finding);
}

}  // namespace memd

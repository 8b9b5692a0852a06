#include "profile/query/missing_hosts.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/list_text.h"

namespace memd {

std::string SomeNames(const std::vector<std::string>& names) {
  constexpr size_t kMaxNamed = 20;  // About three lines.
  std::vector<std::string> named = names;
  std::ranges::sort(named);
  return ListText(named, kMaxNamed);
}

void NoteMissingHosts(std::span<const v1::MissingHost> missing, v1::Summary& summary) {
  v1::Source& source = *summary.mutable_source();
  if (const size_t asked = summary.hosts() + missing.size(); asked > 1)
    source.set_host(absl::StrCat(summary.hosts(), missing.empty() ? "" : absl::StrCat(" of ", asked), " hosts"));
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const v1::MissingHost& host : missing) {
    *summary.add_missing_hosts() = host;
    by_reason[absl::StrReplaceAll(host.reason(), {{absl::StripPrefix(host.target(), "unix:"), "it"}})].push_back(
        host.target());
  }
  for (const auto& [reason, targets] : by_reason)
    source.add_warnings(absl::StrCat("left out ", SomeNames(targets), ": ", reason));
}

}  // namespace memd

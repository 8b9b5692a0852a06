#include "client/explain/address.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/shell_word.h"
#include "client/backends/targets.h"

namespace memd {

Address AddressOf(const BackendOptions& where) {
  Address address{DefaultTarget(kReadSocket)};
  const auto add = [&](absl::string_view flag, const std::string& value) {
    if (!value.empty()) address.more_arguments.push_back(absl::StrCat(flag, " ", ShellWord(Printable(value))));
  };
  add("--symfs", where.file.symfs);
  if (!where.file.path.empty()) {
    if (where.file.spe_table) add("--spe-table", spe::kSourceTableNames[static_cast<size_t>(*where.file.spe_table)]);
    return {Printable(where.file.path), "-i", std::move(address.more_arguments)};
  }

  const std::vector<std::string> targets =
      ReadTargets(where.daemons.targets, where.daemons.target_files).value_or(std::vector<std::string>());
  if (!targets.empty()) address = {Printable(targets.front()), "--target", std::move(address.more_arguments)};
  if (std::ranges::all_of(targets, IsUnixTarget)) return address;
  add("--tls-cert", where.daemons.tls.certificate);
  add("--tls-key", where.daemons.tls.key);
  add("--tls-ca", where.daemons.tls.authority);
  return address;
}

}  // namespace memd

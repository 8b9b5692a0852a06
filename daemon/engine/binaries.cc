#include "daemon/engine/binaries.h"

namespace memd {

FoundBinary FindBinary(const std::string& identity, const std::string& symfs) {
  const std::optional<MappedFile> file = MappedFile::FromIdentity(identity);
  if (!file) return {};
  DirectOpener opener;
  const Clock clock;
  return {*file, Finder(opener, clock, {.symfs = symfs, .wants_dwarf = true}).Find(*file)};
}

}  // namespace memd

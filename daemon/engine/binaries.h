// Finds a binary that an answer names, for memctl to read more of it than a daemon would.

#pragma once

#include <memory>
#include <string>

#include "daemon/naming/finder.h"
#include "daemon/naming/symbol_table.h"

namespace memd {

struct FoundBinary {
  MappedFile file;
  std::shared_ptr<const BinaryFiles> files;  // Null if it is not on this machine.
};

// `identity` is a value of the key `binary`. It looks where it would for a recording.
FoundBinary FindBinary(const std::string& identity, const std::string& symfs);

}  // namespace memd

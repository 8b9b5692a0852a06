// Follows a perf-PID.map, in which a runtime lists the code that it makes: "START SIZE name", in hexadecimal.

#pragma once

#include <cstdint>
#include <string>

#include "base/fd.h"
#include "daemon/naming/named_ranges.h"

namespace memd {

class JitMap {
 public:
  // Adds what is new in `file` to `names`, where later lines replace earlier ones. Starts over if the file has been
  // rewritten. Of more than `max_bytes` of names, the later ones are kept.
  void Update(const Fd& file, size_t max_bytes, NamedRanges& names);

 private:
  uint64_t offset_ = 0;     // After the last whole line.
  std::string last_bytes_;  // Those before it.
};

}  // namespace memd

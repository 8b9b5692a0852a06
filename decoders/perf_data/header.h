// The start of a perf.data file or pipe.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/byte_reader.h"
#include "base/input.h"
#include "decoders/perf_data/metadata.h"

namespace memd::perf_data {

// Enough of a recording's start to tell a pipe from a file.
inline constexpr size_t kPreambleSize = 16;

// Whether these first bytes are those of the file format, which cannot be read without seeking.
bool NeedsSeeking(Bytes preamble);

struct Header {
  std::unique_ptr<Metadata> metadata;
  // The records lie between these offsets. Without an end, they run to the end of the input.
  uint64_t records_begin = 0;
  std::optional<uint64_t> records_end;
  // What is wrong with a recording that can be read nonetheless.
  std::vector<std::string> warnings;
};

absl::StatusOr<Header> ReadHeader(Input& input);

}  // namespace memd::perf_data

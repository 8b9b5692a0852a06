// The values of --format.

#pragma once

#include <cstdint>

namespace memd {

enum class Format : uint8_t { kTable, kCsv, kJson, kHtml, kPprof, kFolded, kMarkdown };

}  // namespace memd

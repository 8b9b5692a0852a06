#include "daemon/naming/jit_map.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/printable.h"
#include "daemon/naming/name_store.h"

namespace memd {
namespace {

bool TakeHex(absl::string_view& line, uint64_t& number) {
  const absl::string_view word = line.substr(0, line.find_first_of(" \t"));
  line = absl::StripLeadingAsciiWhitespace(line.substr(word.size()));
  return absl::SimpleHexAtoi(word, &number);
}

std::string BytesBefore(const Fd& file, uint64_t offset) {
  std::string bytes(std::min<uint64_t>(offset, 256), '\0');
  const ssize_t size = pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset - bytes.size()));
  bytes.resize(std::max<ssize_t>(size, 0));
  return bytes;
}

}  // namespace

void JitMap::Update(const Fd& file, size_t max_bytes, NamedRanges& names) {
  const uint64_t size = StatusOf(file).st_size;
  // No more than that could be kept. What is skipped may have replaced any code that is known.
  const uint64_t first = size - std::min<uint64_t>(size, std::min<uint64_t>(max_bytes, uint64_t{1} << 28) * 4);
  bool is_cut = false;
  if (offset_ < first || size < offset_ || BytesBefore(file, offset_) != last_bytes_) {
    names = {};
    offset_ = first;
    is_cut = first > 0;
  }
  offset_ = ReadLines(file, offset_, size, [&](absl::string_view line) {
    line = absl::StripAsciiWhitespace(line);
    uint64_t start = 0;
    uint64_t length = 0;
    if (std::exchange(is_cut, false) || !TakeHex(line, start) || !TakeHex(line, length) || line.empty()) return;
    names.Set({start, start + length}, Printable(line.substr(0, NameStore::kMaxNameBytes)));
    while (names.bytes() > max_bytes) names.DropOlder();
  });
  last_bytes_ = BytesBefore(file, offset_);
}

}  // namespace memd

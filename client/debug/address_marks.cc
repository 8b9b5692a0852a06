#include "client/debug/address_marks.h"

#include <algorithm>

namespace memd {
namespace {

constexpr size_t kBlockBytes = 64;

// It reads one byte beyond the block. A loop of a fixed length and without branches is one that compilers vectorize.
bool BlockHasPair(const uint8_t* block, uint8_t first, uint8_t second) {
  uint8_t found = 0;
  for (size_t i = 0; i < kBlockBytes; ++i)
    found |= static_cast<uint8_t>(((block[i] ^ first) | (block[i + 1] ^ second)) == 0);
  return found != 0;
}

}  // namespace

void ForEachMarkedAddress(Bytes bytes, uint8_t opcode, size_t address_bytes, std::endian order,
                          absl::FunctionRef<void(size_t offset, uint64_t address)> visit) {
  const auto length = static_cast<uint8_t>(sizeof(opcode) + address_bytes);
  const size_t end = bytes.size() - std::min<size_t>(length, bytes.size());
  for (size_t block = 0; block < end; block += kBlockBytes) {
    if (block + kBlockBytes <= end && !BlockHasPair(&bytes[block], length, opcode)) continue;
    for (size_t at = block; at < std::min(block + kBlockBytes, end); ++at) {
      if (bytes[at] != length || bytes[at + 1] != opcode) continue;
      const uint8_t* const operand = &bytes[at + 2];
      const uint64_t address =
          address_bytes == sizeof(uint64_t) ? Load<uint64_t>(operand, order) : Load<uint32_t>(operand, order);
      if (address != 0) visit(at, address);
    }
  }
}

}  // namespace memd

#include "daemon/naming/function_starts.h"

#include <string>

#include "base/byte_reader.h"

namespace memd {
namespace {

// How every linker starts .eh_frame_hdr: its version, and encodings that make each later number 4 bytes long. A pointer
// to .eh_frame and the number of entries follow. An entry is a start and a pointer, counted from the section's address.
constexpr absl::string_view kUsualStart = "\x01\x1b\x03\x3b";
constexpr size_t kCountOffset = 8, kHeaderBytes = 12, kEntryBytes = 8;

}  // namespace

std::optional<FunctionStarts> FunctionStarts::Of(const ElfFile& elf) {
  const ElfFile::Section* section = elf.Find(".eh_frame_hdr");
  const std::string header = section == nullptr ? "" : elf.ReadPart(*section, 0, kHeaderBytes);
  if (header.size() != kHeaderBytes || header.substr(0, kUsualStart.size()) != kUsualStart) return std::nullopt;
  return FunctionStarts(elf, *section, Load<uint32_t>(&BytesOf(header)[kCountOffset], elf.order()));
}

uint64_t FunctionStarts::At(uint32_t index) const {
  const std::string entry = elf_->ReadPart(*section_, kHeaderBytes + uint64_t{index} * kEntryBytes, sizeof(int32_t));
  if (index >= count_ || entry.size() != sizeof(int32_t)) return ~uint64_t{0};
  return section_->sh_addr + static_cast<int32_t>(Load<uint32_t>(BytesOf(entry).data(), elf_->order()));
}

uint64_t FunctionStarts::After(uint64_t address) const {
  uint32_t low = 0;
  for (uint32_t high = count_; low < high;) {
    const uint32_t middle = low + (high - low) / 2;
    if (At(middle) <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return At(low);
}

}  // namespace memd

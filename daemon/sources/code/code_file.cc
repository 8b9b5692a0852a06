#include "daemon/sources/code/code_file.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <limits>

#include "base/byte_reader.h"
#include "decoders/stacks/eh_frame.h"
#include "decoders/stacks/plt.h"

namespace memd {
namespace {

// How every linker starts .eh_frame_hdr: version 1; a 4-byte pointer to .eh_frame, relative to itself; a 4-byte count;
// and a table of 4-byte offsets from the start of the section. The pointer and the count follow.
constexpr std::array<uint8_t, 4> kFrameHeaderFormat = {0x01, 0x1B, 0x03, 0x3B};
constexpr size_t kFrameHeaderBytes = 12;
constexpr uint32_t kBlockEntries = 256;
// The largest programs have about a million functions.
constexpr uint32_t kMaxFrames = 4 << 20;
// 256 KiB of them. Code beyond those is decoded as JIT code is.
constexpr size_t kMaxSymbols = 32 << 10;
// Bounds the time that a symbol table takes, whatever it holds.
constexpr size_t kMaxSymbolsRead = 8 * kMaxSymbols;

template <typename T>
std::span<uint8_t> AsBytes(std::span<T> items) {
  return {reinterpret_cast<uint8_t*>(items.data()), items.size_bytes()};
}

std::optional<Architecture> ArchitectureOf(uint16_t machine) {
  if (machine == EM_X86_64) return Architecture::kX86;
  if (machine == EM_AARCH64) return Architecture::kArm64;
  return machine == EM_PPC64 ? std::optional(Architecture::kPower) : std::nullopt;
}

}  // namespace

std::unique_ptr<CodeFile> CodeFile::Open(Fd fd) {
  static_assert(std::endian::native == std::endian::little);
  std::unique_ptr<CodeFile> file(new CodeFile(std::move(fd)));
  const std::optional<ElfFile> elf = ElfFile::Open(file->fd_);
  if (!elf || elf->header().e_ident[EI_CLASS] != ELFCLASS64 || elf->header().e_ident[EI_DATA] != ELFDATA2LSB) {
    return nullptr;
  }
  file->segments_ = elf->Segments();
  if (file->segments_.empty()) return nullptr;
  file->architecture_ = ArchitectureOf(elf->header().e_machine);
  file->FindFrameTable(*elf);
  file->FindStubs(*elf);
  file->FindGoTable(*elf);
  if (file->frame_count_ == 0) file->ReadSymbols(*elf);
  return file;
}

std::optional<uint64_t> CodeFile::AddressOf(uint64_t file_offset) const {
  Interval unused;
  return memd::AddressOf(segments_, file_offset, unused);
}

const Segment* CodeFile::FindSegment(uint64_t address) const {
  const auto found =
      std::ranges::find_if(segments_, [&](const Segment& it) { return address - it.address < it.file_bytes; });
  return found == segments_.end() ? nullptr : &*found;
}

size_t CodeFile::Read(uint64_t address, std::span<uint8_t> bytes) const {
  const Segment* segment = FindSegment(address);
  if (segment == nullptr) return 0;
  const uint64_t skipped = address - segment->address;
  bytes = bytes.first(std::min<uint64_t>(bytes.size(), segment->file_bytes - skipped));
  const uint64_t offset = segment->file_offset + skipped;
  return max_pages_ == 0 ? ReadFile(offset, bytes) : ReadPages(offset, bytes);
}

size_t CodeFile::ReadFile(uint64_t offset, std::span<uint8_t> bytes) const {
  return std::max<ssize_t>(pread(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)), 0);
}

size_t CodeFile::ReadPages(uint64_t offset, std::span<uint8_t> bytes) const {
  constexpr size_t kPageBytes = sizeof(Page::bytes);
  size_t done = 0;
  while (done < bytes.size()) {
    const uint64_t number = (offset + done) / kPageBytes, within = (offset + done) % kPageBytes;
    if (pages_.size() >= max_pages_ && !pages_.contains(number))
      return done + ReadFile(offset + done, bytes.subspan(done));
    const auto [entry, is_new] = pages_.try_emplace(number);
    Page& page = entry->second;
    if (is_new) page.size = ReadFile(number * kPageBytes, page.bytes);
    if (within >= page.size) break;
    const size_t size = std::min(page.size - within, bytes.size() - done);
    std::copy_n(&page.bytes[within], size, &bytes[done]);
    done += size;
  }
  return done;
}

uint64_t CodeFile::SegmentStart(uint64_t address) const {
  const Segment* segment = FindSegment(address);
  return segment == nullptr ? address : segment->address;
}

void CodeFile::FindFrameTable(const ElfFile& elf) {
  const ElfFile::Section* section = elf.Find(".eh_frame_hdr");
  std::array<uint8_t, kFrameHeaderBytes> header{};
  if (section == nullptr || Read(section->sh_addr, header) != header.size() ||
      !std::ranges::equal(std::span(header).first<kFrameHeaderFormat.size()>(), kFrameHeaderFormat)) {
    return;
  }
  frame_header_ = section->sh_addr;
  frame_count_ =
      std::min(Load<uint32_t>(&header[kFrameHeaderBytes - sizeof(uint32_t)], std::endian::little), kMaxFrames);
  block_starts_.resize((frame_count_ + kBlockEntries - 1) / kBlockEntries);
}

void CodeFile::FindStubs(const ElfFile& elf) {
  if (const ElfFile::Section* plt = elf.Find(".plt")) plt_ = {plt->sh_addr, plt->sh_size};
  if (const ElfFile::Section* plt = elf.Find(".plt.sec")) second_plt_ = {plt->sh_addr, plt->sh_size};
}

void CodeFile::FindGoTable(const ElfFile& elf) {
  const ElfFile::Section* table = elf.Find(".gopclntab");
  if (table == nullptr) table = elf.Find(".data.rel.ro.gopclntab");  // In a position-independent program.
  const ElfFile::Section* const text = elf.Find(".text");
  if (table != nullptr && text != nullptr)
    go_table_ = stacks::GoTable::Open(std::bind_front(&CodeFile::Read, this), table->sh_addr, text->sh_addr);
}

stacks::FrameRule CodeFile::RuleAt(uint64_t file_offset) {
  const std::optional<uint64_t> address = AddressOf(file_offset);
  if (!address || !architecture_) return {};
  const auto read = std::bind_front(&CodeFile::Read, this);
  if (const std::optional<Function> function = frame_count_ > 0 ? FindFunction(*address) : std::nullopt)
    return stacks::EhFrameRule(*architecture_, read, function->description, function->address, *address);
  if (second_plt_.Contains(*address)) return stacks::StubRule(*architecture_);
  if (plt_.Contains(*address)) return stacks::PltRule(*architecture_, *address - plt_.address, second_plt_.bytes != 0);
  const std::optional<stacks::FrameRule> rule =
      go_table_ ? go_table_->RuleAt(*architecture_, read, *address) : std::nullopt;
  return rule.value_or(stacks::FrameRule{.kind = stacks::FrameRule::Kind::kFramePointer});
}

void CodeFile::ReadSymbols(const ElfFile& elf) {
  const ElfFile::Section* table = elf.Find(SHT_SYMTAB);
  if (table == nullptr) table = elf.Find(SHT_DYNSYM);
  if (table == nullptr) return;
  size_t read = 0;
  elf.ReadSymbols(*table, [&](const GElf_Sym& symbol) {
    const uint64_t start = symbol.st_value - segments_.front().address;
    if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0 &&
        std::max(start, symbol.st_size) <= std::numeric_limits<uint32_t>::max()) {
      symbols_.push_back({static_cast<uint32_t>(start), static_cast<uint32_t>(symbol.st_size)});
    }
    return symbols_.size() < kMaxSymbols && ++read < kMaxSymbolsRead;
  });
  std::ranges::sort(symbols_, {}, &Symbol::start);
  symbols_.shrink_to_fit();
}

std::optional<CodeFile::Function> CodeFile::FindFunction(uint64_t address) {
  const std::optional<Function> function = frame_count_ > 0 ? FindFrame(address) : FindSymbol(address);
  return function && function->Contains(address) ? function : std::nullopt;
}

std::optional<CodeFile::Function> CodeFile::FindFrame(uint64_t address) {
  const auto wanted = static_cast<int64_t>(address - frame_header_);
  const auto read_block = [&](size_t block, std::span<FrameEntry> entries) {
    const uint64_t at = frame_header_ + kFrameHeaderBytes + block * kBlockEntries * sizeof(FrameEntry);
    entries = entries.first(std::min<size_t>(entries.size(), frame_count_ - block * kBlockEntries));
    return entries.first(Read(at, AsBytes(entries)) / sizeof(FrameEntry));
  };
  // Both searches are written out, as the standard ones may assume that the table is sorted.
  const auto last_not_after = [&](size_t count, auto start_of) {
    size_t low = 0;
    for (size_t high = count; high - low > 1;) {
      const size_t middle = (low + high) / 2;
      (start_of(middle) <= wanted ? low : high) = middle;
    }
    return low;
  };
  std::array<FrameEntry, kBlockEntries> buffer{};
  const size_t block = last_not_after(block_starts_.size(), [&](size_t index) {
    std::optional<int32_t>& start = block_starts_[index];
    if (!start) start = read_block(index, std::span(buffer).first(1)).empty() ? 0 : buffer[0].start;
    return *start;
  });
  const std::span<const FrameEntry> entries = read_block(block, buffer);
  if (entries.empty()) return std::nullopt;
  const FrameEntry entry = entries[last_not_after(entries.size(), [&](size_t index) { return entries[index].start; })];

  // Compilers give the start in 4 bytes, relative to that field. If it matches the table's, the size has 4 bytes too.
  struct Description {
    uint32_t length;
    uint32_t common_entry;
    int32_t start;
    uint32_t bytes;
  } description{};
  const uint64_t at = frame_header_ + entry.description, start = frame_header_ + entry.start;
  if (Read(at, AsBytes(std::span(&description, 1))) != sizeof(description) ||
      at + offsetof(Description, start) + description.start != start) {
    return std::nullopt;
  }
  return Function{start, description.bytes, at};
}

std::optional<CodeFile::Function> CodeFile::FindSymbol(uint64_t address) const {
  const uint64_t base = segments_.front().address;
  const auto after = std::ranges::upper_bound(symbols_, address - base, {}, &Symbol::start);
  if (after == symbols_.begin()) return std::nullopt;
  return Function{base + after[-1].start, after[-1].bytes};
}

size_t CodeFile::bytes() const {
  return sizeof(*this) + segments_.capacity() * sizeof(Segment) + symbols_.capacity() * sizeof(Symbol) +
         block_starts_.capacity() * sizeof(block_starts_[0]) + max_pages_ * sizeof(Page);
}

}  // namespace memd

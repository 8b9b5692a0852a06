// The code of an ELF file, where its functions begin and end, and how to unwind them. The file is untrusted and may
// change under us.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "base/fd.h"
#include "daemon/naming/elf_file.h"
#include "daemon/naming/symbol_table.h"
#include "decoders/stacks/frame_rule.h"
#include "decoders/stacks/go_table.h"

namespace memd {

// Addresses are the file's own, as in its symbols.
class CodeFile {
 public:
  struct Function {
    uint64_t address = 0;
    uint64_t bytes = 0;
    uint64_t description = 0;  // Where .eh_frame describes it, if that is how it was found.

    bool Contains(uint64_t other) const { return other - address < bytes; }
  };

  // Null unless it is a 64-bit little-endian ELF file.
  static std::unique_ptr<CodeFile> Open(Fd fd);

  const Fd& fd() const { return fd_; }
  std::optional<uint64_t> AddressOf(uint64_t file_offset) const;
  // Fills `bytes` as far as the segment goes, and returns how far that is.
  size_t Read(uint64_t address, std::span<uint8_t> bytes) const;
  // From now on it keeps up to this much of what it reads, for a caller that has memory to spare and many questions.
  void KeepPages(size_t max_bytes) { max_pages_ = max_bytes / sizeof(Page); }
  // Where the segment that holds `address` starts.
  uint64_t SegmentStart(uint64_t address) const;

  // From the unwinding tables, which stripped files have too; or, in a file without them, from the symbols.
  std::optional<Function> FindFunction(uint64_t address);

  // How to get from the instruction at this offset to its caller.
  stacks::FrameRule RuleAt(uint64_t file_offset);

  // The most that it holds on the heap.
  size_t bytes() const;

 private:
  // A function's start and its frame description, both counted from the start of .eh_frame_hdr.
  struct FrameEntry {
    int32_t start;
    int32_t description;
  };
  // Counted from the start of the first segment.
  struct Symbol {
    uint32_t start;
    uint32_t bytes;
  };

  struct Page {
    size_t size;
    std::array<uint8_t, 4096> bytes;
  };

  explicit CodeFile(Fd fd) : fd_(std::move(fd)) {}

  size_t ReadFile(uint64_t offset, std::span<uint8_t> bytes) const;
  size_t ReadPages(uint64_t offset, std::span<uint8_t> bytes) const;
  const Segment* FindSegment(uint64_t address) const;
  void FindFrameTable(const ElfFile& elf);
  void FindStubs(const ElfFile& elf);
  void FindGoTable(const ElfFile& elf);
  void ReadSymbols(const ElfFile& elf);
  std::optional<Function> FindFrame(uint64_t address);
  std::optional<Function> FindSymbol(uint64_t address) const;

  Fd fd_;
  std::optional<Architecture> architecture_;
  std::vector<Segment> segments_;
  std::optional<stacks::GoTable> go_table_;
  Function plt_;
  Function second_plt_;  // Where the PLT has landing pads, the stubs that are called lie here.
  // The table of .eh_frame_hdr stays in the file. Only the first start of each block of it is kept, once it is read.
  uint64_t frame_header_ = 0;
  uint32_t frame_count_ = 0;
  std::vector<std::optional<int32_t>> block_starts_;
  std::vector<Symbol> symbols_;  // By start.
  size_t max_pages_ = 0;
  mutable absl::node_hash_map<uint64_t, Page> pages_;  // By their number in the file.
};

}  // namespace memd

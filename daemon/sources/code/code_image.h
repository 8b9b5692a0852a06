// For tests: writes a small ELF file with code in it.

#pragma once

#include <elf.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace memd {

// An address in it is kBase more than the offset in the file.
struct CodeImage {
  static constexpr uint64_t kBase = 0x10000, kCodeOffset = 0x100;
  enum class Bounds : uint8_t { kFrames, kSymbols, kNone };

  std::vector<uint8_t> code;
  std::vector<std::pair<uint32_t, uint32_t>> functions;  // Offsets in the code and sizes, in order.
  Bounds bounds = Bounds::kFrames;

  std::string Encode() const {
    std::string file(kCodeOffset, '\0');
    file.append(code.begin(), code.end());
    const auto append = [&](const auto& item) { file.append(reinterpret_cast<const char*>(&item), sizeof(item)); };
    const auto append32 = [&](uint64_t value) { append(static_cast<uint32_t>(value)); };

    const uint64_t table = file.size();
    if (bounds == Bounds::kFrames) {
      constexpr uint64_t kHeaderBytes = 12, kEntryBytes = 8, kDescriptionBytes = 16;
      file.append("\x01\x1B\x03\x3B");
      append32(0);
      append32(functions.size());
      for (size_t i = 0; i < functions.size(); ++i) {
        append32(kCodeOffset + functions[i].first - table);
        append32(kHeaderBytes + functions.size() * kEntryBytes + i * kDescriptionBytes);
      }
      for (const auto& [start, bytes] : functions) {
        append(uint64_t{0});  // The length and the common entry, which are not read.
        append32(kCodeOffset + start - file.size());
        append32(bytes);
      }
    } else if (bounds == Bounds::kSymbols) {
      for (const auto& [start, bytes] : functions)
        append(Elf64_Sym{0, STT_FUNC, 0, 1, kBase + kCodeOffset + start, bytes});
    }
    const uint64_t names = file.size();
    append('\0');
    append(".eh_frame_hdr");
    const uint64_t sections = file.size();
    const bool has_frames = bounds == Bounds::kFrames;
    append(Elf64_Shdr{});
    append(Elf64_Shdr{has_frames, static_cast<uint32_t>(has_frames ? SHT_PROGBITS : SHT_SYMTAB), 0, kBase + table,
                      table, names - table, 0, 0, 1, 0});
    append(Elf64_Shdr{0, SHT_STRTAB, 0, 0, names, sections - names, 0, 0, 1, 0});

    const Elf64_Ehdr header{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                            ET_DYN,
                            EM_X86_64,
                            EV_CURRENT,
                            0,
                            sizeof(Elf64_Ehdr),
                            sections,
                            0,
                            sizeof(Elf64_Ehdr),
                            sizeof(Elf64_Phdr),
                            1,
                            sizeof(Elf64_Shdr),
                            3,
                            2};
    const Elf64_Phdr segment{PT_LOAD, PF_R | PF_X, 0, kBase, kBase, names, names, 1};
    file.replace(0, sizeof(header), reinterpret_cast<const char*>(&header), sizeof(header));
    file.replace(sizeof(header), sizeof(segment), reinterpret_cast<const char*>(&segment), sizeof(segment));
    return file;
  }
};

}  // namespace memd

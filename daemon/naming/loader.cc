#include "daemon/naming/loader.h"

#include <lzma.h>
#include <sys/mman.h>

#include <array>

#include "absl/cleanup/cleanup.h"
#include "daemon/discovery/kallsyms.h"
#include "daemon/naming/elf_file.h"
#include "daemon/naming/function_starts.h"
#include "daemon/naming/go_symbols.h"
#include "daemon/naming/plt.h"

namespace memd {
namespace {

using Builder = SymbolTable::Builder;
using enum SymbolTable::Binding;

// How far code may reach whose symbol has no size, as assembly often has not. 0 if the symbol is not on code.
uint64_t ReachOf(const GElf_Sym& symbol, const ElfFile& elf, const FunctionStarts* starts) {
  if (symbol.st_shndx >= elf.sections().size()) return 0;
  const ElfFile::Section& section = elf.sections()[symbol.st_shndx];
  const uint64_t within = symbol.st_value - section.sh_addr;
  if ((section.sh_flags & SHF_EXECINSTR) == 0 || within >= section.sh_size) return 0;
  const uint64_t to_next = starts == nullptr ? kUnknown : starts->After(symbol.st_value) - symbol.st_value;
  return std::min(section.sh_size - within, to_next);
}

// Arm and RISC-V mark where code and data begin with symbols such as $x, and some tools keep the assembler's .L labels.
class LabelFilter {
 public:
  // Takes the string table in pieces.
  void Note(absl::string_view piece) {
    const auto known = std::ssize(starts_);
    for (const char first : {'$', '.'}) {
      for (size_t at = piece.find(first); at != absl::string_view::npos; at = piece.find(first, at + 1)) {
        if (starts_.size() < kMaxStarts && (at == 0 ? ends_name_ : piece[at - 1] == '\0'))
          starts_.push_back(size_ + at);
      }
    }
    std::sort(starts_.begin() + known, starts_.end());
    ends_name_ = piece.back() == '\0';
    size_ += piece.size();
  }
  bool IsName(uint32_t offset) const {
    return starts_.size() < kMaxStarts && !std::ranges::binary_search(starts_, offset);
  }

 private:
  static constexpr size_t kMaxStarts = 1 << 18;  // With more, no label is taken for a name.

  std::vector<uint32_t> starts_;
  size_t size_ = 0;
  bool ends_name_ = true;  // Of the last piece.
};

bool IsFunction(const GElf_Sym& symbol) {
  return GELF_ST_TYPE(symbol.st_info) == STT_FUNC || GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC;
}

// With `can_reach`, one that has no size reaches to the next. Returns false if there is no room.
bool AddSymbol(const GElf_Sym& symbol, const ElfFile& elf, uint32_t name, bool can_reach, const FunctionStarts* starts,
               Builder& table) {
  const int type = GELF_ST_TYPE(symbol.st_info);
  const int binding = GELF_ST_BIND(symbol.st_info);
  const bool has_thumb_bit = IsFunction(symbol) && elf.header().e_machine == EM_ARM;
  const uint64_t address = symbol.st_value & ~uint64_t{has_thumb_bit};
  const SymbolTable::Binding rank = binding == STB_WEAK ? kWeak : (binding == STB_LOCAL ? kLocal : kGlobal);
  const uint64_t reach = symbol.st_size == 0 && can_reach ? ReachOf(symbol, elf, starts) : 0;
  if (reach > 0) return table.AddOpenSymbol(address, reach, name, rank);
  const bool is_wanted = IsFunction(symbol) || type == STT_OBJECT || (type == STT_NOTYPE && binding == STB_GLOBAL);
  return !is_wanted || table.AddSymbol(address, symbol.st_size, name, rank);
}

void AddSection(const ElfFile& elf, uint32_t section_type, Builder& table) {
  const ElfFile::Section* section = elf.Find(section_type);
  if (section == nullptr || section->sh_link >= elf.sections().size()) return;
  const ElfFile::Section& names = elf.sections()[section->sh_link];
  const uint32_t names_at = table.names_end();
  const std::vector<PltStub> stubs = section_type == SHT_DYNSYM ? FindPltStubs(elf) : std::vector<PltStub>();
  constexpr uint64_t kMaxReserved = 1 << 24;
  LabelFilter labels;
  const auto add_names = [&](absl::string_view piece) {
    if (section_type == SHT_SYMTAB) labels.Note(piece);
    return table.AddNames(piece);
  };
  if (!table.Reserve(std::min(section->sh_size / sizeof(GElf_Sym), kMaxReserved) + stubs.size()) ||
      !elf.ReadPieces(names, add_names) || !table.AddNames({"", 1})) {
    return;
  }
  // A module's values count from their sections' starts.
  const ElfFile::Section* only_in = elf.header().e_type == ET_REL ? elf.Find(".text") : nullptr;
  // Among exported symbols, the next one may be many functions away.
  const std::optional<FunctionStarts> starts = section_type == SHT_DYNSYM ? FunctionStarts::Of(elf) : std::nullopt;
  const FunctionStarts* const known_starts = starts ? &*starts : nullptr;
  auto stub = stubs.begin();
  uint32_t index = 0;
  elf.ReadSymbols(*section, [&](const GElf_Sym& symbol) {
    const bool has_name = symbol.st_name != 0 && symbol.st_name < names.sh_size;
    for (; stub != stubs.end() && stub->target == index; ++stub) {
      if (has_name) table.AddSymbol(stub->address, stub->size, names_at + symbol.st_name, kPltStub);
    }
    ++index;
    const bool is_placed = only_in != nullptr ? symbol.st_shndx == only_in - elf.sections().data()
                                              : symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS;
    if (!has_name || !is_placed) return true;
    const int type = GELF_ST_TYPE(symbol.st_info);
    const bool is_label = type == STT_NOTYPE && labels.IsName(symbol.st_name);
    const bool can_reach = section_type == SHT_SYMTAB ? IsFunction(symbol) || is_label : starts && IsFunction(symbol);
    return AddSymbol(symbol, elf, names_at + symbol.st_name, can_reach, known_starts, table);
  });
}

// On x86, an exported function of the vDSO is often one jump to a function that has no symbol, and does all the work.
// That gets the exported one's name. The names must be the first that `table` was given.
void AddJumpTargets(const ElfFile& elf, Builder& table) {
  constexpr size_t kJumpBytes = 5, kMaxStubBytes = 16;  // With an endbr64, and a frame that is made and taken down.
  constexpr char kJump = '\xE9';
  const ElfFile::Section* symbols = elf.Find(SHT_DYNSYM);
  const ElfFile::Section* text = elf.Find(".text");
  const std::optional<FunctionStarts> starts = FunctionStarts::Of(elf);
  if (elf.header().e_machine != EM_X86_64 || symbols == nullptr || text == nullptr || !starts) return;
  elf.ReadSymbols(*symbols, [&](const GElf_Sym& symbol) {
    if (GELF_ST_BIND(symbol.st_info) != STB_GLOBAL || symbol.st_size < kJumpBytes || symbol.st_size > kMaxStubBytes)
      return true;
    const uint64_t end = symbol.st_value + symbol.st_size;
    const std::string jump = elf.ReadPart(*text, end - kJumpBytes - text->sh_addr, kJumpBytes);
    if (jump.size() != kJumpBytes || jump[0] != kJump) return true;
    GElf_Sym target = symbol;
    target.st_value = end + static_cast<int32_t>(Load<uint32_t>(&BytesOf(jump)[1], elf.order()));
    return starts->After(target.st_value - 1) != target.st_value ||
           table.AddOpenSymbol(target.st_value, ReachOf(target, elf, &*starts), symbol.st_name, kGlobal);
  });
}

// MiniDebugInfo is an ELF file with the functions that .dynsym lacks, compressed with xz.
Fd UnpackMiniDebugInfo(const ElfFile& elf, size_t max_bytes) {
  constexpr uint64_t kMaxDictionaryBytes = uint64_t{65} << 20;  // Only as much of it is touched as is unpacked.
  const ElfFile::Section* section = elf.Find(".gnu_debugdata");
  lzma_stream stream = LZMA_STREAM_INIT;
  if (section == nullptr || lzma_stream_decoder(&stream, kMaxDictionaryBytes, 0) != LZMA_OK) return {};
  const absl::Cleanup end = [&] { lzma_end(&stream); };
  Fd file(memfd_create("debugdata", MFD_CLOEXEC));
  lzma_ret result = LZMA_OK;
  std::array<char, 16384> buffer;
  elf.ReadPieces(*section, [&](absl::string_view piece) {
    stream.next_in = BytesOf(piece).data();
    stream.avail_in = piece.size();
    while (result == LZMA_OK && stream.avail_in > 0) {
      stream.next_out = reinterpret_cast<uint8_t*>(buffer.data());
      stream.avail_out = buffer.size();
      result = lzma_code(&stream, LZMA_RUN);
      if (stream.total_out > max_bytes || !WriteAll(file, {buffer.data(), buffer.size() - stream.avail_out}).ok()) {
        result = LZMA_MEMLIMIT_ERROR;
      }
    }
    return result == LZMA_OK;
  });
  return result == LZMA_STREAM_END ? std::move(file) : Fd();
}

void AddFullSymbols(const ElfFile& elf, const Fd& debug_file, size_t max_bytes, Builder& table) {
  if (const std::optional<ElfFile> debug = ElfFile::Open(debug_file); debug && debug->Find(SHT_SYMTAB) != nullptr) {
    return AddSection(*debug, SHT_SYMTAB, table);
  }
  if (elf.Find(SHT_SYMTAB) != nullptr) return AddSection(elf, SHT_SYMTAB, table);
  AddGoFunctions(elf, table);
  constexpr size_t kMaxUnpackedBytes = size_t{256} << 20;
  const Fd unpacked = UnpackMiniDebugInfo(elf, std::min(max_bytes / 2, kMaxUnpackedBytes));
  if (const std::optional<ElfFile> mini = ElfFile::Open(unpacked)) AddSection(*mini, SHT_SYMTAB, table);
}

SymbolTable LoadBinary(const BinaryFiles& files, bool is_vdso, size_t max_bytes) {
  const std::optional<ElfFile> elf = ElfFile::Open(files.binary);
  if (!elf) return {};
  Builder table(max_bytes);
  for (const Segment& segment : elf->Segments()) table.AddSegment(segment);
  AddSection(*elf, SHT_DYNSYM, table);
  if (is_vdso) AddJumpTargets(*elf, table);
  AddFullSymbols(*elf, files.debug, max_bytes, table);
  return std::move(table).Build();
}

void AddKallsyms(const Fd& file, bool with_modules, Builder& table) {
  std::string name;
  ReadKallsyms(file, [&](const Kallsym& symbol) {
    if (!with_modules && !symbol.module.empty()) return;
    const uint32_t name_offset = table.names_end();
    name.assign(symbol.name.data(), symbol.name.size());
    if (table.AddNames({name.c_str(), name.size() + 1}))
      table.AddSymbol(symbol.address, symbol.max_size, name_offset, symbol.is_global ? kGlobal : kLocal);
  });
}

}  // namespace

SymbolTable LoadSymbols(const BinaryFiles& files, size_t max_bytes) {
  return LoadBinary(files, /*is_vdso=*/false, max_bytes);
}

SymbolTable LoadVdsoSymbols(const BinaryFiles& files, size_t max_bytes) {
  return LoadBinary(files, /*is_vdso=*/true, max_bytes);
}

SymbolTable LoadSymbols(const KernelCode& kernel, Finder& finder, size_t max_bytes) {
  for (const Fd& file : finder.FindKernel(kernel)) {
    Builder table(max_bytes);
    const std::optional<ElfFile> image = ElfFile::Open(file);
    if (image) {
      AddSection(*image, SHT_SYMTAB, table);
    } else {
      // Modules are loaded elsewhere at each boot, whatever the anchor says.
      AddKallsyms(file, /*with_modules=*/kernel.anchor.empty(), table);
    }
    const std::optional<uint64_t> anchor = kernel.anchor.empty() ? 0 : table.FindAddress(kernel.anchor);
    if (!anchor) continue;
    table.AddSegment({0, *anchor - kernel.anchor_address, kUnknown, kUnknown});
    return std::move(table).Build(/*ends_at_next=*/!image);
  }
  return {};
}

}  // namespace memd

// ELF files and the symbols in them, which any user of a host can choose.

#include <fcntl.h>

#include "base/demangle.h"
#include "base/printable.h"
#include "base/short_name.h"
#include "daemon/naming/elf_file.h"
#include "daemon/naming/loader.h"
#include "test/fixtures/elf_image.h"
#include "test/fuzz/fuzzer.h"

namespace memd::fuzz {
namespace {

using fixtures::ElfImage;

void ReadElf(absl::string_view bytes) {
  const BinaryFiles files{FileWith(bytes), Fd()};
  const std::optional<ElfFile> elf = ElfFile::Open(files.binary);
  if (!elf) return;
  elf->BuildId();
  elf->ReadDebugLink();
  const SymbolTable table = LoadSymbols(files, 1 << 20);
  LoadVdsoSymbols(files, 1 << 20);
  for (const Segment& segment : elf->Segments()) {
    for (const uint64_t offset : {0, 16, 0x120}) table.Find(segment.file_offset + offset);
  }
}

}  // namespace

std::vector<std::string> Seeds() {
  const ElfImage image{
      "an id of twenty bytes",
      {{"main", ElfImage::kText, 32}, {"alias@V1", ElfImage::kText, 16, 2}, {"table", ElfImage::kData, 64}}};
  // A real program has stubs, relocations and a dynamic table.
  const std::string real = ReadAll(Open("/usr/bin/true", O_RDONLY).value()).value();
  return {Chosen(0, image.Encode()),
          Chosen(0, real),
          Chosen(0, ElfImage{"", {{"main.main", ElfImage::kText, 32}}, /*go_format=*/0xFFFFFFF1}.Encode()),
          Chosen(1, "_RNvNtCsDGabc_5rustc14CFGBuilder_new5build"),
          Chosen(1, "_Z1fI1AIiiES0_IS1_S1_EEvv@plt"),
          Chosen(1, "_ZN4core3ptr13drop_in_place17h0123456789abcdefE"),
          Chosen(1, "_RNvC1a1bINvC1a1bFG0_EuE"),
          Chosen(1, "_RINvMs_NtC4core3fmtNtB5_9Formatter5writeDG_NtB5_5DebugEL_KVNtB5_1AUKj2a_Eu5a_b9c")};
}

void Fuzz(absl::string_view input) {
  if (Choose(input, 2) == 0) return ReadElf(input);
  const std::string name = Demangle(Printable(input.substr(0, NameStore::kMaxNameBytes)));
  Require(name == Printable(name), "a name is printable");
  Require(ShortName(name).size() <= 2 * name.size(), "a short name is not much longer");
}

}  // namespace memd::fuzz

#include "client/debug/disassembler.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <elf.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/byte_reader.h"

namespace memd {
namespace {

struct Architecture {
  uint16_t elf_machine;
  cs_arch arch;
  int mode;
};
constexpr Architecture kArchitectures[] = {{EM_X86_64, CS_ARCH_X86, CS_MODE_64},
                                           {EM_AARCH64, CS_ARCH_ARM64, CS_MODE_ARM},
                                           {EM_PPC64, CS_ARCH_PPC, CS_MODE_64}};

// Loading Capstone's tables takes as long as answering a small query, so it waits until they are needed.
template <typename Function>
Function* Load(const char* name) {
  static void* const library = dlopen(absl::StrCat("libcapstone.so.", CS_API_MAJOR).c_str(), RTLD_LAZY);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

absl::StatusOr<std::vector<Disassembled>> Disassemble(const MachineCode& code) {
  const Architecture* known = std::ranges::find(kArchitectures, code.elf_machine, &Architecture::elf_machine);
  if (known == std::end(kArchitectures))
    return absl::UnimplementedError("only x86-64, arm64 and ppc64 are disassembled");
  auto* const open = Load<decltype(cs_open)>("cs_open");
  const int order = code.is_big_endian && known->arch == CS_ARCH_PPC ? CS_MODE_BIG_ENDIAN : CS_MODE_LITTLE_ENDIAN;
  csh handle = 0;
  if (open == nullptr || open(known->arch, static_cast<cs_mode>(known->mode | order), &handle) != CS_ERR_OK) {
    return absl::UnavailableError(absl::StrCat("disassembly needs Capstone; install libcapstone", CS_API_MAJOR));
  }
  Load<decltype(cs_option)>("cs_option")(handle, CS_OPT_SKIPDATA, CS_OPT_ON);
  cs_insn* instructions = nullptr;
  const size_t count = Load<decltype(cs_disasm)>("cs_disasm")(handle, BytesOf(code.bytes).data(), code.bytes.size(),
                                                              code.address, 0, &instructions);
  const absl::Cleanup close = [&] {
    Load<decltype(cs_free)>("cs_free")(instructions, count);
    Load<decltype(cs_close)>("cs_close")(&handle);
  };
  std::vector<Disassembled> lines;
  for (const cs_insn& each : std::span(instructions, count)) {
    lines.push_back(
        {each.address, std::string(absl::StripAsciiWhitespace(absl::StrCat(each.mnemonic, " ", each.op_str)))});
  }
  return lines;
}

}  // namespace memd

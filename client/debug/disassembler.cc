#include "client/debug/disassembler.h"

#include <elf.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/byte_reader.h"
#include "base/status_macros.h"
#include "decoders/instructions/capstone.h"

namespace memd {
namespace {

struct ElfMachine {
  uint16_t number;
  Architecture architecture;
};
constexpr ElfMachine kElfMachines[] = {
    {EM_X86_64, Architecture::kX86}, {EM_AARCH64, Architecture::kArm64}, {EM_PPC64, Architecture::kPower}};

}  // namespace

absl::StatusOr<std::vector<Disassembled>> Disassemble(const MachineCode& code) {
  const ElfMachine* known = std::ranges::find(kElfMachines, code.elf_machine, &ElfMachine::number);
  if (known == std::end(kElfMachines)) return absl::UnimplementedError("only x86-64, arm64 and ppc64 are disassembled");
  ASSIGN_OR_RETURN(const std::unique_ptr<Capstone> capstone,
                   Capstone::Open(known->architecture, Capstone::Use::kText,
                                  code.is_big_endian ? std::endian::big : std::endian::little));
  std::vector<Disassembled> lines;
  size_t offset = 0;
  while (const cs_insn* each = capstone->Decode(BytesOf(code.bytes).subspan(offset), code.address + offset)) {
    lines.push_back(
        {each->address, std::string(absl::StripAsciiWhitespace(absl::StrCat(each->mnemonic, " ", each->op_str)))});
    offset += each->size;
  }
  return lines;
}

}  // namespace memd

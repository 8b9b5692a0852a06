#include "daemon/naming/plt.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "base/bits.h"
#include "base/byte_reader.h"

namespace memd {
namespace {

constexpr size_t kMaxPltBytes = size_t{1} << 20;
constexpr uint32_t kStubBytes = 16;

using StubsBySlot = absl::flat_hash_map<uint64_t, PltStub>;

// jmp *slot(%rip), wherever in the stub that is.
void DecodeX86(const ElfFile::Section& section, Bytes code, StubsBySlot& stubs) {
  constexpr size_t kJumpBytes = 6;
  const bool is_short = section.name == ".plt.got" && !code.empty() && code[0] == 0xFF;
  const uint32_t size = is_short ? kStubBytes / 2 : kStubBytes;
  for (size_t at = 0; at + kJumpBytes <= code.size(); ++at) {
    if (code[at] != 0xFF || code[at + 1] != 0x25) continue;
    const auto distance = static_cast<int32_t>(Load<uint32_t>(&code[at + 2], std::endian::little));
    stubs.insert({section.sh_addr + at + kJumpBytes + distance, {section.sh_addr + at / size * size, size, 0}});
  }
}

// adrp x16, page; ldr x17, [x16, offset]; add; br x17. With protection of branches, there is more around that.
void DecodeArm64(const ElfFile::Section& section, Bytes code, StubsBySlot& stubs) {
  constexpr uint32_t kLandingPad = 0xD503245F;
  const auto word = [&](size_t at) { return Load<uint32_t>(&code[at], std::endian::little); };
  for (size_t at = 0; at + kStubBytes <= code.size(); at += 4) {
    if ((word(at) & 0x9F00001F) != 0x90000010 || (word(at + 4) & 0xFFC003FF) != 0xF9400211) continue;
    const uint64_t pages = BitField{5, 19}.Get(word(at)) << 2 | BitField{29, 2}.Get(word(at));
    const uint64_t page = ((section.sh_addr + at) & ~LowBits(12)) + (static_cast<int64_t>(pages << 43) >> 31);
    const uint32_t pad = at >= 4 && word(at - 4) == kLandingPad ? 4 : 0;
    stubs.insert({page + 8 * BitField{10, 12}.Get(word(at + 4)), {section.sh_addr + at - pad, kStubBytes + pad, 0}});
  }
}

}  // namespace

std::vector<PltStub> FindPltStubs(const ElfFile& elf) {
  const int machine = elf.header().e_machine;
  if (machine != EM_X86_64 && machine != EM_AARCH64) return {};
  StubsBySlot by_slot;
  for (const char* name : {".plt.sec", ".plt.got", ".plt"}) {
    if (const ElfFile::Section* section = elf.Find(name)) {
      (machine == EM_X86_64 ? DecodeX86 : DecodeArm64)(*section, BytesOf(elf.Read(*section, kMaxPltBytes)), by_slot);
    }
  }
  std::vector<PltStub> stubs;
  const auto take = [&](const GElf_Rela& relocation) {
    const auto target = static_cast<uint32_t>(GELF_R_SYM(relocation.r_info));
    if (const auto stub = target == 0 ? by_slot.end() : by_slot.find(relocation.r_offset); stub != by_slot.end()) {
      stubs.push_back({stub->second.address, stub->second.size, target});
      by_slot.erase(stub);
    }
    return !by_slot.empty();
  };
  if (const ElfFile::Section* section = elf.Find(".rela.plt")) elf.ReadRelocations(*section, take);
  if (const ElfFile::Section* section = elf.Find(".rela.dyn"); section != nullptr && elf.Find(".plt.got") != nullptr) {
    elf.ReadRelocations(*section, take);
  }
  std::ranges::sort(stubs, {}, &PltStub::target);
  return stubs;
}

}  // namespace memd

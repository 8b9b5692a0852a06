#include "decoders/instructions/capstone.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"

namespace memd {

struct Capstone::Library {
  template <typename Function>
  Function* Find(const char* name) {
    void* const function = file == nullptr ? nullptr : dlsym(file, name);
    is_whole &= function != nullptr;
    return reinterpret_cast<Function*>(function);
  }

  void* file = dlopen(absl::StrCat("libcapstone.so.", CS_API_MAJOR).c_str(), RTLD_NOW);
  bool is_whole = true;
  decltype(cs_open)* open = Find<decltype(cs_open)>("cs_open");
  decltype(cs_option)* option = Find<decltype(cs_option)>("cs_option");
  decltype(cs_malloc)* allocate = Find<decltype(cs_malloc)>("cs_malloc");
  decltype(cs_disasm_iter)* decode = Find<decltype(cs_disasm_iter)>("cs_disasm_iter");
  decltype(cs_free)* free = Find<decltype(cs_free)>("cs_free");
  decltype(cs_close)* close = Find<decltype(cs_close)>("cs_close");
};

absl::StatusOr<std::unique_ptr<Capstone>> Capstone::Open(Architecture architecture, Use use, std::endian order) {
  static const Library library;
  cs_arch arch = CS_ARCH_X86;
  int mode = CS_MODE_64;
  if (architecture == Architecture::kArm64) {
    arch = CS_ARCH_ARM64;
    mode = CS_MODE_ARM;
  } else if (architecture == Architecture::kPower) {
    arch = CS_ARCH_PPC;
    if (order == std::endian::big) mode |= CS_MODE_BIG_ENDIAN;
  }
  csh handle = 0;
  if (!library.is_whole || library.open(arch, static_cast<cs_mode>(mode), &handle) != CS_ERR_OK) {
    return absl::UnavailableError(absl::StrCat("disassembly needs Capstone; install libcapstone", CS_API_MAJOR));
  }
  library.option(handle, use == Use::kText ? CS_OPT_SKIPDATA : CS_OPT_DETAIL, CS_OPT_ON);
  return std::unique_ptr<Capstone>(new Capstone(library, handle));
}

Capstone::Capstone(const Library& library, csh handle)
    : library_(library), handle_(handle), instruction_(library.allocate(handle)) {}

Capstone::~Capstone() {
  library_.free(instruction_, 1);
  library_.close(&handle_);
}

const cs_insn* Capstone::Decode(Bytes code, uint64_t address) {
  const uint8_t* bytes = code.data();
  size_t size = code.size();
  return size > 0 && library_.decode(handle_, &bytes, &size, &address, instruction_) ? instruction_ : nullptr;
}

}  // namespace memd

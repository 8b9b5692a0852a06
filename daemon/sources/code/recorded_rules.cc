#include "daemon/sources/code/recorded_rules.h"

#include <fcntl.h>

#include <memory>

#include "daemon/sources/code/code_file.h"

namespace memd {

std::function<std::function<stacks::FrameRule(uint64_t)>(const MappedFile&)> FrameRulesFrom(Finder& finder) {
  return [&finder](const MappedFile& mapped) -> std::function<stacks::FrameRule(uint64_t)> {
    const std::shared_ptr<const BinaryFiles> files = finder.Find(mapped);
    if (files == nullptr) return nullptr;
    const std::shared_ptr<CodeFile> file = CodeFile::Open(Fd(fcntl(files->binary.get(), F_DUPFD_CLOEXEC, 0)));
    if (file == nullptr) return nullptr;
    constexpr size_t kKeptBytes = size_t{4} << 20;  // The unwinding tables of a program as large as GCC.
    file->KeepPages(kKeptBytes);
    return [file](uint64_t file_offset) { return file->RuleAt(file_offset); };
  };
}

}  // namespace memd

// For tests: serves the code of this process, or of a child, straight from /proc.

#pragma once

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "daemon/discovery/proc.h"
#include "daemon/sources/code/process_code.h"

namespace memd {

class ProcCode : public ProcessCode {
 public:
  std::vector<CodeMapping> Mappings(uint32_t pid) override {
    std::vector<CodeMapping> mappings;
    for (const perf::Mmap& mmap : ParseMaps(ReadText(absl::StrCat("/proc/", pid, "/maps")).value_or(""), pid)) {
      if (!mmap.executable) continue;
      mappings.push_back({mmap.start, mmap.start + mmap.size, mmap.file_offset,
                          makedev(mmap.file.major, mmap.file.minor), mmap.file.inode, mmap.writable});
      paths_[mmap.start] = mmap.path;
    }
    return mappings;
  }

  absl::StatusOr<Fd> OpenFile(uint32_t /*pid*/, const CodeMapping& mapping) override {
    return has_files ? Open(paths_[mapping.start], O_RDONLY) : absl::NotFoundError("the test hides files");
  }

  bool Read(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) override {
    const absl::StatusOr<Fd> memory = Open(absl::StrCat("/proc/", pid, "/mem"), O_RDONLY);
    return memory.ok() &&
           pread(memory->get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) == std::ssize(bytes);
  }

  std::optional<uint64_t> ThreadPointer(uint32_t /*pid*/, uint32_t /*tid*/) override { return thread_pointer; }

  bool has_files = true;  // If not, all code is decoded as JIT code is.
  std::optional<uint64_t> thread_pointer;

 private:
  std::map<uint64_t, std::string> paths_;
};

}  // namespace memd

// What an AccessResolver needs to know of other processes. It opens nothing itself.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"

namespace memd {

// An executable mapping.
struct CodeMapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  uint64_t device = 0;  // As makedev() gives it.
  uint64_t inode = 0;   // 0 if no file is mapped.
  bool is_writable = false;
  bool is_shared_memory = false;  // It has an inode but is no binary, as where a JIT compiler maps its code twice.

  bool operator==(const CodeMapping&) const = default;
};

// The resolver remembers the answers, failures included, so each call may be slow.
class ProcessCode {
 public:
  virtual ~ProcessCode() = default;

  // In any order. Empty if they cannot be had.
  virtual std::vector<CodeMapping> Mappings(uint32_t pid) = 0;

  // The mapped file, if it is an ELF file. Its code is then read from the file, once for all processes.
  virtual absl::StatusOr<Fd> OpenFile(uint32_t pid, const CodeMapping& mapping) = 0;

  // Fills `bytes` from `address` on, and returns whether it could. The range lies within one executable mapping, and is
  // at most kMaxReadBytes long. This is for code with no ELF file: JIT code and the vDSO.
  static constexpr size_t kMaxReadBytes = 68 << 10;
  virtual bool Read(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) = 0;

  // The base of the thread's fs segment. Only x86 code asks for it.
  virtual std::optional<uint64_t> ThreadPointer(uint32_t pid, uint32_t tid) = 0;
};

}  // namespace memd

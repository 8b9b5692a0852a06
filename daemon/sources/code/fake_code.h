// For tests: any number of processes that all have one executable mapping.

#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/check.h"
#include "base/fd.h"
#include "daemon/sources/code/process_code.h"

namespace memd {

struct FakeCode : ProcessCode {
  static constexpr uint64_t kStart = 0x400000;

  // Each replaces the mapping.
  void MapMemory(absl::string_view bytes) {
    memory = std::string(bytes);
    mapping = {.start = kStart, .end = kStart + bytes.size()};
  }
  void MapFile(absl::string_view bytes) {
    MapMemory(bytes);
    file = Fd(memfd_create("code", MFD_CLOEXEC));
    CHECK(WriteAll(file, bytes).ok());
    mapping.device = StatusOf(file).st_dev;
    mapping.inode = StatusOf(file).st_ino;
  }

  std::vector<CodeMapping> Mappings(uint32_t /*pid*/) override {
    ++listings;
    return {mapping};
  }
  absl::StatusOr<Fd> OpenFile(uint32_t /*pid*/, const CodeMapping& /*mapping*/) override {
    return has_exited ? absl::NotFoundError("it has exited") : CheckedFd(fcntl(file.get(), F_DUPFD_CLOEXEC, 0), "dup");
  }
  bool Read(uint32_t /*pid*/, uint64_t address, std::span<uint8_t> bytes) override {
    CHECK(address >= mapping.start && address + bytes.size() <= mapping.end && bytes.size() <= kMaxReadBytes);
    ++reads;
    std::copy_n(memory.data() + (address - mapping.start), bytes.size(), bytes.begin());
    return !has_exited;
  }
  std::optional<uint64_t> ThreadPointer(uint32_t /*pid*/, uint32_t /*tid*/) override { return thread_pointer; }

  CodeMapping mapping;
  std::string memory;
  Fd file;
  std::optional<uint64_t> thread_pointer;
  bool has_exited = false;
  int listings = 0;
  int reads = 0;
};

}  // namespace memd

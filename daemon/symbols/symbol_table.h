// From an offset in a binary to the function or variable that lies there.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace memd {

class SymbolTable {
 public:
  static constexpr size_t kMaxNameBytes = 2048;

  // In order of preference among aliases.
  enum class Binding : uint8_t { kGlobal, kLocal, kWeak };

  struct Segment {
    uint64_t file_offset;
    uint64_t address;
    uint64_t file_bytes;
    uint64_t memory_bytes;
  };

  class Builder;

  struct Symbol {
    uint64_t address;
    uint32_t size;
    uint32_t name : 30;
    uint32_t binding : 2;
  };

  // Null if no symbol covers the offset.
  const Symbol* Find(uint64_t file_offset) const;
  // Mangled, without any "@version".
  absl::string_view NameOf(const Symbol& symbol) const;

  size_t bytes() const { return symbols_.capacity() * sizeof(Symbol) + names_.capacity(); }

 private:
  const Symbol* FindAddress(uint64_t address) const;

  std::vector<Segment> segments_;
  std::vector<Symbol> symbols_;  // By address, one for each.
  std::string names_;
};

class SymbolTable::Builder {
 public:
  void AddSegment(Segment segment) { table_.segments_.push_back(segment); }
  // Takes NUL-terminated names, at most 1 GiB in all, and returns the offset that the first will have.
  uint32_t AddNames(absl::string_view names);
  void AddSymbol(uint64_t address, uint64_t size, uint32_t name_offset, Binding binding);

  SymbolTable Build() &&;

 private:
  SymbolTable table_;
};

}  // namespace memd

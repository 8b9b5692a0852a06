// From an offset in a binary to the function or variable that lies there.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/host/timeline.h"
#include "daemon/naming/name_store.h"

namespace memd {

struct Segment {
  uint64_t file_offset;
  uint64_t address;
  uint64_t file_bytes;
  uint64_t memory_bytes;
};

// The address that `file_offset`, which may have kOffsetInMemory, is loaded at, if any. Narrows `offsets` to those in
// the same segment.
std::optional<uint64_t> AddressOf(const std::vector<Segment>& segments, uint64_t file_offset, Interval& offsets);

class SymbolTable {
 public:
  // In order of preference among aliases. A stub has the name of the function that it leads to.
  enum class Binding : uint8_t { kGlobal, kLocal, kWeak, kPltStub };

  struct Found {
    std::string name;  // Mangled, without any "@version". Empty if there is no symbol.
    Interval offsets;  // Those around the one asked for that have the same answer.
  };

  class Builder;

  Found Find(uint64_t file_offset) const;

  bool empty() const { return symbols_.empty(); }
  size_t bytes() const { return symbols_.size() * sizeof(Symbol) + names_.bytes(); }

 private:
  struct Symbol {
    uint64_t address;
    uint32_t size : 31;
    uint32_t is_open : 1;  // While it is built: it had no size, and ends at the next symbol at the latest.
    uint32_t name : 30;
    uint32_t binding : 2;
  };

  std::string NameOf(const Symbol& symbol) const;

  std::vector<Segment> segments_;
  std::vector<Symbol> symbols_;  // By address, with aliases side by side.
  NameStore names_;
};

class SymbolTable::Builder {
 public:
  explicit Builder(size_t max_bytes);

  void AddSegment(Segment segment) { table_.segments_.push_back(segment); }

  // The offset that the next name will have.
  uint32_t names_end() const { return table_.names_.size(); }
  // These return false, and do nothing, if there is no room. Names end in a NUL, and may come in any pieces.
  bool AddNames(absl::string_view names);
  bool Reserve(size_t more_symbols);
  bool AddSymbol(uint64_t address, uint64_t size, uint32_t name_offset, Binding binding);
  // For code whose symbol has no size. It reaches to the next symbol, and no further than `max_size`. Within a symbol
  // that has a size it is a mere label, and is left out.
  bool AddOpenSymbol(uint64_t address, uint64_t max_size, uint32_t name_offset, Binding binding);

  // Searches only the symbols that were added without a size, such as the linker's `_text`.
  std::optional<uint64_t> FindAddress(absl::string_view name) const;

  // With `ends_at_next`, no symbol reaches beyond the start of another.
  SymbolTable Build(bool ends_at_next = false) &&;

 private:
  const size_t max_bytes_;
  SymbolTable table_;
};

}  // namespace memd
